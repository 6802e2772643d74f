package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const (
	// With more GPUs than this, text shows their spread and the extremes.
	maxGPUs          = 32
	minBusy, maxBusy = 8, 3
	sparkTitle       = "OVER TIME"
)

// numberOf is the GPU's index or, where a device cgroup gave several the same one, its device number.
func numberOf(gpu report.GPU, all []report.GPU) string {
	renumbered := func(a, b report.GPU) bool {
		return a.Node == b.Node && a.Index == b.Index && orEmpty(a.PCIBusID) != orEmpty(b.PCIBusID)
	}
	onNode := slices.DeleteFunc(slices.Clone(all), func(other report.GPU) bool { return other.Node != gpu.Node })
	for _, other := range onNode {
		if gpu.Minor != nil && slices.ContainsFunc(onNode, func(third report.GPU) bool {
			return renumbered(other, third)
		}) {
			return strconv.Itoa(*gpu.Minor)
		}
	}
	return strconv.Itoa(gpu.Index)
}

// shortUUID is enough to find the GPU in nvidia-smi -L.
func (p *page) shortUUID(uuid string) string {
	const length = len("GPU-12345678")
	if !p.All && len(uuid) > length && uuid[length] == '-' && !strings.Contains(uuid, "/") {
		return uuid[:length]
	}
	return uuid
}

func (p *page) gpus(run *report.Run) {
	if len(run.GPUs) == 0 {
		return
	}
	p.blank()
	if len(run.GPUs) <= maxGPUs || p.All {
		p.gpuGrid(run.GPUs, run.GPUs)
		return
	}
	p.spread(run.GPUs)
	ranked := slices.Clone(run.GPUs)
	slices.SortStableFunc(ranked, func(a, b report.GPU) int { return cmp.Compare(busyness(a), busyness(b)) })
	p.heading(fmt.Sprintf("The %d least busy and the %d busiest", minBusy, maxBusy))
	p.gpuGrid(slices.Concat(ranked[:minBusy], ranked[len(ranked)-maxBusy:]), run.GPUs)
	p.more(len(ranked)-minBusy-maxBusy, "GPU")
}

// busyness puts a GPU with no readings first.
func busyness(gpu report.GPU) float64 {
	if gpu.UtilStuck {
		return -1
	}
	return *cmp.Or(gpu.GPUUtilPct, gpu.SMActivePct, new(-1.0))
}

func (p *page) gpuGrid(shown, all []report.GPU) {
	g := &grid{
		columns: []column{
			{title: "NODE", flexible: true}, {title: "GPU", right: true}, {title: "UUID", flexible: true, dropOrder: 1},
			{title: "RANK", right: true, flexible: true},
			{title: "UTIL", right: true}, {title: "SM", right: true, hideEmpty: true, dropOrder: 2},
			{title: "MEM PEAK", right: true}, {title: "POWER", right: true}, {title: "ENERGY", right: true},
			{title: sparkTitle, spark: true},
		},
	}
	g.columns[len(g.columns)-1].hideEmpty = !slices.ContainsFunc(all, func(gpu report.GPU) bool {
		return gpu.Timeline != nil
	})
	byNode := map[string][]report.GPU{}
	for _, gpu := range all {
		byNode[gpu.Node] = append(byNode[gpu.Node], gpu)
	}
	energy := energyIn(shown, func(gpu report.GPU) *float64 { return gpu.EnergyJ })
	for _, gpu := range shown {
		power := known(gpu.PowerW, text.Watts)
		if gpu.PowerW == nil && gpu.ParentUUID != nil {
			power = cell{"shared", dim}
		}
		g.add(say(gpu.Node), say(numberOf(gpu, byNode[gpu.Node])), cell{p.shortUUID(gpu.UUID), dim},
			say(text.Ranges(gpu.Ranks)), utilizationUnless(gpu.UtilStuck, gpu.GPUUtilPct),
			known(gpu.SMActivePct, text.Percent), known(gpu.MemUsedPeakMiB, text.Memory), power,
			energyCovering(gpu.EnergyJ, report.PartialEnergyPct(gpu), energy), cell{})
		g.sparks = append(g.sparks, gpu.Timeline)
	}
	p.grid(g)
}

// spread shows all GPUs at once: their mean over time, and how many fall in each band of utilization.
func (p *page) spread(gpus []report.GPU) {
	var buckets [][]*float64
	var bands [5]int
	unknown := 0
	for _, gpu := range gpus {
		for i, value := range gpu.Timeline {
			if i == len(buckets) {
				buckets = append(buckets, nil)
			}
			buckets[i] = append(buckets[i], value)
		}
		if busy := busyness(gpu); busy < 0 {
			unknown++
		} else {
			bands[min(int(busy/20), len(bands)-1)]++
		}
	}
	means := make([]*float64, len(buckets))
	for i, values := range buckets {
		means[i] = meanOf(values)
	}
	if len(means) > 0 {
		p.line(cell{fmt.Sprintf("%-*s", labelWidth-len(gutter), "Over time"), dim},
			cell{sparkline(means, p.Width-labelWidth), cyan})
	}
	bar := func(label string, n int) {
		length := (n*(p.Width-labelWidth-16) + len(gpus) - 1) / len(gpus)
		p.line(cell{fmt.Sprintf("%-*s", labelWidth-len(gutter), label), dim},
			say(fmt.Sprintf("%7s GPUs", count(n).text)), cell{strings.Repeat("■", length), cyan})
	}
	for band, n := range slices.Backward(bands[:]) {
		bar(fmt.Sprintf("%d-%d%%", band*20, band*20+20), n)
	}
	if unknown > 0 {
		bar("unknown", unknown)
	}
}
