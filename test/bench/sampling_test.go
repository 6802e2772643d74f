//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// The window holds a whole number of each periodic task, and begins once the process lists have slowed to their lasting
// pace.
var (
	settling = flag.Duration("settle", 35*time.Second, "how long the samplers run before they are measured")
	window   = flag.Duration("window", 60*time.Second, "how long they are measured")
)

func startPlainLoop(b *testing.B, lab *harness.Lab, interval string) *harness.Process {
	b.Helper()
	return startIntoFile(b, lab, "rows.csv", compileGo(b, "./test/bench/plainloop"), "-interval", interval)
}

func startIntoFile(b *testing.B, lab *harness.Lab, name string, words ...string) *harness.Process {
	b.Helper()
	out, err := os.Create(lab.Path(name))
	harness.Must(b, err)
	defer func() { _ = out.Close() }()
	command := lab.Command(words...)
	command.Stdout = out
	return lab.StartCommand(command)
}

// BenchmarkSampling runs gpuwrap and the baseline side by side at 1 s.
// An A100 has no GPM, so it needs the slow PCIe call.
func BenchmarkSampling(b *testing.B) {
	for _, node := range []struct {
		cards int
		model string
	}{{8, "h100"}, {8, "a100"}, {1, "h100"}} {
		b.Run(fmt.Sprintf("%d-%s", node.cards, node.model), func(b *testing.B) {
			ours, plain := labWithLatencies(b, node.cards, node.model), labWithLatencies(b, node.cards, node.model)
			emptyLoop := compileGo(b, "./test/bench/emptyloop")
			loop := startPlainLoop(b, plain, "1s")
			time.Sleep(450 * time.Millisecond) // so that none finds the processor woken by another
			wrapper := ours.Start("gpuwrap", "--", "sleep", "1h")
			time.Sleep(300 * time.Millisecond)
			floor := startIntoFile(b, plain.With("GOMAXPROCS=1"), "ticks", emptyLoop)
			time.Sleep(*settling)
			pids := ownProcesses(wrapper.PID)
			read := func() []time.Duration {
				return []time.Duration{
					cpuTimeOf(b, pids), cpuTimeOf(b, []int{loop.PID}), timeInDriver(ours), timeInDriver(plain),
					cpuTimeOf(b, []int{floor.PID}),
				}
			}
			before, from, plainRows := read(), time.Now(), countLines(plain, "rows.csv")
			time.Sleep(*window)
			after, to := read(), time.Now()
			plainRows = countLines(plain, "rows.csv") - plainRows
			b.ReportMetric(anonymousMB(pids), "MB")
			rows := ours.Number(
				fmt.Sprintf("count(gpu_util_pct) FROM samples WHERE epoch_us(collected_at) BETWEEN %d AND %d",
					from.UnixMicro(), to.UnixMicro()))
			micros := func(i int) float64 { return float64((after[i] - before[i]).Microseconds()) }
			reportPair(b, "cpu-µs", micros(0)/rows, micros(1)/plainRows)
			b.ReportMetric(micros(4)/rows, "floor-cpu-µs")
			reportPair(b, "driver-µs", micros(2)/rows, micros(3)/plainRows)
		})
	}
}

// BenchmarkRate asks for 50 Hz on 8 cards.
func BenchmarkRate(b *testing.B) {
	const cards, hertz, seconds = 8, 50, 30
	ours, plain := labWithLatencies(b, cards, "a100"), labWithLatencies(b, cards, "a100")
	startPlainLoop(b, plain, "20ms")
	began := time.Now()
	ours.Run("gpuwrap", "--interval", "20ms", "--", "sleep", fmt.Sprint(seconds))
	plainHertz := countLines(plain, "rows.csv") / cards / time.Since(began).Seconds()
	held := ours.Number("count(gpu_util_pct) FILTER (duration_s > 0) / sum(duration_s) FROM samples WHERE seq < " +
		"(SELECT max(seq) FROM samples)")
	reportPair(b, "Hz", held, plainHertz)
	b.ReportMetric(100*max(0, 1-held/hertz), "%missed")
}

// BenchmarkStartToExit alternates the two commands, and takes the medians.
func BenchmarkStartToExit(b *testing.B) {
	const runs = 201
	lab := labWithLatencies(b, 8, "h100")
	quickDriver := lab.With("NVMLSIM_SCENARIO=" + lab.Write("quick.sim", "cards 8 h100"))
	for _, c := range []struct {
		name string
		lab  *harness.Lab
	}{{"14ms-driver", lab}, {"instant-driver", quickDriver}} {
		b.Run(c.name, func(b *testing.B) {
			commands := [][]string{{"gpuwrap", "--", "true"}, {compileGo(b, "./test/bench/bare"), "true"}}
			times := make([][]float64, len(commands))
			for i := range runs * len(commands) {
				side := i % len(commands)
				command, began := c.lab.Command(commands[side]...), time.Now()
				harness.Must(b, command.Run())
				times[side] = append(times[side], time.Since(began).Seconds()*1000)
			}
			slices.Sort(times[0])
			slices.Sort(times[1])
			reportPair(b, "ms", times[0][runs/2], times[1][runs/2])
		})
	}
	if sealed := len(lab.Files(".parquet")); sealed < runs {
		b.Fatalf("only %d runs were recorded", sealed)
	}
}

// BenchmarkFileCalls counts, with strace, the calls that name the store.
func BenchmarkFileCalls(b *testing.B) {
	lab := labWithLatencies(b, 8, "h100")
	lab.Run("gpuwrap", "--", "true") // the user's directory is there already
	lab = lab.With("GPUWRAP_RUN=counted")
	traced := lab.Start(harness.Tool(b, "", "strace"), "-f", "-y", "-s0", "-o", "calls", "gpuwrap", "--", "sleep", "65")
	if result := traced.Wait(); result.Status != syscall.WaitStatus(0) {
		b.Fatal(result)
	}
	counts, call := map[string]float64{}, regexp.MustCompile(`^\d+ +(\w+)\(`)
	for line := range strings.Lines(lab.Read("calls")) {
		if name := call.FindStringSubmatch(line); name != nil && strings.Contains(line, lab.Store) {
			counts[name[1]]++
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(lab.Number("count(DISTINCT seq) FROM samples WHERE run_name = 'counted'"), "ticks")
	for name, count := range counts {
		b.ReportMetric(count, name)
	}
}
