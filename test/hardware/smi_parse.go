package main

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// key is one reading of one GPU, which is named by its UUID.
type key struct{ gpu, reading string }

// observations is what one side saw during a window.
type observations struct {
	numbers map[key][]float64
	texts   map[key]string
}

func newObservations() observations { return observations{map[key][]float64{}, map[key]string{}} }

func (o observations) add(gpu, reading string, value float64) {
	o.numbers[key{gpu, reading}] = append(o.numbers[key{gpu, reading}], value)
}

// addText ignores the many ways in which nvidia-smi says that it has no value.
func (o observations) addText(gpu, reading, cell string) {
	if value, ok := number(cell); ok {
		o.add(gpu, reading, value)
	}
}

func number(cell string) (float64, bool) {
	word, _, _ := strings.Cut(strings.TrimSpace(cell), " ")
	if digits, isHex := strings.CutPrefix(word, "0x"); isHex {
		value, err := strconv.ParseUint(digits, 16, 64)
		return float64(value), err == nil
	}
	value, err := strconv.ParseFloat(word, 64)
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

// queryField is a field of nvidia-smi --query-gpu under its names, newest first. Fields of one reading are added.
type queryField struct{ reading, names string }

// The name is last, since it could hold a comma.
var queryFields = []queryField{
	{"index", "index"}, {"pci_bus_id", "pci.bus_id"}, {"driver_version", "driver_version"},
	{"gpu_util_pct", "utilization.gpu"}, {"mem_util_pct", "utilization.memory"},
	{"mem_used_mib", "memory.used"}, {"mem_total_mib", "memory.total"},
	{"temp_c", "temperature.gpu"}, {"mem_temp_c", "temperature.memory"},
	{"power_w", "power.draw"}, {"power_limit_w", "enforced.power.limit power.limit"},
	{"default_power_limit_w", "power.default_limit"},
	{"sm_clock_mhz", "clocks.current.sm"}, {"mem_clock_mhz", "clocks.current.memory"},
	{"clock_event_mask", "clocks_event_reasons.active clocks_throttle_reasons.active"},
	{"encoder_util_pct", "utilization.encoder"}, {"decoder_util_pct", "utilization.decoder"},
	{"ecc_corrected", "ecc.errors.corrected.volatile.total"},
	{"ecc_uncorrected", "ecc.errors.uncorrected.volatile.total"},
	{"rows_remapped", "remapped_rows.correctable"}, {"rows_remapped", "remapped_rows.uncorrectable"},
	{"name", "name"},
}

var textReadings = []string{"name", "pci_bus_id", "driver_version"}

// parseQuery reads rows of a UUID and then the given fields.
func (o observations) parseQuery(output string, fields []queryField) {
	for line := range strings.Lines(output) {
		cells := strings.SplitN(line, ",", len(fields)+1)
		if len(cells) != len(fields)+1 || !strings.HasPrefix(cells[0], "GPU-") {
			continue
		}
		sums := map[string]float64{}
		for i, field := range fields {
			if cell := strings.TrimSpace(cells[i+1]); slices.Contains(textReadings, field.reading) {
				if !strings.HasPrefix(cell, "[") && cell != "N/A" {
					o.texts[key{cells[0], field.reading}] = cell
				}
			} else if value, ok := number(cell); ok {
				sums[field.reading] += value
			}
		}
		for reading, sum := range sums {
			o.add(cells[0], reading, sum)
		}
	}
}

// sliceKey names a MIG slice as nvidia-smi -q can: without its UUID.
func sliceKey(card string, gpuInstance, computeInstance int) string {
	return fmt.Sprintf("%s/%d/%d", card, gpuInstance, computeInstance)
}

// parseFull takes from nvidia-smi -q what --query-gpu lacks.
func (o observations) parseFull(output string) {
	readings := map[string]string{
		"Minor Number": "minor", "Replays Since Reset": "pcie_replays", "Tx Throughput": "pcie_tx_kbps",
		"Rx Throughput": "pcie_rx_kbps",
	}
	sliceReadings := map[string]string{"Total": "mem_total_mib", "Used": "mem_used_mib"}
	for _, block := range regexp.MustCompile(`(?m)^GPU [0-9A-Fa-f]+:`).Split(output, -1) {
		card := regexp.MustCompile(`GPU UUID\s*: (GPU-\S+)`).FindStringSubmatch(block)
		if card == nil {
			continue
		}
		var heading string
		var inSlice bool
		var gpuInstance, computeInstance int
		for line := range strings.Lines(block) {
			name, value, hasValue := strings.Cut(line, " : ")
			name, value = strings.TrimSpace(name), strings.TrimSpace(value)
			if !strings.HasPrefix(line, "     ") { // one of the card's own entries
				inSlice = name == "MIG Device"
			}
			switch {
			case !hasValue:
				heading = name
			case !inSlice && readings[name] != "":
				o.addText(card[1], readings[name], value)
			case inSlice && name == "GPU Instance ID":
				gpuInstance, _ = strconv.Atoi(value)
			case inSlice && name == "Compute Instance ID":
				computeInstance, _ = strconv.Atoi(value)
			case inSlice && strings.HasSuffix(heading, "FB Memory Usage") && sliceReadings[name] != "":
				o.addText(sliceKey(card[1], gpuInstance, computeInstance), sliceReadings[name], value)
			}
		}
	}
}

var listedUUID = regexp.MustCompile(`\(UUID: ([^)\s]+)\)`)

// parseList reads the cards and slices in nvidia-smi -L.
func (o observations) parseList(output string) {
	for _, match := range listedUUID.FindAllStringSubmatch(output, -1) {
		o.texts[key{match[1], "uuid"}] = match[1]
	}
}

// parseNVLink adds up each card's links in nvidia-smi nvlink -gt d, in MiB.
func parseNVLink(output string) map[key]float64 {
	totals, card := map[key]float64{}, ""
	counter := regexp.MustCompile(`Link \d+: Data ([TR])x: (\d+) KiB`)
	for line := range strings.Lines(output) {
		if match := listedUUID.FindStringSubmatch(line); match != nil {
			card = match[1]
		} else if match := counter.FindStringSubmatch(line); match != nil {
			kib, _ := number(match[2])
			totals[key{card, "nvlink_" + strings.ToLower(match[1]) + "x_mbps"}] += kib / 1024
		}
	}
	return totals
}

// parseProcesses reads rows of a UUID, a PID and MiB.
func (o observations) parseProcesses(output string, cards []string) {
	for _, card := range cards {
		var count, memory float64
		sized := true
		for line := range strings.Lines(output) {
			if cells := strings.Split(line, ","); len(cells) == 3 && cells[0] == card {
				mib, ok := number(cells[2])
				count, memory, sized = count+1, memory+mib, sized && ok
			}
		}
		o.add(card, "processes", count)
		if sized {
			o.add(card, "process_mem_mib", memory)
		}
	}
}

// parseMonitor reads GPM's columns in nvidia-smi dmon, whose rows go by index.
func (o observations) parseMonitor(output string, cardAt map[string]string) {
	var header []string
	for line := range strings.Lines(output) {
		cells := strings.Fields(strings.TrimPrefix(line, "#"))
		if len(cells) > 0 && cells[0] == "gpu" {
			header = cells
		} else if len(cells) > 0 && len(cells) == len(header) && cardAt[cells[0]] != "" {
			for _, column := range gpmColumns {
				if at := slices.Index(header, column.heading); at >= 0 {
					o.addText(cardAt[cells[0]], column.reading, cells[at])
				}
			}
		}
	}
}
