package envdetect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Slurm's special steps (batch, extern, interactive) count down from the top of a uint32, or are printed as negative.
const slurmInteractiveStep = -6

func detectSlurm(env Env, task *record.Task) {
	task.JobID = env.first("SLURM_JOB_ID", "SLURM_JOBID")
	task.Cluster = env.first("SLURM_CLUSTER_NAME")
	task.User = cmp.Or(env.first("SLURM_JOB_USER"), task.User)
	task.Node = cmp.Or(env.first("SLURMD_NODENAME"), task.Node)
	task.Account = env.first("SLURM_JOB_ACCOUNT")
	task.JobName = env.first("SLURM_JOB_NAME")
	task.Partition = env.first("SLURM_JOB_PARTITION")
	task.ArrayJobID, task.ArrayTaskID = env.first("SLURM_ARRAY_JOB_ID"), env.first("SLURM_ARRAY_TASK_ID")
	task.Attempt = env.count("SLURM_RESTART_COUNT", "SLURM_JOB_RESTART_COUNT")
	task.TaskRank, task.LocalRank = env.count("SLURM_PROCID"), env.count("SLURM_LOCALID")
	task.NodeCount = env.count("SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	task.GPUsOnNode = env.count("SLURM_GPUS_ON_NODE")
	task.StepID = slurmStep(env)
	if inSlurmStep(env) {
		task.WorldSize = env.count("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
	}
	task.JobStartedAt, task.JobEndsAt = unixTime(env["SLURM_JOB_START_TIME"]), unixTime(env["SLURM_JOB_END_TIME"])
	// A heterogeneous job's variables describe one component.
	if env["SLURM_HET_SIZE"] == "" {
		task.GPUsInJob = cmp.Or(gresCount(env["SLURM_GPUS"]), gresCount(env["SLURM_GPUS_PER_NODE"])*task.NodeCount)
	}
	if task.JobID != "" {
		task.RunID = runID("slurm", task.Cluster, task.JobID)
	}
}

// unixTime is 0 unless the text is a count of seconds.
func unixTime(text string) record.Time {
	seconds, err := strconv.ParseUint(text, 10, 34)
	if err != nil {
		return 0
	}
	return record.Time(seconds * 1e6)
}

func slurmStep(env Env) string {
	step := env.first("SLURM_STEP_ID", "SLURM_STEPID")
	number, err := strconv.ParseInt(step, 10, 64)
	switch {
	case step == "" && env["SLURM_PROCID"] == "":
		return "" // salloc's shell, or a hook
	case step != "" && (err != nil || int32(number) >= 0):
		return step
	case int32(number) == slurmInteractiveStep:
		return "interactive"
	default:
		return record.BatchStep
	}
}

func inSlurmStep(env Env) bool {
	step := slurmStep(env)
	return step != "" && step != record.BatchStep && step != "interactive"
}

// gresCount adds up "4", "a100:4" or "a100:2,v100:2".
func gresCount(request string) (total int) {
	for part := range strings.SplitSeq(request, ",") {
		count, _ := strconv.ParseUint(part[strings.LastIndexByte(part, ':')+1:], 10, 20)
		total += int(count)
	}
	return total
}

// slurmFallback chooses among the listed GPUs when no variable of the vendor's is set.
// Slurm's own numbers are node-wide, so they are trusted only when they fit what the driver lists.
func slurmFallback(env Env, cards []gpu.Device) selection {
	listed, parts := len(cards), len(expandSlices(cards))
	// In a step, SLURM_JOB_GPUS is a copy from the batch script's node.
	names := []string{"SLURM_STEP_GPUS", "GPU_DEVICE_ORDINAL"}
	if !inSlurmStep(env) {
		names = []string{"SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "GPU_DEVICE_ORDINAL"}
	}
	onNode := env.count("SLURM_GPUS_ON_NODE")
	given := onNode > 0
	for _, name := range names {
		ids := plainNumbers(env[name])
		given = given || len(ids) > 0
		switch {
		case len(ids) == 0:
		case len(ids) == parts:
			return selection{
				positions: upTo(listed), allocated: true,
				reason: fmt.Sprintf("%s names as many GPUs as the driver lists", name),
			}
		case onNode > 0 && len(ids) > onNode:
		case name != "GPU_DEVICE_ORDINAL" && len(ids) < parts:
			return selection{positions: ids, bySlurm: true, reason: fmt.Sprintf("%s=%s", name, env[name])}
		case slices.Max(ids) < listed:
			return selection{positions: ids, allocated: true, reason: fmt.Sprintf("%s=%s", name, env[name])}
		}
	}
	switch {
	case !given:
		return selection{reason: "Slurm gave this task no GPUs"}
	case parts <= onNode:
		return selection{
			positions: upTo(listed), allocated: true,
			reason: "SLURM_GPUS_ON_NODE covers every GPU that the driver lists",
		}
	default:
		return selection{
			positions: upTo(listed), uncertain: true,
			reason: "Slurm gave this task GPUs, but no variable says which; all visible ones are recorded",
		}
	}
}

// chooseBySlurmNumbers looks a task's numbers up in Slurm's configuration. A container may have none to read:
// then they count only on a node whose cards are alike, whole and in the order of their device files.
func chooseBySlurmNumbers(s selection, env Env, gres Gres, cards []gpu.Device) Chosen {
	isPlain := alike(cards) && len(expandSlices(cards)) == len(cards)
	for index, card := range cards {
		isPlain = isPlain && card.Minor != nil && (card.Vendor == gpu.AMD || *card.Minor == index)
	}
	slots := gres.lookUp(s.positions, env, cards)
	if gres.Problem != "" && isPlain && slices.Max(s.positions) < len(cards) {
		for i, position := range s.positions {
			slots[i] = slot{devices: cards[position : position+1]}
		}
	}
	chosen := chooseSlots(slots, s.reason)
	chosen.Variables = Evidence(env)
	return chosen
}

// plainNumbers reads "0,2". Anything else, or a repeat, gives nothing.
func plainNumbers(list string) (numbers []int) {
	for part := range strings.SplitSeq(list, ",") {
		number, err := strconv.Atoi(part)
		if err != nil || number < 0 || slices.Contains(numbers, number) {
			return nil
		}
		numbers = append(numbers, number)
	}
	return numbers
}
