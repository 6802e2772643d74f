package query

import (
	"errors"
	"fmt"
	"io"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
)

// Fresh has the summaries of a listing's runs that are not stored, with the columns of the stored ones.
type Fresh struct{ Runs, Usage table.Table }

// LoadListing replaces the runs that Summaries, WriteSummaries and Fleet are of.
func (db *DB) LoadListing(listing dataset.Listing, fresh Fresh) error {
	db.files = nil
	paths := map[string][]string{}
	for name, files := range map[string][]string{"runs": listing.RunFiles, "usage": listing.UsageFiles} {
		paths[name] = nil
		for _, file := range files {
			path, err := db.addFile(dataset.File{Path: file})
			if err != nil {
				return err
			}
			paths[name] = append(paths[name], path)
		}
	}
	err := errors.Join(
		db.CreateTable("internal.listed", table.Of(listing.Runs)),
		db.CreateTable("internal.fresh_runs", fresh.Runs),
		db.CreateTable("internal.fresh_usage", fresh.Usage))
	if err != nil {
		return err
	}
	return db.exec(statement("listing", paths))
}

// Summaries gives the listing's runs in order. T has a field for each column.
func Summaries[T any](db *DB, count int) ([]T, error) {
	const inOrder = "SELECT * EXCLUDE (run, picked) FROM internal.listed_runs ORDER BY run"
	summaries, err := appendRows(make([]T, 0, count), db, inOrder)
	if err == nil && len(summaries) != count {
		return nil, dataset.ErrChanged // compact replaced the summaries
	}
	return summaries, err
}

// WriteRuns writes the listing's summaries as Parquet.
func (db *DB) WriteRuns(out io.Writer) error { return db.writeListed(out, "runs", "run") }

// WriteUsage writes the listing's usage as Parquet.
func (db *DB) WriteUsage(out io.Writer) error {
	return db.writeListed(out, "usage", "run, kind, card_uuid, uuid, started_at")
}

func (db *DB) writeListed(out io.Writer, name, order string) error {
	rows := fmt.Sprintf("SELECT * EXCLUDE (run, picked) FROM internal.listed_%s ORDER BY %s", name, order)
	return db.copyParquet(out, rows)
}
