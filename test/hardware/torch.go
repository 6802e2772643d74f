package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// What workloads.py prints: one line when it has warmed up, and one before its result in JSON.
const (
	readyLine    = "hardware-check ready"
	resultPrefix = "hardware-check result "
)

// outcome is a workload's result.
type outcome struct {
	Torch     string  `json:"torch"`
	Device    string  `json:"device"`
	Steps     float64 `json:"steps"`
	Seconds   float64 `json:"seconds"`
	BeganUnix float64 `json:"began_unix"`
}

func parseOutcome(output string, err error) (result outcome, _ error) {
	if err != nil {
		return result, err
	}
	_, encoded, _ := strings.Cut(output, resultPrefix)
	if json.NewDecoder(strings.NewReader(encoded)).Decode(&result) != nil || result.Steps <= 0 || result.Seconds <= 0 {
		return result, fmt.Errorf("the workload printed no result: %.200q", output)
	}
	return result, nil
}

func (s *survey) workload(name string, length time.Duration) []string {
	device := "cuda" // also on ROCm
	if s.onCPU {
		device = "cpu"
	}
	return []string{s.python, s.bundled("workloads.py"), name, fmt.Sprint(length.Seconds()), device}
}

// pinned runs a command on the task's first GPU. ROCm's variables are left alone: not every AMD card has a UUID.
func (s *survey) pinned(command ...string) []string {
	if !s.isNVIDIA() {
		return command
	}
	return append([]string{pin + s.gpus[0].UUID}, command...)
}

func (s *survey) wrapped(store string, command ...string) []string {
	return append([]string{s.bundled("bin/gpuwrap"), "--dir", s.path("stores", store), "--run", store, "--"},
		command...)
}

// findTorch takes the first Python whose PyTorch can run a training step.
func (s *survey) findTorch(ctx context.Context) []Check {
	candidates, status := []string{"python3", "python"}, skip
	if s.python != "" {
		candidates, status = []string{s.python}, fail
	}
	var reasons []string
	for i, name := range candidates {
		var err error
		s.python, err = exec.LookPath(name)
		if err != nil {
			reasons = append(reasons, name+" was not found")
			continue
		}
		result, err := parseOutcome(s.run(ctx, fmt.Sprint("python-", i), s.pinned(s.workload("small", 0)...)...))
		if err == nil {
			return []Check{checkf(note, "PyTorch", "%s in %s, on %s", result.Torch, s.python, result.Device)}
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", name, err))
	}
	s.noTorch = "needs a PyTorch that can use the GPU; name its Python with --python"
	return []Check{
		checkf(status, "PyTorch", "none can be used, so the load, the workloads and the slowdown are skipped. %s",
			strings.Join(reasons, "; ")),
	}
}
