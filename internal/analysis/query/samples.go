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

// pages writes the first run's rows to a directory for each stretch of time, and gives a query for each, in order.
// The rows have each GPU once or, if raw, are as every rank recorded them.
func (db *DB) pages(raw bool) (queries []string, count int64, err error) {
	if err := db.UseAllFiles(); err != nil {
		return nil, 0, err
	}
	defer db.querying().End()
	view, dir := "gpu_samples", filepath.Join(db.temp, "pages")
	if raw {
		view = "samples"
	}
	err = db.sql.QueryRowContext(db.ctx, statement("export_pages", struct {
		View, Dir string
		LengthUS  int64
	}{view, dir, db.pageLength().Microseconds()})).Scan(&count)
	if err != nil {
		return nil, 0, db.explain(err)
	}
	if count == 0 {
		return []string{"FROM " + view + " LIMIT 0"}, 0, nil
	}
	pages, err := os.ReadDir(dir)
	for _, page := range pages {
		queries = append(queries, statement("export_page", filepath.Join(dir, page.Name(), "*.parquet")))
	}
	return queries, count, err
}

func (db *DB) pageLength() time.Duration {
	var rows int64
	for _, file := range db.files {
		rows += file.Rows
	}
	attempts := db.data.Runs[0].Attempts
	last := attempts[len(attempts)-1]
	return max(time.Millisecond, (last.Elapsed+last.Span.Duration())/time.Duration(1+rows/pageRows))
}

// Samples gives the rows in order of time, and their number: each GPU once or, if raw, as every rank recorded them.
func (db *DB) Samples(raw bool) (samples table.Table, count int64, err error) {
	queries, count, err := db.pages(raw)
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
func (db *DB) WriteParquet(out io.Writer, raw bool) error {
	queries, _, err := db.pages(raw)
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
