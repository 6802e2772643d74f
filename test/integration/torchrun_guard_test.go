//go:build integration

package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// stuckWorker has a data loader, which is forked with the worker's handlers.
const stuckWorker = `import os, signal, time, torch
rank = os.environ["RANK"]
def save(number, frame):
    with open("saved", "a") as log:
        log.write(f"{os.getpid()}\n")
signal.signal(signal.SIGUSR1, save)
signal.signal(signal.SIGHUP, save)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
batches = iter(torch.utils.data.DataLoader(range(100), num_workers=1))
next(batches)
with open(f"worker{rank}.pid", "w") as file:
    file.write(str(os.getpid()))
while True:
    time.sleep(1)
`

func TestGuardCheckpointsAndStopsTorchrun(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 2 h100\ncall DecoderUtilization all error=3\n")
	torchrun := harness.Tool(t, "pytorch", "torchrun")
	// Reading counts as work, so the guard waits until the workers are ready, however long that takes.
	script := `until [ -s worker0.pid ] && [ -s worker1.pid ] && [ -e listed ]; do
		head -c 4M /dev/zero >/dev/null; sleep 0.1; done & exec "$0" --standalone --nproc-per-node 2 worker.py`
	lab.Write("worker.py", stuckWorker)
	wrapper := lab.Start("gpuwrap", "--interval", "200ms", "--on-idle", "4s:usr1,5s:hup,7s:term", "--guard-grace", "1s",
		"--", "sh", "-c", script, torchrun)
	workers := []int{lab.AwaitPID("worker0.pid"), lab.AwaitPID("worker1.pid")}
	processes := harness.Descendants(wrapper.PID)
	lab.Write("listed", "")

	result := wrapper.Wait()
	if result.Code != 123 || !strings.Contains(result.Stderr, "stopping it") {
		t.Errorf("want the term step, got %v", result)
	}
	saved, sent := lab.Read("saved"), strings.Count(result.Stderr, "sending SIG")
	for _, worker := range workers {
		if got := strings.Count(saved, fmt.Sprintln(worker)); got != sent || len(strings.Fields(saved)) != 2*sent {
			t.Errorf("%d signals were sent to workers %v, and these saved: %q", sent, workers, saved)
		}
	}
	for _, process := range processes {
		if process.Name != harness.RecorderName && harness.State(process.PID) != "" {
			t.Errorf("%s outlived the wrapper", process.Name)
			_ = syscall.Kill(process.PID, syscall.SIGKILL)
		}
	}
}
