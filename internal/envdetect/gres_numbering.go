package envdetect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// slot is what one of Slurm's numbers stands for.
type slot struct {
	devices []gpu.Device
	problem string
}

// numbering is one way in which slurmd may have numbered the node's GPUs.
type numbering struct {
	slots []slot
	// allDetected is true if AutoDetect found every one of them.
	allDetected bool
}

// lookUp gives the GPUs that Slurm means by some numbers. Where the configuration leaves room for several
// numberings, a number is established only if they all agree on it.
func (g Gres) lookUp(numbers []int, env Env, cards []gpu.Device) []slot {
	candidates, err := g.numberings(env, cards)
	disagreement := "AutoDetect may have put the GPUs in any of several orders"
	if g.Earlier != nil && err == nil {
		var earlier []numbering
		earlier, err = g.Earlier.numberings(env, cards)
		candidates = append(candidates, earlier...)
		disagreement = "the node's GPUs were changed in slurm.conf or gres.conf, and slurmd has not been restarted"
	}
	highest := slices.Max(numbers)
	candidates = slices.DeleteFunc(candidates, func(n numbering) bool { return highest >= len(n.slots) })
	if err == nil && len(candidates) == 0 {
		err = fmt.Errorf("slurm.conf, gres.conf and the driver's list give no GPU number %d", highest)
	}
	found := make([]slot, len(numbers))
	for i, number := range numbers {
		if err != nil {
			found[i].problem = err.Error()
			continue
		}
		found[i] = candidates[0].slots[number]
		for _, other := range candidates[1:] {
			if !slices.EqualFunc(found[i].devices, other.slots[number].devices, sameDevice) {
				found[i] = slot{problem: disagreement}
			}
		}
	}
	return found
}

func (g Gres) numberings(env Env, cards []gpu.Device) (all []numbering, err error) {
	if g.Problem != "" {
		return nil, errors.New(g.Problem)
	}
	choices, err := g.possibleCounts(cards)
	if err != nil {
		return nil, err
	}
	for _, counts := range choices {
		configured := g.configured(counts)
		// AutoDetect does nothing where Slurm lacks the vendor's library.
		if !slices.ContainsFunc(configured, lacksFiles) {
			all = append(all, asListed(configured, cards))
		}
		detected, err := g.detectedNumberings(configured, cards)
		if err != nil {
			return nil, err
		}
		all = append(all, detected...)
	}
	if g.SetsEnvFlags {
		return all, nil
	}
	// Slurm sets every vendor's variable if any GPU was not detected, and otherwise its own vendor's alone.
	allDetected := env[cudaVisible] == "" || env["ROCR_VISIBLE_DEVICES"] == ""
	fitting := slices.DeleteFunc(slices.Clone(all), func(n numbering) bool { return n.allDetected != allDetected })
	if len(fitting) > 0 {
		return fitting, nil
	}
	return all, nil
}

// possibleCounts tries every count for a node whose Gres is unknown, provided that it has one type of GPU.
func (g Gres) possibleCounts(cards []gpu.Device) (choices [][]GresCount, err error) {
	if g.Counts != nil {
		return [][]GresCount{g.Counts}, nil
	}
	parts, kind := expandSlices(cards), ""
	if len(g.Devices) > 0 {
		kind = g.Devices[0].Type
	}
	mixed := slices.ContainsFunc(g.Devices, func(d GresDevice) bool { return !strings.EqualFold(d.Type, kind) })
	if mixed || g.AutoDetect != "" && !alike(parts) {
		return nil, errors.New("the node has several types of GPU, and neither slurm.conf nor scontrol gave its Gres")
	}
	for count := range max(len(parts), len(g.Devices)) {
		choices = append(choices, []GresCount{{Type: kind, Count: count + 1}})
	}
	return choices, nil
}

// configured takes gres.conf's devices type by type, in slurm.conf's order, and as many as slurm.conf counts.
func (g Gres) configured(counts []GresCount) (devices []GresDevice) {
	for _, count := range counts {
		if count.Type == "" && len(counts) > 1 {
			continue // beside types, Slurm ignores a count that has none
		}
		var taken []GresDevice
		for _, device := range g.Devices {
			if count.Type == "" || strings.EqualFold(device.Type, count.Type) {
				device.Type = count.Type
				taken = append(taken, device)
			}
		}
		for len(taken) < count.Count {
			taken = append(taken, GresDevice{Type: count.Type})
		}
		devices = append(devices, taken[:count.Count]...)
	}
	return devices
}

func asListed(configured []GresDevice, cards []gpu.Device) (n numbering) {
	for _, device := range configured {
		n.slots = append(n.slots, device.slot(cards))
	}
	return n
}

func (d GresDevice) slot(cards []gpu.Device) slot {
	if d.Problem != "" {
		return slot{problem: d.Problem}
	}
	return slot{devices: d.find(cards)}
}

func lacksFiles(device GresDevice) bool { return device.Files == "" }

func alike(devices []gpu.Device) bool {
	return !slices.ContainsFunc(devices, func(d gpu.Device) bool { return d.Name != devices[0].Name })
}

func minorOf(device gpu.Device) int { return *cmp.Or(device.Minor, new(-1)) }
