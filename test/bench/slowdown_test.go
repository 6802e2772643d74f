//go:build bench

package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const (
	slowdownPairs = 16
	studentT95    = 2.365 // two-sided, for half that many means
)

// BenchmarkSlowdown pins a CPU-bound job and its wrapper to one core, and the same job alone to another, and swaps them each time.
// The rate of work is what a user sees. The share of the core that the job got leaves out caches, and the machine's changes of speed.
func BenchmarkSlowdown(b *testing.B) {
	lab, burn, cores := labWithLatencies(b, 8, "h100"), compileGo(b, "./test/bench/burn"), twoCores(b)
	var byWork, byShare []float64
	for pair := range slowdownPairs {
		wrapped := lab.Start("taskset", "-c", cores[pair%2], "gpuwrap", "--", burn)
		alone := lab.Start("taskset", "-c", cores[1-pair%2], burn)
		wrappedRate, wrappedShare := burnResult(b, wrapped)
		aloneRate, aloneShare := burnResult(b, alone)
		byWork, byShare = append(byWork, 100*(aloneRate/wrappedRate-1)), append(byShare, 100*(aloneShare/wrappedShare-1))
	}
	if recorded := len(lab.Files(".parquet")); recorded != slowdownPairs {
		b.Fatalf("%d of %d jobs were recorded", recorded, slowdownPairs)
	}
	b.ReportMetric(0, "ns/op")
	reportInterval(b, "%work", byWork)
	reportInterval(b, "%core", byShare)
}

func twoCores(b *testing.B) (cores []string) {
	b.Helper()
	var allowed unix.CPUSet
	harness.Must(b, unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		b.Skip("needs two cores")
	}
	for core := 0; len(cores) < 2; core++ {
		if allowed.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	return cores
}

func burnResult(b *testing.B, job *harness.Process) (roundsPerSecond, shareOfCore float64) {
	b.Helper()
	var rounds, wall, cpu float64
	_, err := fmt.Sscan(job.Wait().Stdout, &rounds, &wall, &cpu)
	harness.Must(b, err)
	return rounds / wall, cpu / wall
}

// reportInterval takes each pair with the next, whose cores are swapped, so that a difference between the cores cancels.
func reportInterval(b *testing.B, unit string, values []float64) {
	var means []float64
	for both := range slices.Chunk(values, 2) {
		means = append(means, (both[0]+both[1])/2)
	}
	var mean, squares float64
	n := float64(len(means))
	for _, value := range means {
		mean += value / n
	}
	for _, value := range means {
		squares += (value - mean) * (value - mean)
	}
	b.ReportMetric(mean, unit)
	b.ReportMetric(studentT95*math.Sqrt(squares/(n-1)/n), "±"+unit)
}
