package query

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
)

// pageRows is about how many rows an export sorts and holds at once. Sorting a whole run would take gigabytes.
const pageRows = 1 << 15

// Export says how to give the rows of the runs that were loaded.
type Export struct {
	// Raw gives every rank's rows, and not each GPU once.
	Raw  bool
	Work []Work
}

// Work is what one recording reported in a phase that lasted until To, on its run's timeline.
type Work struct {
	Run         int     `json:"run"`
	RecordingID string  `json:"recording_id"`
	To          int64   `json:"to_us"`
	Amount      float64 `json:"work"`
}

// pages writes the rows to a directory for each run and stretch of time, and gives a query for each, in order.
func (db *DB) pages(export Export) (queries []string, count int64, err error) {
	if err := errors.Join(db.UseAllFiles(), db.loadExportTables(export.Work)); err != nil {
		return nil, 0, err
	}
	defer db.querying().End()
	view, dir := "gpu_samples", filepath.Join(db.temp, "pages")
	if export.Raw {
		view = "samples"
	}
	err = db.sql.QueryRowContext(db.ctx, statement("export_pages", struct{ View, Dir string }{view, dir})).Scan(&count)
	if err != nil {
		return nil, 0, db.explain(err)
	}
	if count == 0 {
		return []string{"SELECT *, NULL::VARCHAR AS phase, NULL::DOUBLE AS work FROM " + view + " LIMIT 0"}, 0, nil
	}
	if err := db.exec(statement("export_work", filepath.Join(dir, "*", "*.parquet"))); err != nil {
		return nil, 0, err
	}
	pages, err := os.ReadDir(dir)
	for _, page := range pages {
		queries = append(queries, statement("export_page", filepath.Join(dir, page.Name(), "*.parquet")))
	}
	return queries, count, err
}

func (db *DB) loadExportTables(work []Work) error {
	type recording struct {
		ID       string `json:"recording_id"`
		Run      int    `json:"run"`
		Schedule int    `json:"schedule"`
		Shift    int64  `json:"shift_us"`
		Page     int64  `json:"page_us"`
	}
	type mark struct {
		Number   int    `json:"mark"`
		Schedule int    `json:"schedule"`
		Name     string `json:"phase"`
		From     int64  `json:"from_us"`
	}
	var recordings []recording
	var marks []mark
	lengths := db.pageLengths()
	for _, r := range db.data.Recordings {
		page := lengths[r.Run].Microseconds()
		recordings = append(recordings, recording{r.ID, r.Run, r.Schedule, int64(r.Shift), page})
	}
	for number, phase := range db.data.Phases {
		marks = append(marks, mark{number, phase.Schedule, phase.Name, int64(phase.From)})
	}
	return errors.Join(
		db.CreateTable("internal.export_recordings", table.Of(recordings)),
		db.CreateTable("internal.export_marks", table.Of(marks)),
		db.CreateTable("internal.export_work", table.Of(work)),
		db.exec(statement("export_phases", "")))
}

// pageLengths has, for each run, the time in which it has about pageRows.
func (db *DB) pageLengths() (lengths []time.Duration) {
	rows := make([]int64, len(db.data.Runs))
	for _, share := range db.data.Shares {
		rows[db.data.Recordings[share.Recording].Run] += share.Samples
	}
	for i, run := range db.data.Runs {
		last := run.Attempts[len(run.Attempts)-1]
		length := (last.Elapsed + last.Span.Duration()) / time.Duration(1+rows[i]/pageRows)
		lengths = append(lengths, max(time.Millisecond, length))
	}
	return lengths
}

// Samples gives the rows of each run in turn, in order of time, and their number.
func (db *DB) Samples(export Export) (samples table.Table, count int64, err error) {
	queries, count, err := db.pages(export)
	if err != nil {
		return samples, 0, err
	}
	page, err := db.fetch(queries[0])
	if err != nil {
		return samples, 0, err
	}
	return table.Table{Columns: page.Columns, Rows: func(yield func([]table.Cell, error) bool) {
		for next := 1; err == nil; next++ {
			for cells, err := range page.Rows {
				if !yield(cells, err) {
					return
				}
			}
			if next == len(queries) {
				return
			}
			page, err = db.fetch(queries[next])
		}
		yield(nil, err)
	}}, count, nil
}

// WriteParquet writes what Samples gives.
func (db *DB) WriteParquet(out io.Writer, export Export) error {
	queries, _, err := db.pages(export)
	if err != nil {
		return err
	}
	defer db.querying().End()
	for i, query := range queries {
		sorted := literal(filepath.Join(db.temp, fmt.Sprintf("sorted-%09d.parquet", i)))
		if err := db.exec(fmt.Sprintf("COPY (%s) TO %s (COMPRESSION lz4_raw)", query, sorted)); err != nil {
			return err
		}
	}
	all := literal(filepath.Join(db.temp, "sorted-*.parquet"))
	return db.copyParquet(out, "FROM read_parquet("+all+", hive_partitioning = false)")
}

// copyParquet writes a query's result, in its order.
func (db *DB) copyParquet(out io.Writer, query string) error {
	path := filepath.Join(db.temp, "written.parquet")
	options := fmt.Sprint("FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE ", pageRows)
	if err := db.exec(fmt.Sprintf("COPY (%s) TO %s (%s)", query, literal(path), options)); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, file)
	return errors.Join(err, file.Close())
}
