package envdetect

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// noLink sorts a GPU after those that have Links.
const noLink = math.MaxInt

// detectedGPU is a GPU as one of Slurm's AutoDetect plugins reports it.
type detectedGPU struct {
	device gpu.Device
	kind   string
	link   int // its own place in its Links
}

// detectedNumberings gives the numberings that the node's AutoDetect can have made.
func (g Gres) detectedNumberings(configured []GresDevice, cards []gpu.Device) (all []numbering, err error) {
	if g.AutoDetect == "" || len(cards) == 0 {
		return nil, nil
	}
	takesAll := len(configured) == len(expandSlices(cards)) &&
		!slices.ContainsFunc(configured, func(d GresDevice) bool { return !lacksFiles(d) })
	if slices.ContainsFunc(cards, func(card gpu.Device) bool { return card.Minor == nil }) {
		hasMIG := slices.ContainsFunc(cards, func(card gpu.Device) bool { return card.MIGEnabled })
		if g.AutoDetect != "nvml" || !takesAll || hasMIG {
			return nil, errors.New("a card does not answer, so its place in AutoDetect's order is unknown")
		}
		inOrder := numbering{allDetected: true}
		for _, card := range cards {
			inOrder.slots = append(inOrder.slots, slot{devices: []gpu.Device{card}})
		}
		return []numbering{inOrder}, nil
	}
	var reports [][]detectedGPU
	uses := func(plugin string) bool { return g.AutoDetect == plugin || g.AutoDetect == "full" }
	isAMD := cards[0].Vendor == gpu.AMD
	if !isAMD && uses("nvml") && g.SlurmRelease <= 22 {
		reports = append(reports, detectedByNVML(cards, true))
	}
	if !isAMD && uses("nvml") && (g.SlurmRelease == 0 || g.SlurmRelease > 22) {
		reports = append(reports, detectedByNVML(cards, false))
	}
	if !isAMD && uses("nvidia") {
		reports = append(reports, detectedInProc(cards))
	}
	if isAMD && uses("rsmi") {
		// ROCm SMI has its own names for the models, so the configured types may all match them, or none may.
		var types []string
		for _, device := range configured {
			types = append(types, device.Type)
		}
		if !alike(cards) && !takesAll && slices.ContainsFunc(configured, lacksFiles) && strings.Join(types, "") != "" {
			return nil, errors.New("AutoDetect=rsmi chose among several models, by names that only ROCm SMI knows")
		}
		reports = append(reports, detectedByRSMI(cards, strings.Join(types, " ")), detectedByRSMI(cards, ""))
	}
	for _, report := range reports {
		merged, complete := mergeDetected(configured, report, cards)
		if complete {
			all = append(all, merged)
		} else if !slices.ContainsFunc(configured, lacksFiles) {
			return nil,
				errors.New("the driver does not list all the GPUs in gres.conf, so AutoDetect's order is unknown")
		}
	}
	return all, nil
}

// detectedByNVML links cards in the driver's order. Until 22.05, a slice had Links too, by its place on its card.
func detectedByNVML(cards []gpu.Device, linksSlices bool) (report []detectedGPU) {
	for index, card := range cards {
		if len(card.Slices) == 0 {
			report = append(report, detectedGPU{card, typeName(card.Name), index})
		}
		for link, slice := range card.Slices {
			if !linksSlices {
				link = noLink
			}
			model, _, _ := strings.Cut(typeName(card.Name), "-")
			profile := slice.Name[strings.LastIndexByte(slice.Name, ' ')+1:]
			report = append(report, detectedGPU{slice, model + "_" + profile, link})
		}
	}
	return report
}

// detectedInProc is AutoDetect=nvidia, which knows of neither Links nor MIG.
func detectedInProc(cards []gpu.Device) (report []detectedGPU) {
	for _, card := range cards {
		report = append(report, detectedGPU{card, typeName(card.Name), noLink})
	}
	return report
}

// detectedByRSMI links cards by PCI address, which is not always ROCm's order.
func detectedByRSMI(cards []gpu.Device, kind string) (report []detectedGPU) {
	byAddress := func(a, b gpu.Device) int {
		return cmp.Or(cmp.Compare(a.PCIBusID, b.PCIBusID), cmp.Compare(minorOf(a), minorOf(b)))
	}
	for link, card := range slices.SortedFunc(slices.Values(cards), byAddress) {
		report = append(report, detectedGPU{card, strings.ToLower(kind), link})
	}
	return report
}

func typeName(model string) string { return strings.ReplaceAll(strings.ToLower(model), " ", "_") }

// mergeDetected matches each configured GPU with a detected one, and sorts them by Links and then by file.
// It is incomplete if one is missing: slurmd saw other cards than the driver lists now.
func mergeDetected(configured []GresDevice, report []detectedGPU, cards []gpu.Device) (n numbering, complete bool) {
	configured = slices.Clone(configured)
	slices.SortStableFunc(configured, func(a, b GresDevice) int { return longestFirst(a.Type, b.Type) })
	adoptTypes(report, configured)
	slices.SortStableFunc(report, byFile)

	type placed struct {
		slot
		link, minor int
	}
	var all []placed
	n.allDetected = true
	withFiles := slices.DeleteFunc(slices.Clone(configured), lacksFiles)
	withoutFiles := slices.DeleteFunc(configured, func(d GresDevice) bool { return !lacksFiles(d) })
	for _, device := range append(withFiles, withoutFiles...) {
		listed := device.slot(cards)
		at := slices.IndexFunc(report, func(d detectedGPU) bool {
			sameFiles := lacksFiles(device) || slices.EqualFunc(listed.devices, d.device.Parts(), sameDevice)
			return sameFiles && (device.Type == "" || device.Type == d.kind)
		})
		switch {
		case at >= 0:
			found := report[at]
			all = append(all, placed{slot{devices: found.device.Parts()}, found.link, minorOf(found.device)})
			report = slices.Delete(report, at, at+1)
		case len(listed.devices) == 0 || listed.devices[0].Err != nil:
			return numbering{}, false
		default:
			all = append(all, placed{listed, *cmp.Or(device.Link, new(noLink)), device.Minors[0]})
			n.allDetected = false
		}
	}
	slices.SortStableFunc(all, func(a, b placed) int {
		return cmp.Or(cmp.Compare(a.link, b.link), cmp.Compare(a.minor, b.minor),
			cmp.Compare(a.devices[0].GPUInstance, b.devices[0].GPUInstance),
			cmp.Compare(a.devices[0].ComputeInstance, b.devices[0].ComputeInstance))
	})
	for _, p := range all {
		n.slots = append(n.slots, p.slot)
	}
	return n, true
}

// adoptTypes gives each detected GPU the first unused configured type that is a part of its name.
func adoptTypes(report []detectedGPU, configured []GresDevice) {
	slices.SortStableFunc(report, func(a, b detectedGPU) int {
		return cmp.Or(longestFirst(a.kind, b.kind), byFile(a, b))
	})
	unused := slices.Clone(configured)
	for i := range report {
		at := slices.IndexFunc(unused, func(d GresDevice) bool {
			return d.Type != "" && strings.Contains(report[i].kind, strings.ToLower(d.Type))
		})
		if at >= 0 {
			report[i].kind = unused[at].Type
			unused = slices.Delete(unused, at, at+1)
		}
	}
}

func longestFirst(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }

func byFile(a, b detectedGPU) int {
	return cmp.Or(cmp.Compare(minorOf(a.device), minorOf(b.device)),
		cmp.Compare(a.device.GPUInstance, b.device.GPUInstance))
}
