package query

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/table"
)

// wholePacks finds the packs of which every row is wanted. DuckDB reads those in place, and copies of the other packs' files.
func wholePacks(selected []*runs.Run) map[string][]*store.File {
	packs, seen := map[string][]*store.File{}, map[string]bool{}
	for _, run := range selected {
		for _, m := range run.Members {
			for _, file := range m.Files {
				if file.Packed != nil && file.Verbatim() && !seen[file.Path] {
					seen[file.Path], packs[file.PackPath()] = true, append(packs[file.PackPath()], file)
				}
			}
		}
	}
	maps.DeleteFunc(packs, func(_ string, files []*store.File) bool { return len(files) != files[0].Packed.Siblings })
	return packs
}

// damageIn names the files of a pack that DuckDB cannot read, so that the rest are not lost with them.
func (db *DB) damageIn(files []*store.File) (problems []store.Problem) {
	path := filepath.Join(db.temp, "suspect.parquet")
	for _, file := range files {
		out, err := os.Create(path)
		if err != nil {
			break
		}
		if errors.Join(new(store.Recording).Snapshot(file, out), out.Close()) == nil && db.isDamaged(path) {
			problems = append(problems, store.Problem{Path: file.Path, Err: errors.New("its rows cannot be read")})
		}
	}
	return problems
}

// SetLimits changes what DuckDB may take, for the rest of this DB's life. Memory is spelled as in 500MB.
func (db *DB) SetLimits(threads int, memory string) error {
	rows, err := db.Query(fmt.Sprintf("SET threads = %d; SET memory_limit = %s", threads, literal(memory)))
	if err == nil {
		for range rows.Rows {
		}
	}
	return err
}

// WriteTable writes a table as Parquet.
func (db *DB) WriteTable(out io.Writer, t table.Table) error {
	if err := db.CreateTable("internal.written", t); err != nil {
		return err
	}
	path := filepath.Join(db.temp, "written.parquet")
	if err := db.exec(fmt.Sprintf("COPY internal.written TO %s (FORMAT parquet, COMPRESSION zstd)", literal(path))); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.Copy(out, file)
	return err
}
