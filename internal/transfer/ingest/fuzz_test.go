package ingest

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// fuzzImport wants a refusal, or rows that are possible and in order, with none lost.
func fuzzImport(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, contents string) {
		readings, err := newSpool()
		must(t, err)
		defer func() { _ = readings.file.Close() }()
		l := &log{Options: everyTwoSeconds, spool: readings, modified: time.Unix(1.7e9, 0)}
		if l.read(t.Context(), strings.NewReader(contents)) != nil {
			return
		}
		l.anchor()
		p := &plan{origins: l.origins}
		if p.arrange(readings) != nil {
			return
		}
		makers := rowMakers{}
		for _, piece := range p.pieces {
			last := record.Time(math.MinInt64)
			must(t, piece.produce(t.Context(), makers.of(piece, readings), &record.Facts{End: &record.End{}},
				func(tick *record.Tick) error {
					for _, row := range tick.Rows {
						util, _ := row.Values.Get(record.GPUUtil)
						joules, _ := row.Values.Get(record.Energy)
						if tick.At < last || row.Duration < 0 || util < 0 ||
							util > record.Metrics[record.GPUUtil].Most || joules < 0 {
							return fmt.Errorf("at %s, after %s: %+v", tick.At, last, row)
						}
					}
					last = tick.At
					return nil
				}))
		}
		for s, m := range makers {
			if !m.cursor.done() {
				t.Errorf("%s has readings that are in no recording", s.UUID)
			}
		}
	})
}

func fuzzFixtures(f *testing.F, pattern string) {
	paths, _ := filepath.Glob(filepath.Join("testdata", pattern))
	var seeds []string
	for _, path := range paths {
		seeds = append(seeds, fixture(f, filepath.Base(path)))
	}
	fuzzImport(f, seeds...)
}

func FuzzCSV(f *testing.F)            { fuzzFixtures(f, "*.csv") }
func FuzzDmon(f *testing.F)           { fuzzFixtures(f, "dmon.log") }
func FuzzDCGMI(f *testing.F)          { fuzzFixtures(f, "dcgmi.txt") }
func FuzzSMITable(f *testing.F)       { fuzzFixtures(f, "smi-table.log") }
func FuzzExporter(f *testing.F)       { fuzzFixtures(f, "exporter.prom") }
func FuzzPrometheus(f *testing.F)     { fuzzFixtures(f, "prometheus.json") }
func FuzzGPUMetricsJSON(f *testing.F) { fuzzFixtures(f, "gpu-metrics.*json") }
func FuzzGPUFlight(f *testing.F)      { fuzzFixtures(f, "gpuflight*") }

func FuzzSMIQuery(f *testing.F)   { fuzzFixtures(f, "smi-q.*") }
func FuzzTrackers(f *testing.F)   { fuzzFixtures(f, "tracker-*") }
func FuzzAMDJSON(f *testing.F)    { fuzzFixtures(f, "*-smi*.json") }
func FuzzGPUStat(f *testing.F)    { fuzzFixtures(f, "gpustat.json") }
func FuzzBlocks(f *testing.F)     { fuzzImport(f, echoedLoop, blocks(4, 4, 3, 4), processList) }
func FuzzCodeCarbon(f *testing.F) { fuzzImport(f, emissions) }

func FuzzOwnExport(f *testing.F) {
	dir := f.TempDir()
	_, err := Import(f.Context(), &Request{Files: []string{"testdata/smi.csv"}, Dir: dir, User: "ada"})
	must(f, err)
	sealed, err := os.ReadFile(runsIn(f, dir)[0].First().Files[0].Path)
	must(f, err)
	fuzzImport(f, string(sealed),
		gzipped("collected_at,duration_s,recording_id,uuid,energy_j\n2026-03-14T09:30:00Z,1,r,GPU-a,5\n"),
		`[{"collected_at":"2026-03-14T09:30:00Z","duration_s":1,"recording_id":"r","uuid":"GPU-a","energy_j":5,`+
			`"energy_method":"integrated"}]`)
}

func FuzzCell(f *testing.F) {
	for _, seed := range []string{
		"1.234,5 W", "24,576", "1e3", "Sat 14 Mar 2026 03:30:05 PM CET", "2026-03-14T20:00:05+05:30",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		for _, mark := range []decimalMark{unknownMark, pointMark, commaMark} {
			var v values
			m := newMeasure(record.Power, 1)
			if known := m.read([]byte(cell), mark, &v) == isValue; known != v.has(record.Power) ||
				!(v.of[record.Power] >= 0 && v.of[record.Power] <= record.Metrics[record.Power].Most) {
				t.Fatalf("%q gave %v", cell, v.of[record.Power])
			}
		}
		if when, ok := (&log{}).timeOf([]byte(cell), 1); ok && when.at.UTC().Year() > 2200 {
			t.Fatalf("%q gave %s", cell, when.at)
		}
	})
}
