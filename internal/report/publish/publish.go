// Package publish puts a run's report in the terms of an experiment tracker.
package publish

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/html"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
	"github.com/gpuwrap/gpuwrap/internal/transfer/mlflow"
)

// maxPoints is about what a tracker's chart shows.
const maxPoints = 500

// ForMLflow reads all that is to be published, so that a slow server holds nothing open.
func ForMLflow(reader *report.Reader, run *runs.Run, limits diagnose.Thresholds) (*mlflow.Results, error) {
	charted, err := html.Chart(reader, run, limits, 1)
	if err != nil {
		return nil, err
	}
	r := charted.Report()
	// A step is a whole second, so no bucket is shorter.
	envelope, err := reader.Envelope(max(1, min(maxPoints, int(r.DurationS))))
	if err != nil {
		return nil, err
	}
	var page, data bytes.Buffer
	if err := html.ForRun(charted).Write(&page); err != nil {
		return nil, err
	}
	if err := render.Show(render.Output{Writer: &data, Format: render.JSON}, r); err != nil {
		return nil, err
	}
	return &mlflow.Results{
		RunID: r.RunID, User: r.User, Name: r.Name(), State: r.State,
		Span:    record.Span{From: r.StartedAt, To: r.EndedAt},
		JobsRun: run.Fact(func(f *record.Facts) string { return f.Choice.Variables[envdetect.MLflowRun] }),
		Tags:    tagsOf(r), Figures: figuresOf(r), Curves: curvesOf(envelope, run.Attempts(), r.RecordedGPUCount > 1),
		Artifacts: map[string][]byte{"report.html": page.Bytes(), "report.json": data.Bytes()},
	}, nil
}

func tagsOf(r *report.Run) map[string]string {
	tags := map[string]string{"verdict": render.Headline(r), "state": string(r.State)}
	var kinds []string
	for _, finding := range r.Findings {
		key := "finding." + string(finding.Kind)
		tags[key] = strings.TrimSpace(tags[key] + "\n" + finding.Message + " " + finding.Advice)
		if !slices.Contains(kinds, string(finding.Kind)) {
			kinds = append(kinds, string(finding.Kind))
		}
	}
	tags["findings"] = strings.Join(kinds, ",")
	if r.JobID != nil {
		tags["job_id"] = *r.JobID
	}
	return tags
}

// figuresOf has the names of show's JSON, and leaves out what is unknown.
func figuresOf(r *report.Run) map[string]float64 {
	figures := map[string]float64{"duration_s": r.DurationS, "measured_gpu_seconds": r.MeasuredGPUSeconds}
	for name, value := range map[string]*float64{
		"gpu_seconds": r.GPUSeconds, "gpu_util_pct": r.GPUUtilPct, "sm_active_pct": r.SMActivePct,
		"power_w": r.PowerW, "energy_j": r.EnergyJ, "mem_used_peak_mib": r.MemUsedPeakMiB,
	} {
		if value != nil {
			figures[name] = *value
		}
	}
	if r.Verdict.Judged || r.Verdict.LostGPUSeconds > 0 {
		figures["lost_gpu_seconds"] = r.Verdict.LostGPUSeconds
	}
	for _, finding := range r.Findings {
		if finding.LostGPUSeconds != nil {
			figures[mlflow.LossPrefix+string(finding.Kind)] += *finding.LostGPUSeconds
		}
	}
	return figures
}

func curvesOf(envelope *query.Envelope, attempts []runs.Attempt, severalGPUs bool) map[string][]mlflow.Point {
	curves := map[string][]mlflow.Point{}
	add := func(name string, values series.Values) {
		for bucket := range values {
			elapsed := time.Duration(float64(bucket) * max(1, envelope.StepS) * float64(time.Second))
			point := mlflow.Point{
				At: timeAt(attempts, elapsed), ElapsedS: int64(elapsed.Seconds()), Value: values.At(bucket),
			}
			if series.Known(point.Value) {
				curves["curves/"+name] = append(curves["curves/"+name], point)
			}
		}
	}
	for _, track := range envelope.Tracks {
		for metric, band := range track.Bands {
			add(record.Metrics[metric].Name, band.Mean)
			if metric == record.GPUUtil && severalGPUs { // a mean hides one idle GPU among many
				add(record.Metrics[metric].Name+"_min", band.Low)
			}
		}
	}
	return curves
}

// timeAt undoes the laying of attempts end to end.
func timeAt(attempts []runs.Attempt, elapsed time.Duration) (at record.Time) {
	for _, attempt := range attempts {
		if attempt.Elapsed <= elapsed {
			at = attempt.Span.From.Add(elapsed - attempt.Elapsed)
		}
	}
	return at
}
