//go:build bench

package bench

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const (
	slowdownPairs = 14
	studentT95    = 2.160 // two-sided, for that many
	swapPeriod    = 47 * time.Millisecond
)

// BenchmarkSlowdown pins a CPU-bound job and its wrapper to one core, and the same job alone to another.
// The rate of work is what a user sees. The share of the core that the job got leaves out caches.
func BenchmarkSlowdown(b *testing.B) {
	burn := compileGo(b, "./test/bench/burn")
	b.Run("1-process", func(b *testing.B) { measureSlowdown(b, labWithLatencies(b, 8, "h100"), burn) })
	b.Run("64-processes", func(b *testing.B) {
		lab := labWithLatencies(b, 8, "h100")
		measureSlowdown(b, lab, inCrowd(b, lab, burn)...)
	})
}

func measureSlowdown(b *testing.B, lab *harness.Lab, job ...string) {
	cores := twoCores(b)
	var byWork, byShare []float64
	for range slowdownPairs {
		wrapped := lab.Start(append([]string{"taskset", "-c", strconv.Itoa(cores[0]), "gpuwrap", "--"}, job...)...)
		alone := lab.Start(append([]string{"taskset", "-c", strconv.Itoa(cores[1])}, job...)...)
		time.Sleep(2 * time.Second) // until their threads are all there
		swapCores(b, wrapped.PID, alone.PID, cores)
		wrappedRate, wrappedShare := burnResult(b, wrapped)
		aloneRate, aloneShare := burnResult(b, alone)
		byWork = append(byWork, 100*(aloneRate/wrappedRate-1))
		byShare = append(byShare, 100*(aloneShare/wrappedShare-1))
	}
	if recorded := len(lab.Files(".parquet")); recorded != slowdownPairs {
		b.Fatalf("%d of %d jobs were recorded", recorded, slowdownPairs)
	}
	b.ReportMetric(0, "ns/op")
	reportInterval(b, "%work", byWork)
	reportInterval(b, "%core", byShare)
}

// swapCores goes on until the jobs end, since a core's speed drifts by far more than the wrapper costs.
func swapCores(b *testing.B, wrapper, alone int, cores []int) {
	b.Helper()
	own, jobs := threadsOf(ownProcesses(wrapper)...), [2][]int{threadsOf(jobUnder(b, wrapper)), threadsOf(alone)}
	for swap := 1; harness.State(alone) != ""; swap++ {
		pin(own, cores[swap%2])
		first := swap / 2 % 2 // whichever moves first waits for the other to leave
		for _, side := range []int{first, 1 - first} {
			pin(jobs[side], cores[(swap+side)%2])
		}
		time.Sleep(swapPeriod)
	}
}

func twoCores(b *testing.B) (cores []int) {
	b.Helper()
	var allowed unix.CPUSet
	harness.Must(b, unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		b.Skip("needs two cores")
	}
	for core := 0; len(cores) < 2; core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}

func jobUnder(b *testing.B, wrapper int) int {
	b.Helper()
	own := ownProcesses(wrapper)
	for _, process := range harness.Descendants(wrapper) {
		if !slices.Contains(own, process.PID) {
			return process.PID
		}
	}
	b.Fatal("the wrapper has no job")
	return 0
}

func threadsOf(pids ...int) (threads []int) {
	for _, pid := range pids {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, entry := range entries {
			thread, _ := strconv.Atoi(entry.Name())
			threads = append(threads, thread)
		}
	}
	return threads
}

func pin(threads []int, core int) {
	var only unix.CPUSet
	only.Set(core)
	for _, thread := range threads {
		_ = unix.SchedSetaffinity(thread, &only) // it fails once the job has ended
	}
}

func burnResult(b *testing.B, job *harness.Process) (roundsPerSecond, shareOfCore float64) {
	b.Helper()
	var rounds, wall, cpu float64
	_, err := fmt.Sscan(job.Wait().Stdout, &rounds, &wall, &cpu)
	harness.Must(b, err)
	return rounds / wall, cpu / wall
}

func reportInterval(b *testing.B, unit string, values []float64) {
	var mean, squares float64
	n := float64(len(values))
	for _, value := range values {
		mean += value / n
	}
	for _, value := range values {
		squares += (value - mean) * (value - mean)
	}
	b.ReportMetric(mean, unit)
	b.ReportMetric(studentT95*math.Sqrt(squares/(n-1)/n), "±"+unit)
}
