// Package query answers questions about runs' rows: the usual ones in one pass of its own, and the rest with an
// embedded, in-memory DuckDB. It alone imports DuckDB.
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

	_ "github.com/duckdb/duckdb-go/v2" // registers the driver

	"github.com/gpuwrap/gpuwrap/internal/progress"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/table"
)

//go:embed sql/*.sql
var statements embed.FS

// DB reads the rows of some runs, and has the views samples and gpu_samples over them.
// Whatever it writes goes to a temporary directory.
type DB struct {
	ctx      context.Context
	sql      *sql.DB // nil until a query needs it
	temp     string
	selected []*runs.Run
	files    []source
}

// Open touches nothing yet. Any error of a DB may be store.ErrChanged or a *DamageError, after which the caller can scan again.
func Open(ctx context.Context, selected []*runs.Run) (*DB, error) {
	return &DB{ctx: ctx, selected: selected}, ctx.Err()
}

// start makes the views, once.
func (db *DB) start() (err error) {
	if db.sql != nil {
		return nil
	}
	defer db.querying().End()
	if db.temp, err = makeTemp(); err != nil {
		return err
	}
	// Told its threads any later, DuckDB would first start one for each core.
	threadCount, memory := duckDBLimits(os.DirFS("/"))
	if db.sql, err = sql.Open("duckdb", fmt.Sprintf("?autoinstall_known_extensions=false&autoload_known_extensions=false&threads=%d", threadCount)); err != nil {
		return err
	}
	db.sql.SetMaxOpenConns(1)
	if err := db.exec("SET memory_limit = " + literal(memory)); err != nil {
		return fmt.Errorf("%s=%q: want a size such as 500MB or 8GB", MemoryVariable, memory)
	}
	return db.load(db.selected)
}

func (db *DB) querying() *progress.Task { return progress.Begin(db.ctx, "querying", 0) }

func makeTemp() (dir string, err error) {
	for _, parent := range []string{os.TempDir(), "/tmp", "/var/tmp", "/dev/shm"} {
		if parent, err = filepath.Abs(parent); err != nil || !isPlainPath(parent) {
			continue
		}
		if dir, err = os.MkdirTemp(parent, "gpureport-"); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("cannot make a temporary directory: %w; set TMPDIR to one that you can write", err)
}

// Close removes the temporary directory.
func (db *DB) Close() {
	if db.sql != nil {
		_ = db.sql.Close()
	}
	_ = os.RemoveAll(db.temp)
}

func (db *DB) load(selected []*runs.Run) error {
	err := db.exec(fmt.Sprintf("SET temp_directory = %s; SET TimeZone = 'UTC'; CREATE SCHEMA internal",
		literal(filepath.Join(db.temp, "spill"))))
	if err != nil {
		return err
	}
	if err := db.gatherFiles(selected); err != nil {
		return err
	}
	recordings, windows := describe(selected)
	if err := errors.Join(db.CreateTable("internal.recordings", table.Of(recordings)), db.CreateTable("internal.windows", table.Of(windows))); err != nil {
		return err
	}
	return db.explain(db.exec(db.filesView() + statement("views")))
}

func (db *DB) exec(script string) error {
	defer db.querying().End()
	_, err := db.sql.ExecContext(db.ctx, script)
	return err
}

// CreateTable loads a table. Its values travel as JSON, and are never part of a statement.
func (db *DB) CreateTable(name string, t table.Table) error {
	if err := db.start(); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(db.temp, name+".json"))
	if err != nil {
		return err
	}
	if err := errors.Join(t.WriteNDJSON(file), file.Close()); err != nil {
		return err
	}
	types := make([]string, len(t.Columns))
	for i, column := range t.Columns {
		types[i] = literal(column.Name) + ": " + literal(column.Type)
	}
	return db.exec(fmt.Sprintf("CREATE OR REPLACE TABLE %s AS FROM read_json(%s, format = 'newline_delimited', hive_partitioning = false, columns = {%s})",
		name, literal(file.Name()), strings.Join(types, ", ")))
}

func statement(name string) string {
	text, err := statements.ReadFile("sql/" + name + ".sql")
	if err != nil {
		panic(err) // the files are embedded, so this is a slip in the name
	}
	return string(text)
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// each runs one of our statements. After each row has been scanned into targets, it calls visit.
func (db *DB) each(name string, args []table.Cell, targets []table.Cell, visit func()) error {
	if err := db.start(); err != nil {
		return err
	}
	defer db.querying().End()
	rows, err := db.sql.QueryContext(db.ctx, statement(name), asAny(args)...)
	if err != nil {
		return db.explain(err)
	}
	defer func() { _ = rows.Close() }()
	destinations := asAny(targets)
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return err
		}
		visit()
	}
	return db.explain(rows.Err())
}

func asAny(cells []table.Cell) []any {
	values := make([]any, len(cells))
	for i, cell := range cells {
		values[i] = cell
	}
	return values
}
