package query

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// openStore loads every run of a store.
func openStore(t *testing.T, dir string) (*DB, *dataset.Dataset) {
	t.Helper()
	all := (&runs.Catalog{Dirs: []string{dir}}).All()
	data, err := runs.Resolve(t.Context(), all, runs.NeedRows, t.TempDir())
	harness.Must(t, err)
	db, err := Open(t.Context(), DefaultLimits())
	harness.Must(t, err)
	t.Cleanup(db.Close)
	harness.Must(t, db.Load(data))
	return db, data
}

const testStart = record.Time(1.7e15)

var testGPU = record.GPU{UUID: "GPU-0", Allocated: true}

// writeRows stores a run of one GPU, whose rows last a second each.
func writeRows(t *testing.T, rows []record.Row) (dir string) {
	t.Helper()
	dir = t.TempDir()
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: "r", Source: record.SourceWrap, IntervalS: 1,
		StartedAt: testStart, End: &record.End{At: testStart.Add(time.Duration(len(rows)) * time.Second)},
		Task: record.Task{RunID: "steady", User: "ada"}, GPUs: []record.GPU{testGPU},
	}
	_, err := store.WriteSealed(dir, facts, func(add func(*record.Tick) error) (err error) {
		for i := 0; i < len(rows) && err == nil; i++ {
			rows[i].Duration = time.Second
			err = add(&record.Tick{At: testStart.Add(time.Duration(i+1) * time.Second), Rows: rows[i : i+1]})
		}
		return err
	})
	harness.Must(t, err)
	return dir
}

func randomRows(count int) []record.Row {
	random, rows := rand.New(rand.NewPCG(1, 2)), make([]record.Row, count)
	for i := range rows {
		for metric := range record.MetricCount {
			if random.IntN(4) > 0 {
				rows[i].Values.Set(metric, []float64{0, 0, 4, 5, 24, 25, 72, 100}[random.IntN(8)])
			}
		}
	}
	return rows
}

func TestTheLiveGuardSeesWhatTheSQLDoes(t *testing.T) {
	const buckets = 512
	rows := randomRows(2 * buckets)
	db, _ := openStore(t, writeRows(t, rows))
	builder := series.NewBuilder(testStart, time.Second, buckets)
	for i := range rows {
		builder.Add(series.GPU{GPU: testGPU}, testStart.Add(time.Duration(i+1)*time.Second), &rows[i])
	}
	all, err := db.ScanSeries(Resolution{Buckets: buckets, Cells: buckets}, false)
	harness.Must(t, err)
	live, stored := builder.Series().Tracks[0], all[0][0].Tracks[0]
	for signal, info := range series.Signals {
		for b := range buckets {
			x, y := live.Values[signal].At(b), stored.Values[signal].At(b)
			if series.Known(x) != series.Known(y) || math.Abs(x-y) > 1e-4 {
				t.Fatalf("%s in bucket %d is %g in Go, and %g in SQL", info.Name, b, x, y)
			}
		}
	}
}

func figuresOf(db *DB, data *dataset.Dataset) (map[Part]Figures, error) {
	if err := db.Load(data); err != nil {
		return nil, err
	}
	if _, err := db.ScanSeries(Fine, false); err != nil {
		return nil, err
	}
	return db.Figures(OfRun, OfAttempt, OfGPU, OfRecording)
}

// rewrite puts a query's result in the place of a file.
func rewrite(t *testing.T, db *DB, file *dataset.File, query, options string) {
	t.Helper()
	file.Path = filepath.Join(t.TempDir(), "rewritten.parquet")
	harness.Must(t, db.exec(fmt.Sprintf("COPY (%s) TO %s (FORMAT parquet%s)", query, literal(file.Path), options)))
}

func TestTheOrderOfRowsMovesNoDigit(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	for number := range 8 {
		harness.Must(t, synth.WriteMessy(dir, number, random))
	}
	db, data := openStore(t, dir)
	want, err := figuresOf(db, data)
	harness.Must(t, err)
	for i := range data.Files {
		shuffled := "FROM read_parquet(" + literal(data.Files[i].Path) + ") ORDER BY hash(seq, uuid)"
		rewrite(t, db, &data.Files[i], shuffled, "")
	}
	got, err := figuresOf(db, data)
	harness.Must(t, err)
	if len(want) < 40 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Tools such as pyarrow keep our footer when they rewrite a file.
func TestARewrittenFileGivesTheSameAnswerOrIsNamed(t *testing.T) {
	db, data := openStore(t, writeRows(t, randomRows(60)))
	want, err := figuresOf(db, data)
	harness.Must(t, err)
	file := &data.Files[0]
	from := " FROM read_parquet(" + literal(file.Path) + ")"
	replace := func(columns string) string { return "SELECT * REPLACE (" + columns + ")" + from }
	for _, c := range []struct{ query, options, complaint string }{
		{query: from, options: ", COMPRESSION gzip"},
		{query: from, options: ", COMPRESSION uncompressed"},
		{query: "SELECT {'power_w': [1, 2]} AS extra, *" + from},
		{query: replace("collected_at::TIMESTAMP::TIMESTAMP_NS AS collected_at")},
		{query: replace("power_w::FLOAT AS power_w, gpu_util_pct::UTINYINT AS gpu_util_pct")},
		{query: replace("power_w::DECIMAL(9, 3) AS power_w")},
		{query: replace("[power_w] AS power_w"), complaint: "its rows cannot be read"},
		{query: replace("epoch(collected_at) AS collected_at"), complaint: "its rows cannot be read"},
		{query: replace("-duration_s AS duration_s"), complaint: "no time, length or GPU"},
		{query: replace("1e20 AS duration_s"), complaint: "no time, length or GPU"},
		{query: replace("CASE WHEN seq > 9 THEN uuid END AS uuid"), complaint: "no time, length or GPU"},
		{query: replace("'GPU-1' AS uuid"), complaint: "no time, length or GPU"},
		{query: "SELECT * EXCLUDE (duration_s)" + from, complaint: "no time, length or GPU"},
		{query: from + " LIMIT 50", complaint: "it has 50 rows, where its footer counts 60"},
	} {
		rewrite(t, db, file, c.query, c.options)
		got, err := figuresOf(db, data)
		damage, named := errors.AsType[*dataset.DamageError](err)
		switch {
		case c.complaint == "" && !reflect.DeepEqual(got, want):
			t.Errorf("%s%s: the figures changed; error %v", c.query, c.options, err)
		case c.complaint == "":
		case !named || damage.Problems[0].Path != file.StorePath:
			t.Errorf("%s: got the error %v", c.query, err)
		default:
			harness.Contains(t, err.Error(), c.complaint)
		}
	}
}

func TestAFileThatWentMeansAnotherLook(t *testing.T) {
	db, data := openStore(t, writeRows(t, randomRows(3)))
	harness.Must(t, os.Remove(data.Files[0].Path))
	if _, err := figuresOf(db, data); !errors.Is(err, dataset.ErrChanged) {
		t.Errorf("got the error %v", err)
	}
}

func TestSamplesComeInOrderAcrossPages(t *testing.T) {
	const ticks = pageRows + 5
	db, _ := openStore(t, writeRows(t, make([]record.Row, ticks)))
	samples, count, err := db.Samples(Export{})
	harness.Must(t, err)
	next := int64(0)
	for cells, err := range samples.Rows {
		harness.Must(t, err)
		if samples.Columns[3].Name != "seq" || cells[3] != next {
			t.Fatalf("row %d is %v", next, cells)
		}
		next++
	}
	if next != ticks || count != ticks {
		t.Errorf("got %d rows and a count of %d", next, count)
	}
}
