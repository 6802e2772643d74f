package render

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// host sets the run's cores and memory against what it was given, as seff does.
func (p *page) host(run *report.Run) {
	use := run.HostUse
	if use.CPUEfficiencyPct != nil && use.CPUsAllocated != nil {
		cores := fmt.Sprintf("%g cores", *use.CPUsAllocated)
		if *use.CPUsAllocated == 1 {
			cores = "1 core"
		}
		p.entry("CPU", text.Percent(*use.CPUEfficiencyPct)+" efficiency on "+cores)
	}
	memory := when(use.MemPeakMiB, text.Memory, "%s peak")
	if use.MemPeakMiB != nil && use.MemLimitMiB != nil && *use.MemLimitMiB > 0 {
		memory += fmt.Sprintf(" of %s (%s)", text.Memory(*use.MemLimitMiB),
			text.Percent(100**use.MemPeakMiB / *use.MemLimitMiB))
	}
	if memory != "" && run.NodeCount > 1 {
		memory += " on the fullest node"
	}
	p.entry("Host memory", memory)
	cores := func(pct float64) string { return fmt.Sprintf("%.1f", pct/100) }
	p.entry("Host/rank", joined(when(run.CPUPct, cores, "%s cores"), when(run.RSSPeakMiB, text.Memory, "%s peak"),
		when(run.ReadMBps, text.Number, "%s MiB/s read"), when(run.WriteMBps, text.Number, "%s written")))
}
