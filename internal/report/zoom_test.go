package report_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// A day on 4 GPUs gets as few buckets here as a day on thousands does.
func TestAHangIsTimedAtAnyScale(t *testing.T) {
	defer func(usual query.Resolution) { query.Fine = usual }(query.Fine)
	query.Fine = query.Resolution{Buckets: 64, Cells: 256}
	const day, interval = 86400.0, 10.0
	reader, err := report.Open(t.Context(), query.DefaultLimits())
	harness.Must(t, err)
	defer reader.Close()
	for name, c := range map[string]struct {
		from, to  float64
		after     synth.Load
		everyS    float64
		wantsHang bool
	}{
		"long":               {from: 50021, to: day, wantsHang: true},
		"fresh":              {from: day - 170, to: day, wantsHang: true},
		"then killed":        {from: day - 4000, to: day - 3400, after: synth.Idle, wantsHang: true},
		"that ended":         {from: 30100, to: 31300, after: synth.Busy, wantsHang: true},
		"a routine wait":     {from: day - 170, to: day, everyS: 7000},
		"shorter than least": {from: day - 60, to: day},
	} {
		run := synth.Steady("job", 4, 24*time.Hour)
		run.Interval = interval * time.Second
		run.Noise = 0.02
		run.End = record.End{ExitCode: new(143), Signal: 15}
		run.Load = func(gpu int, t float64) synth.Load {
			switch {
			case t > c.to:
				return c.after
			case t > c.from, gpu == 2 && t > c.from-50, math.Mod(t+3000, c.everyS) < 200:
				return synth.Spinning
			default:
				return synth.Busy
			}
		}
		dir := t.TempDir()
		harness.Must(t, run.Write(dir))
		result, err := reader.Run((&runs.Catalog{Dirs: []string{dir}}).All()[0], 0, diagnose.Defaults())
		harness.Must(t, err)
		harness.Near(t, name+": measured", &result.MeasuredGPUSeconds, 4*day, 1e-6)
		at := slices.IndexFunc(result.Findings, func(f report.Finding) bool { return f.Kind == diagnose.Hang })
		if (at >= 0) != c.wantsHang {
			t.Errorf("%s: found %+v", name, result.Verdict)
		}
		if at < 0 {
			continue
		}
		hang := result.Findings[at]
		began := hang.Since.Sub(record.TimeOf(run.Start)).Seconds()
		if math.Abs(began-(c.from-50)) > 3*interval || math.Abs(hang.Figures["hang_s"]-(c.to-c.from)) > 3*interval {
			t.Errorf("%s: from %g, for %g: %s", name, began, hang.Figures["hang_s"], hang.Message)
		}
		harness.Contains(t, hang.Message, "GPU 2 (rank 2) changed first")
	}
}
