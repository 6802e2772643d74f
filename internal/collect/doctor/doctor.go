// Package doctor checks what a job would record here, and says what to do about each problem.
package doctor

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/vendors"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// driverPatience allows for a driver that starts slowly, without persistence mode.
const driverPatience = 15 * time.Second

// Report is the doctor's result. Its JSON keys are in docs/cli.md.
type Report struct {
	FormatVersion int           `json:"format_version"`
	Version       string        `json:"version"`
	OK            bool          `json:"ok"`
	Environment   record.Task   `json:"environment"`
	Choice        record.Choice `json:"choice"`
	GPUs          []GPU         `json:"gpus"`
	TickMS        *float64      `json:"tick_ms"`
	IntervalS     float64       `json:"interval_s"`
	Store         Store         `json:"store"`
	Problems      []Problem     `json:"problems"`
	Hooks         *Hooks        `json:"hooks"` // nil unless they were checked
	hooksOnly     bool
}

// Problem is something to fix. An error stops the recording; a warning limits it.
type Problem struct {
	Severity string `json:"severity"`
	Message  string `json:"message"`
	Advice   string `json:"advice"`
}

func (r *Report) fail(message, advice string) {
	r.OK, r.Problems = false, append(r.Problems, Problem{"error", message, advice})
}

func (r *Report) warn(message, advice string) {
	r.Problems = append(r.Problems, Problem{"warning", message, advice})
}

// Examine runs the checks. It returns even if the driver or the store hangs.
func Examine(settings config.Settings, settingWarnings []string) *Report {
	surroundings := envdetect.Gather(os.Getpid())
	r := &Report{
		FormatVersion: record.FormatVersion, Version: version.String(), OK: true,
		IntervalS: settings.Interval.Seconds(),
		GPUs:      []GPU{}, Problems: []Problem{},
		Environment: envdetect.Detect(surroundings,
			envdetect.Request{Force: record.Orchestrator(settings.Env), RunName: settings.Run}),
	}
	for _, warning := range settingWarnings {
		r.warn(warning, "Correct or remove that setting.")
	}
	if warning := envdetect.ReachWarning(r.Environment, surroundings.Env, nil); warning != "" {
		r.warn("a wrapper started here would measure only this node",
			"Put gpuwrap after the launcher: srun gpuwrap -- COMMAND")
	}
	for _, caution := range envdetect.GatherContainer(surroundings.Env, settings.Dir).Cautions(surroundings,
		r.Environment, record.Orchestrator(settings.Env)) {
		if caution.LosesData {
			r.fail(caution.Message, caution.Advice)
		} else {
			r.warn(caution.Message, caution.Advice)
		}
	}
	r.examineGPUs(surroundings.Env)
	r.examineStore(settings.Dir)
	// A user's login node has no hooks to check.
	if settings.SiteDir != "" && (os.Geteuid() == 0 || r.Environment.Orchestrator == record.Slurm) {
		r.noteHooks(settings)
	}
	return r
}

// within gives up on a call that hangs.
func within[T any](limit time.Duration, call func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-time.After(limit):
		return none, fmt.Errorf("no answer in %v", limit)
	}
}

func (r *Report) examineGPUs(env envdetect.Env) {
	var driver gpu.Driver
	cards, err := within(driverPatience, func() (cards []gpu.Device, err error) {
		driver, err = vendors.Open()
		if err != nil {
			return nil, err
		}
		return driver.Devices()
	})
	if err != nil {
		r.Choice = record.Choice{
			Reason: "the GPU driver cannot be used: " + err.Error(), Variables: envdetect.Evidence(env),
		}
		advice := "Check the node with nvidia-smi, and tell its admin. Jobs still run, unrecorded."
		if errors.Is(err, gpu.ErrNoDriver) {
			advice = "Run this on a GPU node (srun --gpus=1 gpuwrap doctor). In a container, pass the driver in: " +
				"apptainer --nv, docker --gpus."
		}
		r.fail(r.Choice.Reason, advice)
		return
	}
	defer func() { _, _ = within(time.Second, func() (bool, error) { driver.Close(); return true, nil }) }()

	chosen := envdetect.Choose(r.Environment, env, cards)
	r.Choice = chosen.Choice
	switch {
	case len(chosen.Devices) == 0:
		r.fail("no GPU would be recorded: "+chosen.Reason,
			"Ask for GPUs (srun --gpus=1, flux run -g1, a pod's nvidia.com/gpu limit), or correct the variable.")
	case chosen.Problem != "":
		r.warn(chosen.Problem, "Correct the variable: the job sees the same GPUs as gpuwrap does.")
	case chosen.Uncertain:
		r.warn("the choice of GPUs is uncertain: "+chosen.Reason,
			"Name the GPUs by UUID in CUDA_VISIBLE_DEVICES, or let the scheduler bind them.")
	}
	r.examineSensors(chosen.Devices)
}
