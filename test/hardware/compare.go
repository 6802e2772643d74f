package main

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// energyAsPower is the window's energy over its length. nvidia-smi shows no energy, so this is held against its power.
const energyAsPower = "energy_j_per_s"

// rule says how far the two sides may differ: by an amount, plus a share of nvidia-smi's value.
type rule struct {
	reading       string
	amount, share float64
}

// Link rates get the most room: nvidia-smi's PCIe figure is a 20 ms spot check, and GPM may count protocol overhead.
var rules = []rule{
	{"index", 0, 0}, {"minor", 0, 0},
	{"gpu_util_pct", 5, 0}, {"mem_util_pct", 5, 0}, {"mem_used_mib", 4, 0}, {"mem_total_mib", 1, 0},
	{"temp_c", 2, 0}, {"mem_temp_c", 2, 0},
	{"power_w", 2, 0.05}, {energyAsPower, 5, 0.2}, {"power_limit_w", 0.01, 0}, {"default_power_limit_w", 0.01, 0},
	{"sm_clock_mhz", 15, 0.02}, {"mem_clock_mhz", 1, 0}, {"clock_event_mask", 0, 0},
	{"encoder_util_pct", 5, 0}, {"decoder_util_pct", 5, 0},
	{"pcie_tx_kbps", 50 << 10, 0.3}, {"pcie_rx_kbps", 50 << 10, 0.3}, {"nvlink_tx_mbps", 20, 0.3},
	{"nvlink_rx_mbps", 20, 0.3},
	{"sm_active_pct", 5, 0}, {"sm_occupancy_pct", 3, 0}, {"tensor_active_pct", 5, 0}, {"dram_active_pct", 5, 0},
	{"fp64_active_pct", 2, 0}, {"fp32_active_pct", 2, 0}, {"fp16_active_pct", 2, 0},
	{"ecc_corrected", 0, 0}, {"ecc_uncorrected", 0, 0}, {"rows_remapped", 0, 0}, {"pcie_replays", 0, 0},
	{"xid_errors", 0, 0},
	{"processes", 0, 0}, {"process_mem_mib", 8, 0},
}

func compareAll(devices []gpu.Device, ours, theirs observations) (checks []Check) {
	checks = append(checks, compareLists(devices, theirs))
	for _, device := range devices {
		id, isSlice := keyOf(device), device.Sharing == record.SharedMIG
		var unchecked []string
		for _, reading := range textReadings {
			if want, ok := theirs.texts[key{id, reading}]; ok {
				got := ours.texts[key{id, reading}]
				same := got == want || reading == "pci_bus_id" &&
					strings.EqualFold(strings.TrimLeft(got, "0"), strings.TrimLeft(want, "0"))
				checks = append(checks,
					checkf(passIf(same), nameOf(device)+" "+reading, "gpuwrap %q, nvidia-smi %q", got, want))
			}
		}
		for _, rule := range rules {
			got, want := ours.numbers[key{id, rule.reading}], theirs.numbers[key{id, rule.reading}]
			if rule.reading == energyAsPower {
				want = theirs.numbers[key{id, "power_w"}]
			}
			if device.MIGEnabled && strings.HasPrefix(rule.reading, "process") {
				want = nil // the card's own list needs privileges, and nvidia-smi may gather the slices' instead
			}
			if len(want) > 0 {
				checks = append(checks, rule.judge(nameOf(device)+" "+rule.reading, got, want))
			} else if len(got) > 0 && (!isSlice || belongsToSlice(rule.reading)) {
				unchecked = append(unchecked, rule.reading)
			}
		}
		if len(unchecked) > 0 {
			checks = append(checks, checkf(skip, nameOf(device), "nvidia-smi gave nothing to compare with %s",
				strings.Join(unchecked, ", ")))
		}
	}
	return checks
}

// belongsToSlice is false for what a slice repeats from its card, which is compared there.
func belongsToSlice(reading string) bool {
	for _, own := range []string{"_mib", "_active_pct", "_occupancy_pct", "processes", "_kbps", "_mbps"} {
		if strings.HasSuffix(reading, own) {
			return true
		}
	}
	return false
}

func compareLists(devices []gpu.Device, theirs observations) Check {
	listed := map[string]bool{}
	for k := range theirs.texts {
		listed[k.gpu] = true
	}
	var onlyOurs []string
	for _, device := range devices {
		if !listed[device.UUID] {
			onlyOurs = append(onlyOurs, device.UUID)
		}
		delete(listed, device.UUID)
	}
	if len(onlyOurs)+len(listed) == 0 {
		return checkf(pass, "UUIDs", "both list the same %d", len(devices))
	}
	return checkf(fail, "UUIDs", "only gpuwrap lists %v; only nvidia-smi lists %v", onlyOurs,
		slices.Sorted(maps.Keys(listed)))
}

// judge allows for readings that move, since the two sides never look at the same instant:
// they agree if the middle halves of their values overlap, or nearly do.
func (r rule) judge(name string, ours, theirs []float64) Check {
	want := quantile(theirs, 0.5)
	if len(ours) == 0 {
		if r.reading == "mem_temp_c" && want == 0 {
			return checkf(skip, name, "the card has no such sensor")
		}
		return checkf(fail, name, "gpuwrap has no value, nvidia-smi %s", spell(want))
	}
	got := quantile(ours, 0.5)
	ourLow, ourHigh := spread(ours)
	theirLow, theirHigh := spread(theirs)
	gap := max(ourLow-theirHigh, theirLow-ourHigh)
	allowed := r.amount + r.share*math.Abs(want)
	agree := gap <= allowed
	if r.reading == "clock_event_mask" { // bits have no order
		agree = slices.ContainsFunc(ours, func(mask float64) bool { return slices.Contains(theirs, mask) })
	}
	remark := ""
	if agree && allowed > 0 && math.Abs(want) <= allowed {
		remark = " (too near 0 to prove the scale)"
	}
	return checkf(passIf(agree), name, "gpuwrap %s, nvidia-smi %s%s", spell(got), spell(want), remark).with(
		map[string]float64{
			"gpuwrap": got, "nvidia_smi": want, "allowed": allowed, "gpuwrap_samples": float64(len(ours)),
			"nvidia_smi_samples": float64(len(theirs))})
}

// spread is the middle half of the values, or all of them if they are few.
func spread(values []float64) (low, high float64) {
	if len(values) < 8 {
		return slices.Min(values), slices.Max(values)
	}
	return quantile(values, 0.25), quantile(values, 0.75)
}

// quantile is one of the values, which must not be empty.
func quantile(values []float64, share float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Round(share*float64(len(values)-1)))]
}

func spell(value float64) string { return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) }
