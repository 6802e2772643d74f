package gpumetrics

import (
	"io"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const deviceColumns = "index,uuid,name,gpu_util_pct,mem_util_pct,mem_used_mib,mem_total_mib," +
	"temp_c,power_w,power_limit_w," +
	"pcie_tx_kbps,pcie_rx_kbps,nvlink_tx_mbps,nvlink_rx_mbps"

// Layout is a CSV header.
type Layout string

const (
	// HPCLayout is the one in gpu-metrics' HPC guide, with the time added.
	HPCLayout Layout = "orchestrator,node,job_id,task_rank," + deviceColumns + ",collected_at"
	// MIGLayout is the 22 columns of gpu-metrics' newer releases.
	MIGLayout Layout = "orchestrator,node,job_id,task_rank,driver_version," + deviceColumns +
		",is_mig_instance,parent_index,mig_profile"
)

// CSVWriter writes one snapshot after another, under one header.
type CSVWriter struct {
	Layout   Layout
	Terminal bool
	started  bool
}

// Write adds a row for each device, all in one write.
func (w *CSVWriter) Write(s *Snapshot, out io.Writer) error {
	var t table.Table
	for name := range strings.SplitSeq(string(w.Layout), ",") {
		t.Columns = append(t.Columns, table.Column{Name: name})
	}
	t.Rows = func(yield func([]table.Cell, error) bool) {
		for _, device := range s.Devices {
			cells, row := s.cells(device), make([]table.Cell, len(t.Columns))
			for i, column := range t.Columns {
				row[i] = cells[column.Name]
			}
			if !yield(row, nil) {
				return
			}
		}
	}
	var whole strings.Builder
	if err := t.WriteCSV(&whole, w.Terminal); err != nil {
		return err
	}
	lines := whole.String()
	if w.started {
		_, lines, _ = strings.Cut(lines, "\n")
	}
	w.started = true
	_, err := io.WriteString(out, lines)
	return err
}

func (s *Snapshot) cells(d Device) map[string]table.Cell {
	e := s.Environment
	cells := map[string]table.Cell{
		"orchestrator": string(e.Orchestrator), "node": e.Node, "job_id": e.JobID, "driver_version": s.DriverVersion,
		"index": int64(d.Index), "uuid": d.UUID, "name": d.Name, "is_mig_instance": d.IsMIGInstance,
		"collected_at": record.TimeOf(s.CollectedAt),
	}
	for name, value := range map[string]*int64{"gpu_util_pct": d.GPUUtilization, "mem_util_pct": d.MemoryUtilization,
		"mem_used_mib": d.MemoryUsedMiB, "mem_total_mib": d.MemoryTotalMiB, "temp_c": d.TemperatureCelsius,
		"power_w": d.PowerDrawWatts, "power_limit_w": d.PowerLimitWatts, "pcie_tx_kbps": d.PCIeTxKBps,
		"pcie_rx_kbps":   d.PCIeRxKBps,
		"nvlink_tx_mbps": d.NVLinkTxMBps, "nvlink_rx_mbps": d.NVLinkRxMBps} {
		if value != nil {
			cells[name] = *value
		}
	}
	if e.hasRank {
		cells["task_rank"] = int64(e.TaskRank)
	}
	if d.IsMIGInstance {
		cells["parent_index"], cells["mig_profile"] = int64(d.ParentIndex), d.MigProfile
	}
	return cells
}
