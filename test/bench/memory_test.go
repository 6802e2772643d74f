//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// BenchmarkWeek records 8 cards at 1 s for a week of simulated time: gpuwrap is built with Go's faketime,
// whose clock jumps ahead whenever the program is idle. Each day ends with a seal, during which two journals exist.
func BenchmarkWeek(b *testing.B) {
	const days = 7
	lab := harness.New(b, "cards 8 h100\n"+
		"phase all 1 util=92 mem_util=54 mem=30000 power=340 temp=67 sm=85 tensor=57 pcie=420 nvlink=96000 noise=3")
	store, err := os.MkdirTemp("/dev/shm", "gpuwrap-bench-") // a week has 20,000 syncs
	harness.Must(b, err)
	defer func() { _ = os.RemoveAll(store) }()
	lab.Store = store
	wrapper := lab.With("GPUWRAP_DIR="+store, "NVMLSIM_SPEED=20000").Start(
		compileGo(b, "./cmd/gpuwrap", "-tags", "faketime", "-overlay", faketimeWithCgo(b)), "--", "sleep", "1h")
	lab.AwaitRecorder(wrapper.PID)
	pids := ownProcesses(wrapper.PID)
	var byDay [days][]float64
	var sealing float64
	for day := 0; day < days; day = len(lab.Files(".parquet")) {
		if harness.State(wrapper.PID) == "" {
			b.Fatal(wrapper.Wait())
		}
		if used := anonymousMB(pids); len(lab.Files(".journal")) > 1 || len(lab.Files(".parquet")) > day {
			sealing = max(sealing, used)
		} else {
			byDay[day] = append(byDay[day], used)
		}
		time.Sleep(10 * time.Millisecond)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(sealing, "MB-sealing")
	for unit, samples := range map[string][]float64{
		"MB-day1": byDay[0], "MB-day2": byDay[1], "MB-day7": byDay[days-1],
	} {
		b.ReportMetric(slices.Max(samples[len(samples)/10:]), unit) // the first tenth may be the end of a seal
	}
}

// faketimeWithCgo is a build overlay.
// The runtime counts cgo's spare thread as busy, so its fake clock would never jump.
func faketimeWithCgo(b *testing.B) string {
	b.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	harness.Must(b, err)
	scheduler := filepath.Join(strings.TrimSpace(string(root)), "src/runtime/proc.go")
	source, err := os.ReadFile(scheduler)
	harness.Must(b, err)
	condition := []byte("!iscgo && cgoHasExtraM && extraMLength")
	if bytes.Count(source, condition) != 1 {
		b.Fatalf("checkdead in %s has changed; adapt faketimeWithCgo to it", scheduler)
	}
	dir := b.TempDir()
	patched, overlay := filepath.Join(dir, "proc.go"), filepath.Join(dir, "overlay.json")
	harness.Must(b, os.WriteFile(patched, bytes.Replace(source, condition, []byte("extraMLength"), 1), 0o600))
	plan, err := json.Marshal(map[string]map[string]string{"Replace": {scheduler: patched}})
	harness.Must(b, err)
	harness.Must(b, os.WriteFile(overlay, plan, 0o600))
	return overlay
}
