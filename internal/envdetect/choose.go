package envdetect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/cudaorder"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const cudaVisible = "CUDA_VISIBLE_DEVICES"

// evidence lists the variables that are stored with a choice. No others are: the environment holds secrets.
var evidence = []string{
	cudaVisible, "CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
	"NVIDIA_VISIBLE_DEVICES", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_SHARDS_ON_NODE",
	MLflowRun,
}

// MLflowRun has no bearing on the GPUs. It is kept so that a report can be added to the job's own MLflow run.
const MLflowRun = "MLFLOW_RUN_ID"

// Chosen is a task's GPUs, and why.
type Chosen struct {
	record.Choice
	Devices []gpu.Device // some may have an Err
	Problem string       // something malformed in a variable
}

// selection is a choice by position in the driver's list.
type selection struct {
	positions            []int
	bySlurm              bool // the positions are Slurm's numbers instead
	allocated, uncertain bool
	reason               string
}

// Evidence picks out the variables that bear on the choice of GPUs.
func Evidence(env Env) map[string]string {
	variables := map[string]string{}
	for _, name := range evidence {
		if value, ok := env[name]; ok {
			variables[name] = strings.ToValidUTF8(value[:min(len(value), 1024)], "\uFFFD")
		}
	}
	return variables
}

// Choose picks the task's own GPUs among the cards that the driver lists for it. docs/gpus.md gives the rules.
func Choose(task record.Task, env Env, cards []gpu.Device) Chosen {
	chosen, allocated := Chosen{Choice: record.Choice{Settled: true, Variables: Evidence(env)}}, true
	switch {
	case len(cards) == 0:
		chosen.Reason = "the driver lists no GPUs"
	case cards[0].Vendor == gpu.AMD && chosen.applyROCm(task, env, cards):
	case cards[0].Vendor != gpu.AMD && chosen.applyCUDA(env, cards):
	default:
		s := withoutVariable(task, env, cards)
		if s.bySlurm {
			chosen = chooseBySlurmNumbers(s, env, ReadGres(env, task.Node), cards)
			break
		}
		for _, position := range s.positions {
			chosen.Devices = append(chosen.Devices, cards[position])
		}
		chosen.Reason, chosen.Uncertain, allocated = s.reason, s.uncertain, s.allocated
	}
	// Flux sets both variables or neither.
	if task.Orchestrator == record.Flux && env["FLUX_JOB_ID"] != "" && env[cudaVisible] != "" &&
		env["CUDA_DEVICE_ORDER"] == "" && len(chosen.Devices) > 0 {
		chosen.doubt("it may be the submitter's, since Flux did not set CUDA_DEVICE_ORDER with it")
	}
	if chosen.Problem != "" && !strings.Contains(chosen.Reason, chosen.Problem) {
		chosen.Reason += " (" + chosen.Problem + ")"
	}
	hasWholeMIGCard := slices.ContainsFunc(chosen.Devices, func(d gpu.Device) bool { return len(d.Slices) > 1 })
	chosen.Devices = expandSlices(chosen.Devices)
	if allocated && hasWholeMIGCard && task.GPUsOnNode > 0 && len(chosen.Devices) > task.GPUsOnNode {
		chosen.Devices, chosen.Settled = nil, false
		chosen.doubt(
			"that is more MIG slices than Slurm gave, and which are the job's is unknown without ConstrainDevices")
	}
	for i := range chosen.Devices {
		device := &chosen.Devices[i]
		device.Allocated, device.Sharing = allocated, cmp.Or(device.Sharing, sharing(env))
	}
	return chosen
}

func (c *Chosen) doubt(why string) {
	c.Uncertain, c.Reason = true, c.Reason+"; "+why
}

func (c *Chosen) applyCUDA(env Env, cards []gpu.Device) bool {
	value, set := env[cudaVisible]
	if !set {
		return false
	}
	r := resolveCUDA(value, cards)
	c.Devices, c.Problem = r.devices, r.problem
	c.Reason = fmt.Sprintf("%s=%s, among the %d that the driver lists", cudaVisible,
		c.Variables[cudaVisible], len(cards))
	if !r.byIndex || len(r.devices) == 0 || len(r.devices) == len(cards) {
		return true
	}
	differs := func(card gpu.Device) bool { return card.Err == nil && card.Name != r.devices[0].Name }
	if env["CUDA_DEVICE_ORDER"] != "PCI_BUS_ID" && slices.ContainsFunc(cards, differs) {
		if devices := askCUDA(env, cards); devices != nil {
			c.Devices, c.Reason = devices, c.Reason+", in CUDA's own order"
			return true
		}
		c.doubt("the cards differ and CUDA, which numbers the fastest first, gave no order; " +
			"set CUDA_DEVICE_ORDER=PCI_BUS_ID")
	}
	if slices.ContainsFunc(cards, func(card gpu.Device) bool { return card.Err != nil }) {
		c.doubt("a card does not answer, and CUDA may not number it")
	}
	return true
}

// askCUDA is nil unless CUDA names GPUs, all of which the driver lists.
func askCUDA(env Env, cards []gpu.Device) (devices []gpu.Device) {
	if sharing(env) == record.SharedMPS {
		return nil // asking would start an MPS server
	}
	var environment []string
	for name, value := range env {
		environment = append(environment, name+"="+value)
	}
	for _, uuid := range cudaorder.Visible(environment) {
		device, problem := byUUID("GPU-"+uuid, cards)
		if problem != "" {
			device, problem = byUUID("MIG-"+uuid, cards)
		}
		if problem != "" {
			return nil
		}
		devices = append(devices, device)
	}
	return devices
}

// applyROCm filters as ROCr does, and then as HIP does among what is left.
func (c *Chosen) applyROCm(task record.Task, env Env, cards []gpu.Device) bool {
	var names []string
	if _, set := env["ROCR_VISIBLE_DEVICES"]; set {
		names = append(names, "ROCR_VISIBLE_DEVICES")
	}
	// Schedulers set every vendor's variable to the same numbers, which are not meant to apply twice.
	duplicate := len(names) > 0 && task.Orchestrator != record.Standalone &&
		env[cudaVisible] == env["ROCR_VISIBLE_DEVICES"]
	if env["HIP_VISIBLE_DEVICES"] != "" {
		names = append(names, "HIP_VISIBLE_DEVICES")
	} else if env[cudaVisible] != "" && !duplicate {
		names = append(names, cudaVisible)
	}
	c.Devices = cards
	var applied []string
	for _, name := range names {
		r := resolveROCm(env[name], c.Devices)
		c.Devices, c.Problem = r.devices, cmp.Or(c.Problem, r.problem)
		applied = append(applied, name+"="+c.Variables[name])
	}
	if len(names) == 0 {
		c.Devices = nil
		return false
	}
	c.Reason = fmt.Sprintf("%s, among the %d that the driver lists", strings.Join(applied, " and then "), len(cards))
	return true
}

func withoutVariable(task record.Task, env Env, cards []gpu.Device) selection {
	all := selection{positions: upTo(len(cards))}
	switch {
	case task.Orchestrator == record.Slurm && task.JobID != "":
		return slurmFallback(env, cards)
	case task.Orchestrator == record.Kubernetes:
		all.allocated, all.reason = true, "every GPU that the pod can see"
	case task.Orchestrator == record.Flux:
		all.uncertain = true
		all.reason = "Flux did not say which GPUs are this task's (gpu-affinity=off?); all visible ones are recorded"
	default:
		all.reason = "no variable picks GPUs, so all visible ones are recorded"
	}
	return all
}

// expandSlices replaces a card in MIG mode by its slices, which are what a job can use.
func expandSlices(devices []gpu.Device) (expanded []gpu.Device) {
	for _, device := range devices {
		for _, part := range device.Parts() {
			if !containsDevice(expanded, part) {
				expanded = append(expanded, part)
			}
		}
	}
	return expanded
}

func sharing(env Env) string {
	switch {
	case env.count("SLURM_SHARDS_ON_NODE") > 0:
		return record.SharedShard
	case env.first("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "CUDA_MPS_PIPE_DIRECTORY") != "":
		return record.SharedMPS
	case strings.Contains(env["NVIDIA_VISIBLE_DEVICES"], "::"): // a replica's id from the device plugin
		return record.SharedTimeSlice
	default:
		return ""
	}
}

func upTo(n int) []int {
	positions := make([]int, n)
	for i := range positions {
		positions[i] = i
	}
	return positions
}
