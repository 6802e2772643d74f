//go:build bench

package bench

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// holisticReport asks Holistic Trace Analysis for what gpureport kernels gives.
const holisticReport = `
import sys
from hta.trace_analysis import TraceAnalysis
traces = TraceAnalysis(trace_dir=sys.argv[1])
print(traces.get_temporal_breakdown(visualize=False))
print(traces.get_comm_comp_overlap(visualize=False))
print(traces.get_gpu_kernel_breakdown(visualize=False))
`

type traceCost struct{ wallS, cpuS, peakMB float64 }

func (c *traceCost) run(b *testing.B, lab *harness.Lab, args ...string) {
	command, began := lab.Command(args...), time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	state := command.ProcessState
	c.wallS += time.Since(began).Seconds()
	c.cpuS += (state.UserTime() + state.SystemTime()).Seconds()
	c.peakMB = max(c.peakMB, float64(state.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
}

func importAndReport(b *testing.B, lab *harness.Lab, path string) (cost traceCost) {
	cost.run(b, lab, "gpureport", "import", path)
	cost.run(b, lab, "gpureport", "kernels")
	return cost
}

// BenchmarkKernelsBesideHTA takes a Python that has Holistic Trace Analysis from GPUWRAP_BENCH_HTA.
func BenchmarkKernelsBesideHTA(b *testing.B) {
	python := os.Getenv("GPUWRAP_BENCH_HTA")
	if python == "" {
		b.Skip("set GPUWRAP_BENCH_HTA to a Python that can import hta")
	}
	for _, name := range []string{"trace_filter", "ns_resolution_trace", "trace_diff/control"} {
		b.Run(name, func(b *testing.B) {
			dir := harness.PublicTrace(b, "HolisticTraceAnalysis/tests/data/"+name)
			lab := harness.New(b, "cards 1 h100\n")
			ours, theirs := importAndReport(b, lab, dir), traceCost{}
			theirs.run(b, lab, python, "-c", holisticReport, dir)
			reportPair(b, "s", ours.wallS, theirs.wallS)
			reportPair(b, "cpu-s", ours.cpuS, theirs.cpuS)
			reportPair(b, "MB", ours.peakMB, theirs.peakMB)
		})
	}
}

// BenchmarkKernelsOfTwoGigabytes has short events, three in four of them on the GPU, which is the costliest kind.
func BenchmarkKernelsOfTwoGigabytes(b *testing.B) {
	const steps = 2_800_000
	lab := harness.New(b, "cards 1 h100\n")
	file, err := os.Create(lab.Path("trace.json"))
	harness.Must(b, err)
	harness.Must(b, harness.Training{Steps: steps, ProductUS: 4000}.Write(file))
	info, err := file.Stat()
	harness.Must(b, err)
	harness.Must(b, file.Close())
	cost := importAndReport(b, lab, file.Name())
	exposed := lab.Number("sum(wall_s) FROM kernels WHERE class = 'communication'")
	harness.Near(b, "exposed communication", &exposed, steps*0.005, 0)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(info.Size())/1e9, "GB")
	b.ReportMetric(cost.cpuS, "cpu-s")
	b.ReportMetric(cost.peakMB, "MB")
}
