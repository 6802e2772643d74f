package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// expectation is what a workload should look like in its recording.
type expectation struct {
	name, wants string
	holds       func(means map[string]float64) bool
}

var expectations = []expectation{
	{"healthy", "utilization of 70% or more, and SM activity of 40% or more", func(means map[string]float64) bool {
		return between(means, "gpu_util_pct", 70, 100) && between(means, "sm_active_pct", 40, 100)
	}},
	{"starved", "utilization and SM activity of 1% to 50%", func(means map[string]float64) bool {
		return between(means, "gpu_util_pct", 1, 50) && between(means, "sm_active_pct", 1, 50)
	}},
	{"spinning", "utilization of 85% or more, with SM activity of 15% or less", func(means map[string]float64) bool {
		return between(means, "gpu_util_pct", 85, 100) && between(means, "sm_active_pct", 0, 15)
	}},
}

// between holds for a reading that the card lacks.
func between(means map[string]float64, name string, low, high float64) bool {
	value, known := means[name]
	return !known || low <= value && value <= high+1e-6
}

func (s *survey) recordWorkloads(ctx context.Context) (checks []Check) {
	if s.noTorch != "" {
		return []Check{checkf(skip, "all", "%s", s.noTorch)}
	}
	deadline, _ := ctx.Deadline()
	for i, expected := range expectations {
		// One that hangs must leave the others their share.
		share, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(len(expectations)-i))
		checks = append(checks, s.recordWorkload(share, expected))
		cancel()
	}
	return checks
}

func (s *survey) recordWorkload(ctx context.Context, expected expectation) Check {
	name, store := expected.name, s.path("stores", expected.name)
	result, err := parseOutcome(
		s.run(ctx, name, s.pinned(s.wrapped(name, s.workload(name, s.scaled(20*time.Second))...)...)...))
	if err != nil {
		return checkf(fail, name, "%v", err)
	}
	reporter := s.bundled("bin/gpureport")
	if _, err := s.run(ctx, "gpureport-version", reporter, "--version"); err != nil {
		return checkf(skip, name, "recorded in stores/%s, but not judged, since gpureport cannot run here: %v", name,
			err)
	}
	shown, showErr := s.run(ctx, name+"-report-json", reporter, "show", "--dir", store, "--format", "json")
	_, textErr := s.run(ctx, name+"-report", reporter, "show", "--dir", store)
	rows, exportErr := s.run(ctx, name+"-samples", reporter, "export", "--dir", store, "--format", "ndjson", "--raw")
	var report struct {
		Findings []struct{ Kind string }
	}
	if err := errors.Join(showErr, textErr, exportErr, json.Unmarshal([]byte(shown), &report)); err != nil {
		return checkf(fail, name, "gpureport cannot read the recording: %v", err)
	}
	kinds := []string{}
	for _, finding := range report.Findings {
		kinds = append(kinds, finding.Kind)
	}
	means := busiest(rows, result)
	if len(means) == 0 {
		return checkf(fail, name, "the recording has no readings from the workload's time")
	}
	var parts []string
	for _, column := range []string{"gpu_util_pct", "sm_active_pct", "tensor_active_pct", "power_w"} {
		if value, known := means[column]; known {
			parts = append(parts, fmt.Sprintf("%s %.0f", column, value))
		}
	}
	detail := fmt.Sprintf("%s; findings %v", strings.Join(parts, ", "), kinds)
	_, hasUtil := means["gpu_util_pct"]
	_, hasSM := means["sm_active_pct"]
	switch {
	case s.onCPU:
		return checkf(note, name, "%s; not judged, since it ran on the CPU", detail).with(means)
	case !hasUtil && !hasSM:
		return checkf(note, name, "%s; not judged, since this GPU has no measure of load", detail).with(means)
	case !hasSM:
		detail += "; this GPU gave no SM activity"
	}
	return checkf(passIf(expected.holds(means)), name, "%s; expected %s", detail, expected.wants).with(means)
}

// busiest gives the mean readings of the busiest GPU, over the rows wholly inside the workload's measured time.
// A GPU that held the job's memory comes before any other.
func busiest(rows string, result outcome) (best map[string]float64) {
	type sum struct{ total, rows float64 }
	sums := map[string]map[string]sum{}
	for line := range strings.Lines(rows) {
		var cells map[string]json.RawMessage
		var row struct {
			UUID      string      `json:"uuid"`
			At        record.Time `json:"collected_at"`
			DurationS float64     `json:"duration_s"`
		}
		if json.Unmarshal([]byte(line), &cells) != nil || json.Unmarshal([]byte(line), &row) != nil {
			continue
		}
		if since := float64(row.At)/1e6 - result.BeganUnix; since < row.DurationS || since > result.Seconds {
			continue
		}
		if sums[row.UUID] == nil {
			sums[row.UUID] = map[string]sum{}
		}
		for _, metric := range record.Metrics {
			if value, ok := number(string(cells[metric.Name])); ok && metric.Kind == record.Gauge {
				before := sums[row.UUID][metric.Name]
				sums[row.UUID][metric.Name] = sum{before.total + value, before.rows + 1}
			}
		}
	}
	rank := func(means map[string]float64) float64 {
		return 1000*min(1, means["job_mem_used_mib"]) + means["gpu_util_pct"]
	}
	for _, columns := range sums {
		means := map[string]float64{}
		for name, s := range columns {
			means[name] = s.total / s.rows
		}
		if best == nil || rank(means) > rank(best) {
			best = means
		}
	}
	return best
}
