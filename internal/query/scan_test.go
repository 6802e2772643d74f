package query

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/table"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

// writeMessyRecording shares cards and slices with its run's others, and has gaps, holes, phases and lone polls.
func writeMessyRecording(t *testing.T, dir string, run, rank int, random *rand.Rand) {
	at := record.Time(1.7e15 + random.Int64N(20e6))
	facts := &record.Facts{FormatVersion: record.FormatVersion, RecordingID: fmt.Sprint(run, "-", rank), Source: record.SourceWrap, IntervalS: 1, StartedAt: at, End: &record.End{},
		Task: record.Task{RunID: fmt.Sprint(run), User: "ada", Node: "n1", TaskRank: rank, Attempt: rank / 3}, Host: record.Host{BootID: "b", MonotonicUS: int64(at) + random.Int64N(1e6)}}
	for _, index := range random.Perm(4)[:1+random.IntN(3)] {
		gpu := record.GPU{UUID: fmt.Sprint("GPU-", index), Index: index, Allocated: index > 0, Use: record.NotUsed}
		if index >= 2 {
			gpu.ParentUUID = "GPU-card"
		}
		facts.GPUs = append(facts.GPUs, gpu)
	}
	var knownShare, spread [record.MetricCount]float64
	for metric := range knownShare {
		knownShare[metric], spread[metric] = min(1, float64(random.IntN(4))/2), float64(random.IntN(3)*50)
	}
	ticks := []int{1, 30, 200, 200}[random.IntN(4)]
	_, err := store.WriteSealed(dir, facts, func(add func(*record.Tick) error) error {
		for number := range ticks {
			step := time.Duration(1+random.Int64N(2e6)) * time.Microsecond
			at = at.Add(step)
			tick := record.Tick{At: at}
			if random.IntN(20) == 0 {
				tick.Marks = []record.Phase{{Name: fmt.Sprint("phase", random.IntN(3)), StartedAt: at}}
			}
			for gpu := range facts.GPUs {
				row := record.Row{GPU: gpu, EnergyMethod: record.EnergyMethod(random.IntN(1 + rank%3))}
				if number > 0 && random.IntN(8) > 0 {
					row.Duration = step
				}
				for metric := range record.MetricCount {
					if random.Float64() < knownShare[metric] {
						row.Values.Set(metric, math.Round(4+spread[metric]*random.Float64()))
					}
				}
				tick.Rows = append(tick.Rows, row)
			}
			if err := add(&tick); err != nil {
				return err
			}
		}
		return nil
	})
	harness.Must(t, err)
}

func openMessyRuns(t *testing.T, count int) (*DB, []*runs.Run) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	for run := range count {
		for rank := range 1 + run%5 {
			writeMessyRecording(t, dir, run, rank, random)
		}
	}
	all := (&runs.Catalog{Dirs: []string{dir}}).All()
	db, err := Open(t.Context(), all)
	harness.Must(t, err)
	t.Cleanup(db.Close)
	return db, all
}

// eachOfReference is db.each for a query in testdata.
func eachOfReference(t *testing.T, db *DB, name string, args, targets []table.Cell, visit func()) {
	text, err := os.ReadFile(filepath.Join("testdata", name+".sql"))
	harness.Must(t, err)
	harness.Must(t, db.start())
	rows, err := db.sql.Query(string(text), asAny(args)...)
	harness.Must(t, err)
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		harness.Must(t, rows.Scan(asAny(targets)...))
		visit()
	}
	harness.Must(t, rows.Err())
}

// differ says where two values differ by more than a share of themselves, or is empty.
func differ(a, b reflect.Value, tolerance float64) string {
	switch kind := a.Kind(); {
	case a.IsValid() != b.IsValid():
		return " is missing on one side"
	case !a.IsValid():
	case a.CanFloat():
		if x, y := a.Float(), b.Float(); math.IsNaN(x) != math.IsNaN(y) || math.Abs(x-y) > tolerance*math.Abs(y) {
			return fmt.Sprintf(" is %g, want %g", x, y)
		}
	case kind == reflect.Pointer:
		return differ(a.Elem(), b.Elem(), tolerance)
	case (kind == reflect.Slice || kind == reflect.Map) && a.Len() != b.Len():
		return fmt.Sprintf(" has length %d, want %d", a.Len(), b.Len())
	case kind == reflect.Struct:
		for i := range a.NumField() {
			if how := differ(a.Field(i), b.Field(i), tolerance); how != "" {
				return "." + a.Type().Field(i).Name + how
			}
		}
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		for key, element := range a.Seq2() {
			other := b.MapIndex
			if kind != reflect.Map {
				other = func(key reflect.Value) reflect.Value { return b.Index(int(key.Int())) }
			}
			if how := differ(element, other(key), tolerance); how != "" {
				return fmt.Sprintf("[%v]%s", key, how)
			}
		}
	case !a.Equal(b):
		return fmt.Sprintf(" is %v, want %v", a, b)
	}
	return ""
}

func expectNear[T any](t *testing.T, name string, got, want T, tolerance float64) {
	t.Helper()
	if how := differ(reflect.ValueOf(got), reflect.ValueOf(want), tolerance); how != "" {
		t.Error(name + how)
	}
}

var coarse = Resolution{Buckets: 40, Cells: 1 << 10, Detail: 30}

func TestFiguresAgreeWithSQL(t *testing.T) {
	db, all := openMessyRuns(t, 25)
	got, err := db.Read(all, Wanted{Shares: true, Hosts: true})
	harness.Must(t, err)

	shares := map[ShareKey]Figures{}
	var key ShareKey
	var f Figures
	var util, power *float64
	eachOfReference(t, db, "shares", nil, []table.Cell{&key.RecordingID, &key.UUID, &f.Samples, &f.MeasuredS, &f.UtilS, &f.UtilPctS, &f.EnergyJ, &f.MemUsedPeakMiB,
		&f.Power.Seconds, &f.Power.Weighted, &f.SMActive.Seconds, &f.SMActive.Weighted, &f.TensorActive.Seconds, &f.TensorActive.Weighted,
		&f.MemTotal, &f.JobMemPeak, &f.TempPeak, &f.PowerPeak, &f.PowerLimit, &f.EnergyFromCounter, &f.EnergyIntegrated, &f.EnergyS, &util, &power,
	}, func() {
		if f.MeasuredS == 0 && util != nil {
			f.UtilS, f.UtilPctS = instant, instant**util
		}
		if f.MeasuredS == 0 && power != nil {
			f.Power = Mean{instant, instant * *power}
		}
		shares[key] = f
	})
	expectNear(t, "shares", got.Shares, shares, 1e-12)

	hosts := map[string]Host{}
	var h Host
	eachOfReference(t, db, "hosts", nil, []table.Cell{&key.RecordingID, &h.CPUPct, &h.RSSPeakMiB, &h.ReadMBps, &h.WriteMBps}, func() { hosts[key.RecordingID] = h })
	if expectNear(t, "hosts", got.Hosts, hosts, 1e-12); len(hosts) != 75 || len(shares) < 50 {
		t.Errorf("only %d hosts and %d shares were compared", len(hosts), len(shares))
	}
}

func TestPhasesAgreeWithSQL(t *testing.T) {
	type phaseRow struct {
		RecordingID string `json:"recording_id"`
		From        int64  `json:"from_us"`
		Name        string `json:"name"`
	}
	db, all := openMessyRuns(t, 10)
	for _, run := range all {
		got, err := db.Read([]*runs.Run{run}, Wanted{Phases: true})
		harness.Must(t, err)
		var starts []phaseRow
		for _, m := range run.Members {
			for _, phase := range m.Phases(run.Leaders()[m]) {
				starts = append(starts, phaseRow{m.RecordingID, int64(phase.StartedAt - m.Shift), phase.Name})
			}
		}
		harness.Must(t, db.CreateTable("internal.phases", table.Of(starts)))
		want := map[string]Phase{}
		var name string
		var p Phase
		eachOfReference(t, db, "phases", nil, []table.Cell{&name, &p.MeasuredGPUSeconds, &p.GPUUtilPct, &p.SMActivePct, &p.PowerW, &p.EnergyJ}, func() { want[name] = p })
		expectNear(t, "phases", got.Phases, want, 1e-12)
	}
}

func TestSeriesAgreeWithSQL(t *testing.T) {
	type trackRow struct {
		windowRow
		Track  int   `json:"track"`
		Origin int64 `json:"origin_us"`
		Step   int64 `json:"step_us"`
	}
	db, all := openMessyRuns(t, 25)
	got, err := db.Series(all, coarse)
	harness.Must(t, err)

	p := &plan{recordings: map[string]*recordingPlan{}}
	var want [][]*series.Series
	for _, run := range all {
		p.addRun(run, Wanted{})
		want = append(want, p.addSeries(run, coarse))
	}
	var tracks []trackRow
	positions := map[*trackSums]int{}
	for i, sums := range p.tracks {
		positions[sums], sums.filled = i, make([]bool, sums.series.Len)
	}
	for id, recording := range p.recordings {
		for uuid, share := range recording.shares {
			for _, sums := range share.tracks {
				for _, w := range share.windows {
					s := sums.series
					window := windowRow{id, uuid, int64(max(w.From, s.Start-share.shift)), int64(min(w.To, s.Time(s.Len)-share.shift)), w.OwnsCard}
					tracks = append(tracks, trackRow{window, positions[sums], int64(s.Start - share.shift), s.Step.Microseconds()})
				}
			}
		}
	}
	harness.Must(t, db.CreateTable("internal.tracks", table.Of(tracks)))
	var track, bucket int
	var values [series.SignalCount]reading
	targets := []table.Cell{&track, &bucket}
	for signal := range values {
		targets = append(targets, &values[signal])
	}
	eachOfReference(t, db, "series", []table.Cell{series.IdlePct, series.LullPct, series.PowerCapBits, series.ThermalBits, series.SlowdownBits}, targets, func() {
		p.tracks[track].filled[bucket] = true
		for signal, value := range values {
			if value.known {
				p.tracks[track].track.Set(series.Signal(signal), bucket, value.value)
			}
		}
	})
	for _, sums := range p.tracks {
		sums.track.Spread(sums.filled)
	}
	expectNear(t, "series", got, want, 1e-6)
}

func TestTheLayoutOfFilesMovesNoDigit(t *testing.T) {
	db, all := openMessyRuns(t, 8)
	wanted := Wanted{Shares: true, Hosts: true, Phases: true, Series: &coarse}
	want, err := db.Read(all, wanted)
	harness.Must(t, err)
	harness.Must(t, db.start())
	for _, run := range all {
		for i, m := range run.Members {
			path, options := filepath.Join(t.TempDir(), "shuffled.parquet"), []string{"PARQUET_VERSION v1", "PARQUET_VERSION v2", "PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0"}[i%3]
			harness.Must(t, db.exec(fmt.Sprintf("COPY (FROM read_parquet(%s) ORDER BY hash(seq, uuid)) TO %s (%s)", literal(m.Files[0].Path), literal(path), options)))
			m.Files[0].Path = path
		}
	}
	got, err := db.Read(all, wanted)
	harness.Must(t, err)
	expectNear(t, "readings", got, want, 0)
}
