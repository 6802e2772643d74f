//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// crowdScript is 63 Python processes of three threads. Every thread runs each second, so none can be passed over.
const crowdScript = `import os, threading, time
def wait_for_parent():
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)
for _ in range(62):
    if os.fork() == 0:
        break
for _ in range(2):
    threading.Thread(target=wait_for_parent).start()
wait_for_parent()
`

// inCrowd is a command as the first of 64 processes.
func inCrowd(b *testing.B, lab *harness.Lab, command ...string) []string {
	b.Helper()
	start := fmt.Sprintf(`%s %s >/dev/null 2>&1 & exec "$@"`,
		harness.Tool(b, "", "python3"), lab.Write("crowd.py", crowdScript))
	return append([]string{"sh", "-c", start, "sh"}, command...)
}

// BenchmarkCrowd is what the wrapper takes for 8 cards and 64 processes, with the host's readings and stacks.
func BenchmarkCrowd(b *testing.B) {
	lab := labWithLatencies(b, 8, "h100")
	wrapper := lab.Start(append([]string{"gpuwrap", "--"}, inCrowd(b, lab, "sleep", "1h")...)...)
	time.Sleep(*settling)
	pids := ownProcesses(wrapper.PID)
	if jobs := len(harness.Descendants(wrapper.PID)) - len(pids) + 1; jobs != 64 {
		b.Fatalf("the job has %d processes", jobs)
	}
	before, from := cpuTimeOf(b, pids), time.Now()
	time.Sleep(*window)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(cpuTimeOf(b, pids)-before).Seconds()/time.Since(from).Seconds(), "%core")
	b.ReportMetric(anonymousMB(pids), "MB")
	if lab.Number("count(cpu_wait_pct) FROM host") == 0 {
		b.Fatal("no threads were read")
	}
}
