//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/fakekube"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

// BenchmarkAgent records a pod on each of 8 cards at 1 s, with no scrapes.
func BenchmarkAgent(b *testing.B) {
	const cards = 8
	lab := labWithLatencies(b, cards, "h100")
	kubelet := fakekube.StartKubelet(b, lab.Path("kubelet.sock"))
	for card := range cards {
		kubelet.Admit("team", fmt.Sprint("pod", card), "nvidia.com/gpu", fmt.Sprint(card))
	}
	agent := lab.Start("gpuagent", "serve", "--address", "127.0.0.1:0", "--pod-resources-socket", kubelet.Socket,
		"--control-socket", lab.Path("control.sock"), "--slurm-jobs-dir", lab.Path("jobs"))
	time.Sleep(*settling)
	pids := ownProcesses(agent.PID)
	before := cpuTimeOf(b, pids)
	time.Sleep(*window)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*float64(cpuTimeOf(b, pids)-before)/float64(*window), "%-of-a-core")
	b.ReportMetric(anonymousMB(pids), "MB")
	harness.Near(b, "recorded GPUs", new(lab.Number("count(DISTINCT uuid) FROM samples")), cards, 0)
}
