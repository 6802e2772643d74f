package html

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// hostChart is a chart of the first of some signals that is known. Its line is over ranks, and not over GPUs.
type hostChart struct {
	key, title, unit string
	scale            float64
	signals          []series.HostSignal
	// trouble is charted only if there was some.
	trouble bool
}

// Those with a metric's key replace its line, which is all that an import or an older recording has.
var hostCharts = []hostChart{
	{record.Metrics[record.JobCPU].Name, "CPU per rank", "cores", 1, []series.HostSignal{series.HostCPU}, false},
	{"cpu_wait", "Waiting for a core", "threads", 1, []series.HostSignal{series.HostCPUWait}, true},
	{"cpu_throttled", "CPU throttled", "%", 100, []series.HostSignal{series.HostThrottled}, true},
	{"host_mem", "Host memory", "GiB", 1.0 / 1024, []series.HostSignal{series.HostCgroupMem, series.HostRSS}, false},
	{"io_wait", "Waiting for storage", "threads", 1, []series.HostSignal{series.HostIOWait}, true},
	{record.Metrics[record.JobRead].Name, "Reads per rank", "MiB/s", 1, []series.HostSignal{series.HostRead}, false},
	{"host_write", "Writes per rank", "MiB/s", 1, []series.HostSignal{series.HostWrite}, false},
	{"fabric", "Fabric traffic per node", "MiB/s", 1, []series.HostSignal{series.HostFabric}, false},
	{"link_errors", "Fabric link errors", "errors", 1, []series.HostSignal{series.HostLinkErrors}, true},
}

func (c *chart) addHost(bands [series.HostSignalCount]query.Band) {
	for _, h := range hostCharts {
		at := slices.IndexFunc(h.signals, func(signal series.HostSignal) bool { return bands[signal].Mean != nil })
		if at < 0 {
			continue
		}
		band := bands[h.signals[at]]
		if !h.trouble || slices.ContainsFunc(band.High, func(high float32) bool { return high > 0 }) {
			c.Lines[h.key] = lineOf(band, h.scale)
		}
	}
}

// allStyles has the GPUs' charts, and then the host's.
func allStyles() []chartStyle {
	styles := slices.DeleteFunc(slices.Clone(chartStyles), func(style chartStyle) bool {
		return slices.ContainsFunc(hostCharts, func(h hostChart) bool { return h.key == style.Key })
	})
	for _, h := range hostCharts {
		styles = append(styles, chartStyle{Key: h.key, Title: h.title, Unit: h.unit, Host: true})
	}
	return styles
}
