//go:build bench

package bench

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// labWithLatencies has cards whose calls take as long as a real driver's, and counts the time spent in them.
func labWithLatencies(b *testing.B, cards int, model string) *harness.Lab {
	b.Helper()
	latencies, err := os.ReadFile(filepath.Join(harness.Root(), "test/nvmlsim/scenarios/latencies.sim"))
	harness.Must(b, err)
	lab := harness.New(b, fmt.Sprintf("cards %d %s\n%s", cards, model, latencies))
	return lab.With("NVMLSIM_WAITED="+lab.Path("waited"), "GPUWRAP_QUIET=1")
}

func timeInDriver(lab *harness.Lab) time.Duration {
	return time.Duration(binary.NativeEndian.Uint64([]byte(lab.Read("waited"))))
}

// compileGo builds a package of the checkout as the commands are built.
func compileGo(b *testing.B, pkg string, flags ...string) string {
	b.Helper()
	path := filepath.Join(harness.Root(), "build", "bench", filepath.Base(pkg))
	command := exec.Command("go", append(append([]string{"build", "-ldflags", "-s -w", "-o", path}, flags...), pkg)...)
	command.Dir = harness.Root()
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	return path
}

// ownProcesses is a command's process and, of a wrapper, its witnesses and recorder: all but the job.
func ownProcesses(root int) []int {
	pids := []int{root}
	self, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", root))
	for _, process := range harness.Descendants(root) {
		if program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", process.PID)); program == self {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

func cpuTimeOf(b *testing.B, pids []int) (total time.Duration) {
	b.Helper()
	for _, pid := range pids {
		var used unix.Timespec
		harness.Must(b, unix.ClockGettime(int32(^pid<<3|2), &used)) // what clock_getcpuclockid gives
		total += time.Duration(used.Nano())
	}
	return total
}

func anonymousMB(pids []int) (total float64) {
	for _, pid := range pids {
		if process, err := procfs.NewProc(pid); err == nil {
			rollup, _ := process.ProcSMapsRollup()
			total += float64(rollup.Anonymous) / 1e6
		}
	}
	return total
}

func countLines(lab *harness.Lab, name string) float64 {
	return float64(strings.Count(lab.Read(name), "\n"))
}

// reportPair gives a figure, its baseline and their ratio.
func reportPair(b *testing.B, unit string, ours, baseline float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, unit)
	b.ReportMetric(baseline, "baseline-"+unit)
	b.ReportMetric(ours/baseline, "ratio-"+unit)
}
