package ingest

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// smiDialect is nvidia-smi --query-gpu=… --format=csv.
var smiDialect = dialect{format: "nvidia-smi CSV", vendor: "nvidia", wrote: func(has func(string) bool) bool {
	return slices.ContainsFunc([]string{"utilization.", "memory.", "power.", "temperature.", "clocks."}, has)
}}

func addSMINames(v vocabulary) {
	v.add(column{role: timeRole}, "timestamp")
	v.label(uuidLabel, "gpu_uuid")
	v.label(busLabel, "pci.bus_id gpu_bus_id bus_id")
	v.label(serialLabel, "serial gpu_serial")
	v.label(nameLabel, "gpu_name")
	v.label(driverLabel, "driver_version")
	v.measure(record.GPUUtil, "utilization.gpu")
	v.measure(record.MemUtil, "utilization.memory")
	v.measure(record.EncoderUtil, "utilization.encoder")
	v.measure(record.DecoderUtil, "utilization.decoder")
	v.measure(record.MemUsed, "memory.used")
	v.measure(record.MemTotal, "memory.total")
	v.measure(memFree, "memory.free")
	v.measure(memReserved, "memory.reserved")
	v.measure(record.Temp, "temperature.gpu")
	v.measure(record.MemTemp, "temperature.memory")
	v.measure(record.Power, "power.draw power.draw.average power.draw.instant")
	v.measure(record.PowerLimit, "enforced.power.limit power.limit")
	v.measure(record.SMClock, "clocks.current.sm clocks.sm clocks.current.graphics clocks.gr")
	v.measure(record.MemClock, "clocks.current.memory clocks.mem")
	v.measure(record.ClockEvents, "clocks_event_reasons.active clocks_throttle_reasons.active")
	v.measure(correctedCounter, "ecc.errors.corrected.volatile.total ecc.errors.corrected.aggregate.total")
	v.measure(uncorrectedCounter, "ecc.errors.uncorrected.volatile.total ecc.errors.uncorrected.aggregate.total")
	v.measure(remapCorrectedCounter, "remapped_rows.correctable")
	v.measure(remapUncorrectedCounter, "remapped_rows.uncorrectable")
}

// isOtherSMIField knows the fields that are not stored, so that a --query-gpu list works as --columns.
func isOtherSMIField(name string) bool {
	family, _, _ := strings.Cut(strings.ToLower(name), ".")
	return slices.Contains(strings.Fields(
		`pstate count fan pci pcie ecc clocks clocks_event_reasons clocks_throttle_reasons
		clocks_event_reasons_counters compute_mode compute_cap persistence_mode display_mode display_active accounting
		driver_model vbios_version inforom gom encoder mig gsp retired_pages remapped_rows reset_status fabric module
		c2c protected_memory jpg ofa bar1 ccpm pviol tviol`), family) ||
		slices.Contains(strings.Fields(`utilization.jpeg utilization.ofa temperature.gpu.tlimit power.management `+
			`power.default_limit power.min_limit power.max_limit`), name)
}

const logWithSMI = "Log with: " +
	"nvidia-smi --query-gpu=timestamp,index,utilization.gpu,memory.used,power.draw --format=csv -l 1"

var (
	command     = regexp.MustCompile(`(?i)\b(?:nvidia|rocm|amd)-smi(?:\.exe)?"?\s+(?:-+[a-z]|dmon|pmon|metric|monitor)`)
	queriedList = regexp.MustCompile(`--query-gpu[= ]["']?([\w.,]+)`)
)

// isCommand reports whether a line is the logging command, as cmd.exe, set -x or a terminal echoes it.
func isCommand(line []byte) bool {
	return (bytes.Contains(line, []byte("-smi")) || bytes.Contains(line, []byte("-SMI"))) && command.Match(line)
}

// commandHeader takes the names from an echoed command that prints no header of its own.
func (l *log) commandHeader(line []byte) *layout {
	list := queriedList.FindSubmatch(line)
	if list == nil || !bytes.Contains(line, []byte("noheader")) || bytes.IndexByte(line, '|') >= 0 ||
		bytes.Count(list[1], []byte(",")) >= maxColumns {
		return nil
	}
	return l.layoutOf(strings.Split(string(list[1]), ","), ',')
}
