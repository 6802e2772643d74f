package envdetect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// resolved is the meaning of a list of visible devices.
type resolved struct {
	devices []gpu.Device
	byIndex bool
	problem string // why the list, or its tail, was ignored
}

// resolveCUDA applies CUDA_VISIBLE_DEVICES as CUDA does: the list ends at its first invalid entry,
// indexes and UUIDs do not mix, and a repeated entry hides everything.
func resolveCUDA(value string, cards []gpu.Device) resolved {
	var r resolved
	value = strings.TrimSpace(value)
	if value == "" || value == "NoDevFiles" || value == "-1" {
		return r
	}
	for i, entry := range strings.Split(value, ",") {
		entry = strings.TrimSpace(entry)
		if i == 0 {
			r.byIndex = !isUUID(entry)
		}
		device, problem := gpu.Device{}, "mixes indexes and UUIDs"
		switch {
		case entry == "" || entry == "-1":
			return r
		case isUUID(entry) && !r.byIndex:
			device, problem = byUUID(entry, cards)
		case !isUUID(entry) && r.byIndex:
			device, problem = byLeadingIndex(entry, cards)
		}
		if problem != "" {
			r.problem = fmt.Sprintf("%q %s, which ends the list", entry, problem)
			return r
		}
		if containsDevice(r.devices, device) {
			return resolved{problem: fmt.Sprintf("%q is repeated, which hides every GPU", entry)}
		}
		if _, err := strconv.Atoi(entry); r.byIndex && err != nil {
			r.problem = fmt.Sprintf("%q means GPU %d alone", entry, leadingNumber(entry))
		}
		r.devices = append(r.devices, device)
	}
	return r
}

// resolveROCm applies ROCR_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES: indexes and UUIDs mix, and a repeat ends the list.
func resolveROCm(value string, cards []gpu.Device) resolved {
	var r resolved
	for entry := range strings.SplitSeq(value, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" || entry == "-1" {
			break
		}
		device, problem := byLeadingIndex(entry, cards)
		if strings.HasPrefix(strings.ToUpper(entry), "GPU-") {
			device, problem = byUUID(entry, cards)
		}
		if problem == "" && containsDevice(r.devices, device) {
			problem = "is repeated"
		}
		if problem != "" {
			r.problem = fmt.Sprintf("%q %s, which ends the list", entry, problem)
			break
		}
		r.devices = append(r.devices, device)
	}
	return r
}

func isUUID(entry string) bool {
	return strings.HasPrefix(entry, "GPU-") || strings.HasPrefix(entry, "MIG-")
}

func sameDevice(a, b gpu.Device) bool { return a.Index == b.Index && a.UUID == b.UUID }

func containsDevice(devices []gpu.Device, device gpu.Device) bool {
	return slices.ContainsFunc(devices, func(d gpu.Device) bool { return sameDevice(d, device) })
}

// leadingNumber is -1 if the entry does not start with one.
func leadingNumber(entry string) int {
	entry = strings.TrimPrefix(entry, "+")
	number, err := strconv.Atoi(entry[:len(entry)-len(strings.TrimLeft(entry, "0123456789"))])
	if err != nil {
		return -1
	}
	return number
}

func byLeadingIndex(entry string, cards []gpu.Device) (device gpu.Device, problem string) {
	switch index := leadingNumber(entry); {
	case index < 0:
		return device, "is neither an index nor a UUID"
	case index >= len(cards):
		return device, fmt.Sprintf("is beyond the %d that the driver lists", len(cards))
	default:
		return cards[index], ""
	}
}

// byUUID takes any unique prefix, and a slice's older name, MIG-GPU-<uuid>/<gi>/<ci>.
func byUUID(entry string, cards []gpu.Device) (device gpu.Device, problem string) {
	hasPrefix := func(uuid, prefix string) bool {
		return strings.HasPrefix(strings.ToLower(uuid), strings.ToLower(prefix))
	}
	parent, instances, oldForm := strings.Cut(strings.TrimPrefix(entry, "MIG-"), "/")
	var matches []gpu.Device
	for _, card := range cards {
		if hasPrefix(card.UUID, entry) {
			matches = append(matches, card)
		}
		for _, slice := range card.Slices {
			if oldForm && hasPrefix(card.UUID, parent) &&
				instances == fmt.Sprintf("%d/%d", slice.GPUInstance, slice.ComputeInstance) ||
				!oldForm && hasPrefix(slice.UUID, entry) {
				matches = append(matches, slice)
			}
		}
	}
	switch len(matches) {
	case 0:
		return device, "matches no GPU that the driver lists"
	case 1:
		return matches[0], ""
	default:
		return device, "matches several GPUs"
	}
}
