package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// tracedKernels are the sums of a recording's kernels stream, over the kernel that the spinning workload runs.
type tracedKernels struct {
	Count   float64 `json:"count"`
	MeanS   float64 `json:"mean_s"`
	BusyPct float64 `json:"busy_pct"`
	Windows float64 `json:"windows"`
	UUID    string  `json:"uuid"`
}

const tracedQuery = `SELECT coalesce(sum(count), 0) AS count, sum(time_s) / sum(count) AS mean_s,
	100 * median(wall_s / duration_s) AS busy_pct, count(DISTINCT collected_at) AS windows, any_value(uuid) AS uuid
	FROM kernels WHERE name LIKE '%spin_kernel%'`

// spinsPerStep is as in workloads.py.
const spinsPerStep = 4

// tryTrace holds --trace to a workload whose kernels the host can time, and then runs it beside torch.profiler.
func (s *survey) tryTrace(ctx context.Context) []Check {
	switch {
	case s.noTorch != "":
		return []Check{checkf(skip, "all", "%s", s.noTorch)}
	case !s.isNVIDIA() || s.onCPU:
		return []Check{checkf(skip, "all", "--trace needs a workload on an NVIDIA GPU")}
	}
	deadline, _ := ctx.Deadline()
	half, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	return []Check{s.traceSpinning(half), s.traceBesideProfiler(ctx)}
}

// runTraced also gives the messages of the recording's trace events, by cause.
func (s *survey) runTraced(ctx context.Context, workload string, length time.Duration) (
	outcome, map[string]string, error,
) {
	store := "trace-" + workload
	command := slices.Insert(s.wrapped(store, s.workload(workload, length)...), 1, "--trace", "1s/2s")
	result, runErr := parseOutcome(s.run(ctx, store, s.pinned(command...)...))
	shown, showErr := s.run(ctx, store+"-report", s.bundled("bin/gpureport"), "show", "--format", "json",
		"--dir", s.path("stores", store))
	var report struct {
		Events []struct{ Cause, Message string }
	}
	err := errors.Join(runErr, showErr, json.Unmarshal([]byte(shown), &report))
	events := map[string]string{}
	for _, event := range report.Events {
		if strings.HasPrefix(event.Cause, "trace_") {
			events[event.Cause] = event.Message
		}
	}
	return result, events, err
}

func (s *survey) traceSpinning(ctx context.Context) Check {
	const name = "kernel times"
	result, events, err := s.runTraced(ctx, "spinning", 5*time.Second)
	if err != nil {
		return checkf(fail, name, "%v", err)
	}
	for cause, message := range events {
		if cause == "trace_no_cupti" || cause == "trace_unknown_cupti" {
			return checkf(skip, name, "%s", message)
		}
		return checkf(fail, name, "%s", message)
	}
	output, err := s.run(ctx, "trace-kernels", s.bundled("bin/gpureport"), "sql", "--format", "json",
		"--dir", s.path("stores", "trace-spinning"), tracedQuery)
	var rows []tracedKernels
	err = errors.Join(err, json.Unmarshal([]byte(output), &rows))
	if err != nil || len(rows) != 1 {
		return checkf(fail, name, "gpureport cannot read the kernels: %v", err)
	}
	return judgeTrace(name, rows[0], result.Seconds/result.Steps/spinsPerStep, s.gpus[0].UUID)
}

func judgeTrace(name string, got tracedKernels, hostS float64, uuid string) Check {
	ratio := got.MeanS / hostS
	sameGPU := got.UUID == uuid || strings.HasPrefix(uuid, "MIG-") // the trace names a slice's card
	return checkf(passIf(got.Windows >= 2 && ratio > 0.9 && ratio < 1.1 && got.BusyPct >= 85 && sameGPU), name,
		"%.0f kernels in %.0f windows on %q, of %.2f ms each, busy for %.0f%%; "+
			"expected 2 windows or more on %q, the host's %.2f ms within 10%%, and 85%% or more",
		got.Count, got.Windows, got.UUID, 1000*got.MeanS, got.BusyPct, uuid, 1000*hostS,
	).with(map[string]float64{"traced_s": got.MeanS, "host_s": hostS, "busy_pct": got.BusyPct})
}

func (s *survey) traceBesideProfiler(ctx context.Context) Check {
	const name = "beside torch.profiler"
	_, events, err := s.runTraced(ctx, "profiled", 3*time.Second)
	switch {
	case err != nil:
		return checkf(fail, name, "%v", err)
	case events["trace_no_cupti"] != "" || events["trace_unknown_cupti"] != "":
		return checkf(skip, name, "there is no CUPTI that gpuwrap knows")
	case events["trace_other_profiler"] == "":
		return checkf(fail, name, "the profiler saw its kernels, but gpuwrap did not stand down for it")
	}
	return checkf(pass, name, "the profiler saw its kernels, and gpuwrap stood down")
}
