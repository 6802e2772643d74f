package envdetect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// HookGPUs is what a Prolog says of the job's GPUs on this node: for each a UUID if it has one, or else Slurm's number.
func HookGPUs(env Env) string {
	if visible := env.first(cudaVisible,
		"ROCR_VISIBLE_DEVICES"); slices.ContainsFunc(strings.Split(visible, ","), isUUID) {
		return visible
	}
	if list := env.first("SLURM_JOB_GPUS", cudaVisible, "ROCR_VISIBLE_DEVICES"); list != "NoDevFiles" {
		return list
	}
	return ""
}

// ChooseForHook picks a job's GPUs from outside its cgroup. A GPU that cannot be established is left out.
func ChooseForHook(env Env, gres Gres, cards []gpu.Device) Chosen {
	list := HookGPUs(env)
	entries, numbers := strings.Split(list, ","), plainNumbers(env["SLURM_JOB_GPUS"])
	if len(numbers) != len(entries) {
		numbers = plainNumbers(list)
	}
	slots := make([]slot, len(entries))
	if numbers != nil {
		slots = gres.lookUp(numbers, env, cards)
	}
	for i, entry := range entries {
		device, problem := byUUID(entry, cards)
		switch {
		case !isUUID(entry) && numbers == nil:
			slots[i].problem = fmt.Sprintf("%.100q is neither a UUID nor in a list of numbers", entry)
		case !isUUID(entry):
		case problem == "":
			slots[i] = slot{devices: device.Parts()}
		case numbers != nil && len(cards) > 0 && cards[0].Vendor == gpu.AMD: // partitions can share their card's UUID
		default:
			slots[i] = slot{problem: fmt.Sprintf("%.100s %s", entry, problem)}
		}
	}
	chosen := chooseSlots(slots, fmt.Sprintf("Slurm's Prolog gave %.1024s", list))
	chosen.Variables = Evidence(env)
	for i := range chosen.Devices {
		chosen.Devices[i].Allocated = true
		chosen.Devices[i].Sharing = cmp.Or(chosen.Devices[i].Sharing, sharing(env))
	}
	return chosen
}

// chooseSlots takes the GPUs that are established, and says why the others are not.
func chooseSlots(slots []slot, reason string) Chosen {
	chosen, unknown := Chosen{Choice: record.Choice{Reason: reason}}, 0
	for _, s := range slots {
		chosen.Devices = append(chosen.Devices, s.devices...)
		if s.problem != "" {
			chosen.Problem, unknown = cmp.Or(chosen.Problem, s.problem), unknown+1
		}
	}
	chosen.Devices = expandSlices(chosen.Devices)
	// Reports take a settled choice of nothing to mean that the job had no GPUs.
	chosen.Settled = slices.ContainsFunc(chosen.Devices, func(d gpu.Device) bool { return d.Err == nil })
	switch {
	case unknown == len(slots):
		chosen.doubt("which GPUs that means is unknown: " + chosen.Problem)
	case unknown > 0:
		chosen.doubt(fmt.Sprintf("%d of them could not be identified: %s", unknown, chosen.Problem))
	case !chosen.Settled && len(chosen.Devices) > 0:
		chosen.doubt(chosen.Devices[0].Err.Error())
	}
	return chosen
}
