package query

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Load replaces the runs that the views and figures are of.
func (db *DB) Load(data *dataset.Dataset) error {
	db.data, db.files, db.tracks = data, nil, nil
	for _, file := range data.Files {
		if _, err := db.addFile(file); err != nil {
			return err
		}
	}
	return errors.Join(
		db.CreateTable("internal.recordings", table.Of(data.Recordings)),
		db.CreateTable("internal.shares", table.Of(data.Shares)),
		db.CreateTable("internal.windows", table.Of(data.Windows)))
}

// addFile gives the path for DuckDB: a link, where it would take the file's own as a glob.
func (db *DB) addFile(file dataset.File) (string, error) {
	path, err := filepath.Abs(file.Path)
	if err != nil {
		return "", err
	}
	file.Path = path
	if !isPlainPath(path) {
		file.Path = filepath.Join(db.temp, fmt.Sprintf("link-%d.parquet", len(db.files)))
		_ = os.Remove(file.Path) // the last dataset's
		err = os.Symlink(path, file.Path)
	}
	db.files = append(db.files, file)
	return file.Path, err
}

// parquetFiles is read_parquet.sql's parameter.
type parquetFiles struct {
	Paths   []string
	Columns []table.Column
}

func sampleFiles(paths ...string) parquetFiles {
	files := parquetFiles{Paths: paths}
	for _, column := range record.Columns() {
		files.Columns = append(files.Columns, table.Column{Name: column.Name, Type: string(column.Type)})
	}
	return files
}

// useFiles puts the views over the files of the recordings that are wanted. Opening the rest would be wasted.
func (db *DB) useFiles(wanted func(recording int) bool) error {
	return db.exec(statement("views", sampleFiles(db.pathsOf(wanted)...)))
}

func (db *DB) pathsOf(wanted func(recording int) bool) (paths []string) {
	for _, file := range db.files {
		if slices.ContainsFunc(file.Recordings, wanted) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// UseAllFiles makes the views samples and gpu_samples, over all that was loaded.
func (db *DB) UseAllFiles() error { return db.useFiles(func(int) bool { return true }) }

// explain looks for the files behind a failed query, since one damaged file fails them all.
func (db *DB) explain(err error) error {
	cause, fromDuckDB := errors.AsType[*duckdb.Error](err)
	if !fromDuckDB || db.ctx.Err() != nil {
		return err
	}
	switch cause.Type {
	case duckdb.ErrorTypeOutOfMemory:
		first, _, _ := strings.Cut(cause.Msg, "\n") // the rest is advice for DuckDB's own shell
		return fmt.Errorf("%s\nAsk for fewer runs, or raise the limit, as in %s=8GB. "+
			"What DuckDB spills needs room in TMPDIR.", first, MemoryVariable)
	case duckdb.ErrorTypeParser, duckdb.ErrorTypeCatalog:
		return err
	default:
		return db.blameFiles(err)
	}
}

// blameFiles returns err if every file can be read.
func (db *DB) blameFiles(err error) error {
	if slices.ContainsFunc(db.files, isGone) {
		return dataset.ErrChanged
	}
	var damage dataset.DamageError
	for _, file := range db.files {
		if len(file.Recordings) == 0 {
			continue // summaries
		}
		fault := db.faultOf(file)
		if fault != nil && isGone(file) {
			return dataset.ErrChanged
		}
		if fault != nil {
			damage.Problems = append(damage.Problems, dataset.Problem{Path: file.StorePath, Err: fault})
		}
	}
	if len(damage.Problems) > 0 && db.sql.PingContext(db.ctx) == nil {
		return &damage
	}
	return err
}

func isGone(file dataset.File) bool {
	_, err := os.Stat(file.Path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE)
}

func (db *DB) faultOf(file dataset.File) error {
	var rows, usable int64
	var digest string
	probe := db.sql.QueryRowContext(db.ctx, statement("check_file", sampleFiles(file.Path)))
	switch err := probe.Scan(&rows, &usable, &digest); {
	case err != nil:
		return errors.New("its rows cannot be read")
	case rows != file.Rows:
		return fmt.Errorf("it has %d rows, where its footer counts %d", rows, file.Rows)
	case usable != rows:
		return errors.New("some of its rows have no time, length or GPU that its footer knows")
	default:
		return nil
	}
}
