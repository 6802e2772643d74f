package query

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/table"
)

// pageRows bounds the rows in memory. The driver holds all of a query's result, and outside DuckDB's limit.
const pageRows = 1 << 15

// sortSamples writes the rows to a temporary file, in order of time: each GPU once or, if raw, as every rank recorded them.
func (db *DB) sortSamples(raw bool, options string) (path string, count int64, err error) {
	if err := db.UseAllFiles(); err != nil {
		return "", 0, err
	}
	defer db.querying().End()
	view := "gpu_samples"
	if raw {
		view = "samples"
	}
	path = filepath.Join(db.temp, "export.parquet")
	err = db.sql.QueryRowContext(db.ctx, fmt.Sprintf(`COPY (FROM %s ORDER BY collected_at, recording_id, seq, "index", uuid) TO %s (FORMAT parquet, %s)`,
		view, literal(path), options)).Scan(&count)
	return path, count, db.explain(err)
}

// Samples gives the rows in order of time, and their number: each GPU once or, if raw, as every rank recorded them.
func (db *DB) Samples(raw bool) (samples table.Table, count int64, err error) {
	path, count, err := db.sortSamples(raw, fmt.Sprint("ROW_GROUP_SIZE ", pageRows))
	if err != nil {
		return samples, 0, err
	}
	pageFrom := func(first int64) (table.Table, error) {
		return db.fetch(fmt.Sprintf(`SELECT * EXCLUDE (file_row_number) FROM read_parquet(%s, file_row_number = true, hive_partitioning = false)
			WHERE file_row_number BETWEEN %d AND %d`, literal(path), first, first+pageRows-1))
	}
	page, err := pageFrom(0)
	if err != nil {
		return samples, 0, err
	}
	return table.Table{Columns: page.Columns, Rows: func(yield func([]table.Cell, error) bool) {
		for next := int64(pageRows); ; next += pageRows {
			for cells, err := range page.Rows {
				if !yield(cells, err) {
					return
				}
			}
			if next >= count {
				return
			}
			if page, err = pageFrom(next); err != nil {
				yield(nil, err)
				return
			}
		}
	}}, count, nil
}

// WriteParquet writes what Samples gives.
func (db *DB) WriteParquet(out io.Writer, raw bool) error {
	path, _, err := db.sortSamples(raw, "COMPRESSION zstd")
	if err != nil {
		return err
	}
	return copyFile(out, path)
}

func copyFile(out io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.Copy(out, file)
	return err
}
