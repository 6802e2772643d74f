// Package query works out every figure of some runs' rows, with the SQL in sql/ and an embedded, in-memory DuckDB.
// It alone imports DuckDB. It is given its input as a value, and calls nothing in the stages before it.
package query

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"text/template"
	"unicode/utf8"

	_ "github.com/duckdb/duckdb-go/v2" // registers the driver

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/base/progress"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
)

//go:embed sql/*.sql
var sqlFiles embed.FS

// statements are templates. Users' text enters one only through literal.
var statements = sync.OnceValue(func() *template.Template {
	functions := template.FuncMap{"literal": literal}
	return template.Must(template.New("").Funcs(functions).ParseFS(sqlFiles, "sql/*.sql"))
})

// DB is a DuckDB with our macros. Whatever it writes goes to a temporary directory.
// Any of its errors may be dataset.ErrChanged or a *dataset.DamageError.
type DB struct {
	ctx  context.Context
	sql  *sql.DB
	temp string
	// data is what was loaded last, and files are the ones that DuckDB has been given.
	data  *dataset.Dataset
	files []dataset.File
	// tracks are those of the last scan.
	tracks []track
}

// Open starts DuckDB. Close it afterwards.
func Open(ctx context.Context, limits Limits) (*DB, error) {
	temp, err := makeTemp()
	if err != nil {
		return nil, err
	}
	db := &DB{ctx: ctx, temp: temp}
	if err := db.start(limits); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func (db *DB) start(limits Limits) (err error) {
	// Told its threads any later, DuckDB would first start one for each core.
	const options = "?autoinstall_known_extensions=false&autoload_known_extensions=false&threads="
	db.sql, err = sql.Open("duckdb", fmt.Sprint(options, limits.Threads))
	if err != nil {
		return err
	}
	db.sql.SetMaxOpenConns(1)
	if _, err := db.sql.Exec("SET memory_limit = " + literal(limits.Memory)); err != nil {
		return fmt.Errorf("%s=%q: want a size such as 500MB or 8GB", MemoryVariable, limits.Memory)
	}
	return db.exec(statement("macros", filepath.Join(db.temp, "spill")))
}

func makeTemp() (dir string, err error) {
	for _, parent := range []string{os.TempDir(), "/tmp", "/var/tmp", "/dev/shm"} {
		parent, err = filepath.Abs(parent)
		if err != nil || !isPlainPath(parent) {
			continue
		}
		dir, err = os.MkdirTemp(parent, "gpureport-")
		if err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("cannot make a temporary directory: %w; set TMPDIR to one that you can write", err)
}

// isPlainPath is false for a path that DuckDB would take as a glob, or reject.
func isPlainPath(path string) bool {
	return utf8.ValidString(path) && !strings.ContainsAny(path, `*?[]{}\`)
}

// Close removes the temporary directory.
func (db *DB) Close() {
	if db.sql != nil {
		_ = db.sql.Close()
	}
	_ = os.RemoveAll(db.temp)
}

// Scratch gives an empty directory for the next dataset's files, in place of the last one's.
func (db *DB) Scratch() (string, error) {
	dir := filepath.Join(db.temp, "files")
	return dir, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
}

func (db *DB) querying() *progress.Task { return progress.Begin(db.ctx, "querying", 0) }

func literal(text string) string {
	return "'" + strings.NewReplacer("'", "''", "\x00", "' || chr(0) || '").Replace(text) + "'"
}

// statement fills in one of the files in sql/.
func statement[P any](name string, parameters P) string {
	var text strings.Builder
	if err := statements().ExecuteTemplate(&text, name+".sql", parameters); err != nil {
		panic(err) // the files are embedded, so this is a slip of ours
	}
	return text.String()
}

func (db *DB) exec(script string) error {
	defer db.querying().End()
	_, err := db.sql.ExecContext(db.ctx, script)
	return db.explain(err)
}

// CreateTable replaces a table. Its values travel as JSON, and are never part of a statement.
func (db *DB) CreateTable(name string, t table.Table) error {
	file, err := os.Create(filepath.Join(db.temp, "rows.json"))
	if err != nil {
		return err
	}
	if err := errors.Join(t.WriteNDJSON(file), file.Close()); err != nil {
		return err
	}
	return db.exec(statement("create_table", struct {
		Name, Path string
		Columns    []table.Column
	}{name, file.Name(), t.Columns}))
}
