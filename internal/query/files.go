package query

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// source is a file of the store, and the Parquet that DuckDB reads for it.
type source struct {
	original, readable string
	// packed are the files in it, if it is a whole pack.
	packed []*store.File
}

// DamageError lists files whose footers are sound but whose rows cannot be read.
type DamageError struct{ Problems []store.Problem }

func (e *DamageError) Error() string { return e.Problems[0].String() }

// isPlainPath is false for a path that DuckDB would take as a glob, or reject.
func isPlainPath(path string) bool {
	return utf8.ValidString(path) && !strings.ContainsAny(path, `*?[]{}\`)
}

func (db *DB) gatherFiles(selected []*runs.Run) error {
	packs := wholePacks(selected)
	for _, path := range slices.Sorted(maps.Keys(packs)) {
		readable, err := db.linkTo(path)
		if err != nil {
			return err
		}
		db.files = append(db.files, source{path, readable, packs[path]})
	}
	for _, run := range selected {
		for _, m := range run.Members {
			for _, file := range m.Files {
				if len(file.Totals.GPUs) == 0 || file.Packed != nil && packs[file.PackPath()] != nil {
					continue // it has no rows, or they are there already
				}
				readable, err := db.readablePath(m.Stored, file)
				if err != nil {
					return err
				}
				db.files = append(db.files, source{original: file.Path, readable: readable})
			}
		}
	}
	return nil
}

func (db *DB) readablePath(recording *store.Recording, file *store.File) (string, error) {
	if file.Verbatim() && file.Packed == nil {
		return db.linkTo(file.Path)
	}
	standIn := db.standIn()
	out, err := os.Create(standIn)
	if err != nil {
		return "", err
	}
	return standIn, errors.Join(recording.Snapshot(file, out), out.Close())
}

func (db *DB) standIn() string {
	return filepath.Join(db.temp, fmt.Sprintf("%d.parquet", len(db.files)))
}

func (db *DB) linkTo(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil || isPlainPath(path) {
		return path, err
	}
	return db.standIn(), os.Symlink(path, db.standIn())
}

// filesView has every column of today's schema, even over no files or older ones.
func (db *DB) filesView() string {
	var columns, paths []string
	for _, column := range record.Columns() {
		columns = append(columns, fmt.Sprintf(`NULL::%s AS "%s"`, column.Type, column.Name))
	}
	view := "CREATE VIEW internal.files AS (SELECT " + strings.Join(columns, ", ") + " LIMIT 0)"
	for _, file := range db.files {
		paths = append(paths, literal(file.readable))
	}
	if len(paths) > 0 {
		view += " UNION ALL BY NAME FROM read_parquet([" + strings.Join(paths, ", ") + "], union_by_name = true, hive_partitioning = false)"
	}
	return view + ";\n"
}

// explain looks for the files behind a failed query, since one damaged file fails them all.
func (db *DB) explain(err error) error {
	if err == nil || db.ctx.Err() != nil {
		return err
	}
	if cause, ok := errors.AsType[*duckdb.Error](err); ok && cause.Type == duckdb.ErrorTypeOutOfMemory {
		first, _, _ := strings.Cut(cause.Msg, "\n") // the rest is advice for DuckDB's own shell
		return fmt.Errorf("%s\nAsk for fewer runs, or raise the limit, as in %s=8GB. What DuckDB spills needs room in TMPDIR.", first, MemoryVariable)
	} else if ok && (cause.Type == duckdb.ErrorTypeParser || cause.Type == duckdb.ErrorTypeCatalog || cause.Type == duckdb.ErrorTypeBinder) {
		return err
	}
	if slices.ContainsFunc(db.files, func(file source) bool { _, err := os.Stat(file.readable); return store.IsGone(err) }) {
		return store.ErrChanged
	}
	var damage DamageError
	for _, file := range db.files {
		if !db.isDamaged(file.readable) {
			continue
		} else if _, err := os.Stat(file.readable); store.IsGone(err) {
			return store.ErrChanged
		} else if file.packed != nil {
			damage.Problems = append(damage.Problems, db.damageIn(file.packed)...)
		} else {
			damage.Problems = append(damage.Problems, store.Problem{Path: file.original, Err: errors.New("its rows cannot be read")})
		}
	}
	if len(damage.Problems) > 0 {
		return &damage
	}
	return err
}

func (db *DB) isDamaged(path string) bool {
	return db.exec(fmt.Sprintf("SELECT max(COLUMNS(*)), sum(hash(COLUMNS(*))) FROM read_parquet(%s, hive_partitioning = false)", literal(path))) != nil && db.exec("SELECT 1") == nil
}

type recordingRow struct {
	RecordingID string `json:"recording_id"`
	RunID       string `json:"run_id"`
	// ElapsedShift takes the recording's times to the run's elapsed time, which leaves out waits between attempts.
	ElapsedShift int64 `json:"elapsed_shift_us"`
}

type windowRow struct {
	RecordingID string `json:"recording_id"`
	UUID        string `json:"uuid"`
	From        int64  `json:"from_us"`
	To          int64  `json:"to_us"`
	OwnsCard    bool   `json:"owns_card"`
}

func describe(selected []*runs.Run) (recordings []recordingRow, windows []windowRow) {
	for _, run := range selected {
		for _, attempt := range run.Attempts() {
			for _, m := range attempt.Members {
				recordings = append(recordings, recordingRow{m.RecordingID, run.ID, int64(m.Shift-attempt.Span.From) + attempt.Elapsed.Microseconds()})
			}
		}
		for _, share := range run.Shares() {
			for _, w := range share.Windows {
				windows = append(windows, windowRow{share.Member.RecordingID, share.GPU().UUID, int64(w.From), int64(w.To), w.OwnsCard})
			}
		}
	}
	return recordings, windows
}
