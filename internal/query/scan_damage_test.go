package query

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

var everything = Wanted{Shares: true, Hosts: true, Phases: true, Series: &coarse}

// openSteadyRun has one file, of one GPU.
func openSteadyRun(t *testing.T, ticks int) (*DB, []*runs.Run, *store.File) {
	const start, second = record.Time(1.7e15), 1e6
	dir := t.TempDir()
	facts := &record.Facts{FormatVersion: record.FormatVersion, RecordingID: "r", Source: record.SourceWrap, IntervalS: 1, StartedAt: start, End: &record.End{},
		Task: record.Task{RunID: "steady", User: "ada"}, GPUs: []record.GPU{{UUID: "GPU-0", Allocated: true}}}
	_, err := store.WriteSealed(dir, facts, func(add func(*record.Tick) error) (err error) {
		for number := 1; number <= ticks && err == nil; number++ {
			row := record.Row{Duration: 1e9, EnergyMethod: record.EnergyFromCounter}
			for _, metric := range []record.Metric{record.GPUUtil, record.MemUsed, record.Power, record.Energy, record.JobCPU} {
				row.Values.Set(metric, float64((number*37+int(metric))%100))
			}
			err = add(&record.Tick{At: start + record.Time(number)*second, Rows: []record.Row{row}})
		}
		return err
	})
	harness.Must(t, err)
	all := (&runs.Catalog{Dirs: []string{dir}}).All()
	db, err := Open(t.Context(), all)
	harness.Must(t, err)
	t.Cleanup(db.Close)
	return db, all, all[0].First().Files[0]
}

// Tools such as pyarrow keep our footer when they rewrite a file.
func TestARewrittenFileGivesTheSameAnswerOrIsNamed(t *testing.T) {
	db, all, file := openSteadyRun(t, 60)
	want, err := db.Read(all, everything)
	harness.Must(t, err)
	harness.Must(t, db.start())
	from := " FROM read_parquet(" + literal(file.Path) + ")"
	replace := func(columns string) string { return "SELECT * REPLACE (" + columns + ")" + from }
	for _, c := range []struct{ query, options, complaint string }{
		{query: from, options: ", COMPRESSION gzip"},
		{query: from, options: ", COMPRESSION lz4_raw"},
		{query: from, options: ", COMPRESSION brotli"},
		{query: from, options: ", COMPRESSION uncompressed"},
		{query: "SELECT {'power_w': [1, 2]} AS extra, *" + from},
		{query: replace("collected_at::TIMESTAMP::TIMESTAMP_NS AS collected_at")},
		{query: replace("power_w::FLOAT AS power_w, gpu_util_pct::UTINYINT AS gpu_util_pct, mem_used_mib::BIGINT AS mem_used_mib")},
		{query: replace("NULL::VARCHAR AS temp_c")},
		{query: replace("power_w::DECIMAL(9, 3) AS power_w"), complaint: "column power_w: it does not hold plain numbers"},
		{query: replace("mem_used_mib::DECIMAL(18, 3) AS mem_used_mib"), complaint: "column mem_used_mib"},
		{query: replace("power_w::VARCHAR AS power_w"), complaint: "column power_w"},
		{query: replace("[power_w] AS power_w"), complaint: "column power_w"},
		{query: replace("power_w > 50 AS power_w"), complaint: "column power_w"},
		{query: replace("1 / (energy_j - 44) AS energy_j"), complaint: "column energy_j: it has an infinite"},
		{query: replace("epoch(collected_at) AS collected_at"), complaint: "column collected_at: it does not hold 64-bit timestamps"},
		{query: replace("-duration_s AS duration_s"), complaint: "column duration_s"},
		{query: replace("1e20 AS duration_s"), complaint: "column duration_s"},
		{query: replace("CASE WHEN seq > 9 THEN uuid END AS uuid"), complaint: "column uuid"},
		{query: replace("7 AS uuid"), complaint: "column uuid"},
		{query: replace("'GPU-1' AS uuid"), complaint: "a GPU that its footer does not list"},
		{query: "SELECT * EXCLUDE (duration_s)" + from, complaint: "column duration_s is missing"},
		{query: from + " LIMIT 50", complaint: "there are 50, where its footer has 60"},
	} {
		file.Path = filepath.Join(t.TempDir(), "rewritten.parquet")
		harness.Must(t, db.exec(fmt.Sprintf("COPY (%s) TO %s (FORMAT parquet%s)", c.query, literal(file.Path), c.options)))
		got, err := db.Read(all, everything)
		if damage, named := errors.AsType[*DamageError](err); c.complaint == "" && err == nil {
			expectNear(t, c.query+c.options, got, want, 0)
		} else if c.complaint == "" || !named || damage.Problems[0].Path != file.Path || !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%s%s: got the error %v, want %q", c.query, c.options, err, c.complaint)
		}
	}
}

// Pages have checksums. Parquet's footer has none, so of damage there we can ask only that nothing crashes.
func TestAFlippedBitGivesTheSameAnswerOrIsNamed(t *testing.T) {
	db, all, file := openSteadyRun(t, 60)
	want, err := db.Read(all, everything)
	harness.Must(t, err)
	sound, err := os.ReadFile(file.Path)
	harness.Must(t, err)
	footerAt := len(sound) - 8 - int(binary.LittleEndian.Uint32(sound[len(sound)-8:]))
	file.Path = filepath.Join(t.TempDir(), "damaged.parquet")
	harness.Must(t, os.WriteFile(file.Path, sound, 0o600))
	damaged, err := os.OpenFile(file.Path, os.O_WRONLY, 0)
	harness.Must(t, err)
	defer func() { _ = damaged.Close() }()
	named := 0
	for at := 0; at < len(sound); at += 1 + 4*min(1, at/footerAt) {
		_, err := damaged.WriteAt([]byte{sound[at] ^ 1<<(at%8)}, int64(at))
		harness.Must(t, err)
		got, err := db.Read(all, everything)
		if _, isDamage := errors.AsType[*DamageError](err); isDamage {
			named++
		} else if err != nil {
			t.Errorf("byte %d: %v", at, err)
		} else if at < footerAt {
			if how := differ(reflect.ValueOf(got), reflect.ValueOf(want), 0); how != "" {
				t.Errorf("byte %d: readings%s", at, how)
			}
		}
		_, err = damaged.WriteAt(sound[at:at+1], int64(at))
		harness.Must(t, err)
	}
	if named < 500 {
		t.Errorf("only %d flips were noticed", named)
	}
}
