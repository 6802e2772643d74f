package gpumetrics

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const nameWidth = 22

// Banner is the line above the table. It has only the parts that are set.
func (s *Snapshot) Banner() string {
	e, rank := s.Environment, ""
	if e.hasRank {
		rank = strconv.Itoa(e.TaskRank)
	}
	banner := "Environment : " + string(e.Orchestrator)
	for _, part := range [][2]string{{"Node", e.Node}, {"Job", e.JobID}, {"Rank", rank}, {"Pod", e.PodName},
		{"Namespace", e.Namespace}, {"Partition", e.Partition}, {"Driver", s.DriverVersion}} {
		if part[1] != "" {
			banner += "  |  " + part[0] + ": " + text.Printable(part[1])
		}
	}
	return banner
}

// WriteTable keeps gpu-metrics' columns, and widens one where a value would push the rest out of line.
func (s *Snapshot) WriteTable(out io.Writer) error {
	rows := [][]string{
		{"GPU", "Name", "Util%", "Mem%", "MemUsed", "MemTotal", "Temp", "Power", "PCIeTx", "PCIeRx", "NVLTx", "NVLRx"},
	}
	rule := []string{"---"}
	widths := []int{4, nameWidth, 5, 5, 9, 9, 5, 5, 9, 9, 9, 9}
	for _, device := range s.Devices {
		row := device.tableRow()
		for i, cell := range row {
			widths[i] = max(widths[i], text.Width(cell))
		}
		rows = append(rows, row)
	}
	for _, width := range widths[1:] {
		rule = append(rule, strings.Repeat("-", width))
	}
	lines := []string{s.Banner(), ""}
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-text.Width(cell)); i < 2 {
				row[i] = cell + padding
			} else {
				row[i] = padding + cell
			}
		}
		lines = append(lines, strings.Join(row, "  "))
	}
	if slices.ContainsFunc(s.Devices, func(d Device) bool { return d.IsMIGInstance }) {
		lines = append(lines, "", "A slice's temperature and power are its whole card's: do not add them up.")
	}
	_, err := io.WriteString(out, strings.Join(lines, "\n")+"\n")
	return err
}

func (d Device) tableRow() []string {
	with := func(value *int64, unit string) string {
		if value == nil {
			return "-"
		}
		return fmt.Sprint(*value, unit)
	}
	label, name := strconv.Itoa(d.Index), d.Name
	if d.IsMIGInstance {
		label = fmt.Sprintf("gpu%d/inst%d", d.ParentIndex, d.Index)
	}
	if d.MigProfile != "" { // the end of a slice's name is the part that matters, and would be cut
		name = "MIG " + d.MigProfile
	} else if name == "" {
		name = "-"
	}
	return []string{
		label, text.Truncate(text.Printable(name), nameWidth), with(d.GPUUtilization, "%"),
		with(d.MemoryUtilization, "%"),
		with(d.MemoryUsedMiB, "MiB"), with(d.MemoryTotalMiB, "MiB"), with(d.TemperatureCelsius,
			"°C"), with(d.PowerDrawWatts, "W"),
		with(d.PCIeTxKBps, "KB/s"), with(d.PCIeRxKBps, "KB/s"), with(d.NVLinkTxMBps,
			"MB/s"), with(d.NVLinkRxMBps, "MB/s"),
	}
}
