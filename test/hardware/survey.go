package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/collect/doctor"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics"
)

// survey is one run of the check. Its own process never calls the driver, which could hang it or crash it.
type survey struct {
	self, dir string
	python    string
	onCPU     bool
	results   Results

	gpus []record.GPU // this task's
	// noTorch says why the workloads cannot run, once that is known.
	noTorch string
}

// step is given up on at its limit.
type step struct {
	name  string
	limit time.Duration
	take  func(*survey, context.Context) []Check
}

// The limits, each with killPatience, add up to under 8 minutes.
var steps = []step{
	{"machine", 30 * time.Second, (*survey).describeMachine},
	{"PyTorch", 45 * time.Second, (*survey).findTorch},
	{"NVML call times", 20 * time.Second, (*survey).timeCalls},
	{"GPM without root", 15 * time.Second, (*survey).tryGPM},
	{"readings at rest", 30 * time.Second, (*survey).compareAtRest},
	{"readings under load", 55 * time.Second, (*survey).compareUnderLoad},
	{"workloads", 130 * time.Second, (*survey).recordWorkloads},
	{"kernel trace", 60 * time.Second, (*survey).tryTrace},
	{"slowdown", 65 * time.Second, (*survey).measureSlowdown},
}

// takeSteps saves after each step, so that a check that is killed keeps what it found.
func (s *survey) takeSteps(ctx context.Context, steps []step) error {
	end := time.Now()
	for i, step := range steps {
		// The last step has what the others left too: more pairs make its interval narrower.
		end = end.Add(step.limit)
		if i == len(steps)-1 {
			step.limit = max(step.limit, time.Until(end))
		}
		cmdline.Tell(program, fmt.Sprintf("step %d of %d: %s", i+1, len(steps), step.name))
		checks := []Check{checkf(skip, "all", "gpuwrap can read no GPU here")}
		if i == 0 || len(s.gpus) > 0 {
			limited, cancel := context.WithTimeout(ctx, step.limit)
			checks = step.take(s, limited)
			cancel()
		}
		if ctx.Err() != nil {
			return s.results.save(s.dir)
		}
		for _, check := range checks {
			check.Step = step.name
			s.results.Checks = append(s.results.Checks, check)
		}
		s.results.Complete = i == len(steps)-1
		if err := s.results.save(s.dir); err != nil {
			return fmt.Errorf("cannot write the results: %w", err)
		}
	}
	return nil
}

func (s *survey) path(names ...string) string {
	return filepath.Join(append([]string{s.dir}, names...)...)
}

// bundled is a file beside this program.
func (s *survey) bundled(name string) string { return filepath.Join(filepath.Dir(s.self), name) }

// scaled shortens a measurement under --quick.
func (s *survey) scaled(full time.Duration) time.Duration {
	if s.results.Quick {
		return full / 5
	}
	return full
}

func (s *survey) isNVIDIA() bool { return s.gpus[0].Vendor == gpu.NVIDIA }

func (s *survey) describeMachine(ctx context.Context) (checks []Check) {
	// For whoever reads the results: the vendors' own view, and what a mismatch of libraries would need.
	var extras []*child
	for _, command := range [][]string{
		{"uname", "-a"}, {"ldd", "--version"}, {"nvidia-smi", "-q"}, {"amd-smi", "static"}, {"rocm-smi", "-a"},
	} {
		if _, err := exec.LookPath(command[0]); err == nil {
			extras = append(extras, s.start(command[0], command...))
		}
	}
	examination := s.start("doctor", s.bundled("bin/gpuwrap"), "doctor", "--format", "json", "--dir", s.path("stores"))
	printing := s.start("gpu-metrics", s.bundled("bin/gpu-metrics"), "--format", "json")

	var report doctor.Report
	output, err := examination.wait(ctx)
	if decodeErr := json.Unmarshal([]byte(output), &report); decodeErr != nil {
		checks = append(checks, checkf(fail, "gpuwrap doctor", "gave no report: %v", cmp.Or(err, decodeErr)))
	}
	for _, problem := range report.Problems {
		status := map[bool]Status{true: fail, false: note}[problem.Severity == "error"]
		checks = append(checks, checkf(status, "gpuwrap doctor", "%s. %s", problem.Message, problem.Advice))
	}
	for _, card := range report.GPUs {
		s.gpus, checks = append(s.gpus, card.GPU), append(checks, describeGPU(card))
	}
	if report.TickMS != nil {
		checks = append(checks, checkf(note, "a tick", "spends %.2f ms in the driver", *report.TickMS).with(
			map[string]float64{"tick_ms": *report.TickMS}))
	}

	var snapshot gpumetrics.Snapshot
	output, err = printing.wait(ctx)
	err = cmp.Or(err, json.Unmarshal([]byte(output), &snapshot))
	if err != nil {
		checks = append(checks, checkf(fail, "gpu-metrics", "%v", err))
	} else {
		same := slices.EqualFunc(snapshot.Devices, s.gpus, func(d gpumetrics.Device, g record.GPU) bool {
			return d.UUID == g.UUID
		})
		checks = append(checks,
			checkf(passIf(same), "gpu-metrics", "lists %d of the doctor's %d", len(snapshot.Devices), len(s.gpus)))
	}
	for _, extra := range extras {
		_, _ = extra.wait(ctx) // its log says what went wrong
	}
	return checks
}

func describeGPU(card doctor.GPU) Check {
	var missing []string
	for _, sensor := range card.Sensors {
		if sensor.Status != "ok" {
			missing = append(missing, sensor.Name+" ("+sensor.Status+")")
		}
	}
	detail := fmt.Sprintf("%s, driver %s: %d of %d sensors work", card.Name, card.DriverVersion,
		len(card.Sensors)-len(missing), len(card.Sensors))
	if len(missing) > 0 {
		detail += "; not " + strings.Join(missing, ", ")
	}
	return checkf(note, fmt.Sprintf("GPU %d", card.Index), "%s", detail)
}
