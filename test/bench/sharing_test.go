//go:build bench

package bench

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const nodeRanks, nodeCards = 8, 8

var samplerKills = flag.Int("sampler-kills", 200, "how many times BenchmarkTakeover kills the sampling rank")

// BenchmarkNodeCalls counts for 8 ranks that all see 8 cards, and for one rank beside them.
func BenchmarkNodeCalls(b *testing.B) {
	labs := []*harness.Lab{labWithLatencies(b, nodeCards, "h100"), labWithLatencies(b, nodeCards, "h100")}
	ranks := [][]*harness.Rank{nil, {labs[1].StartRank(0, "--", "sleep", "1h")}}
	for number := range nodeRanks {
		ranks[0] = append(ranks[0], labs[0].StartRank(number, "--", "sleep", "1h"))
	}
	calls := func(side int) (count float64) {
		for _, rank := range ranks[side] {
			count += float64(strings.Count(rank.Calls(), "\n"))
		}
		return count
	}
	time.Sleep(*settling)
	before := []float64{calls(0), calls(1)}
	time.Sleep(*window)
	after, to := []float64{calls(0), calls(1)}, time.Now()
	reportPair(b, "calls", after[0]-before[0], after[1]-before[1])
	reportPair(b, "calls-from-start", after[0], after[1])
	rows := fmt.Sprintf("count(*) FROM samples WHERE epoch_us(collected_at) <= %d", to.UnixMicro())
	reportPair(b, "rows", labs[0].Number(rows), labs[1].Number(rows))
}

// BenchmarkNodeCPU runs those 8 ranks beside a plain loop for each.
func BenchmarkNodeCPU(b *testing.B) {
	ours := labWithLatencies(b, nodeCards, "h100").With("GPUWRAP_RUN=node",
		fmt.Sprint("GPUWRAP_WORLD_SIZE=", nodeRanks))
	plain, plainLoop := labWithLatencies(b, nodeCards, "h100"), compileGo(b, "./test/bench/plainloop")
	var wrappers, loops, pids []int
	for number := range nodeRanks {
		loops = append(loops, startIntoFile(b, plain, fmt.Sprint("rows-", number), plainLoop).PID)
	}
	time.Sleep(450 * time.Millisecond) // so that none finds the processor woken by a loop
	for number := range nodeRanks {
		wrappers = append(wrappers,
			ours.With(fmt.Sprint("GPUWRAP_RANK=", number)).Start("gpuwrap", "--", "sleep", "1h").PID)
	}
	time.Sleep(*settling)
	for _, wrapper := range wrappers {
		pids = append(pids, ownProcesses(wrapper)...)
	}
	ourStart, plainStart := cpuTimeOf(b, pids), cpuTimeOf(b, loops)
	time.Sleep(*window)
	perSecond := func(used time.Duration) float64 { return float64(used.Microseconds()) / window.Seconds() }
	reportPair(b, "cpu-µs/s", perSecond(cpuTimeOf(b, pids)-ourStart), perSecond(cpuTimeOf(b, loops)-plainStart))
}

// BenchmarkTakeover kills the sampling rank at random moments.
func BenchmarkTakeover(b *testing.B) {
	const interval = 200 * time.Millisecond
	lab := labWithLatencies(b, 2, "h100").StartingNow()
	lab.KillSamplers(*samplerKills, interval)
	got := lab.Continuity()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(got.Handovers/2, "handovers")
	b.ReportMetric(got.LongestS/interval.Seconds(), "longest-gap-ticks")
	b.ReportMetric(got.TwiceS, "s-counted-twice")
	b.ReportMetric(got.MissingS, "s-unmeasured")
	if got.TwiceS > 0 {
		b.Errorf("%+v", got)
	}
}
