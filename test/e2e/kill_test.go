package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

var (
	kills    = flag.Int("kills", 24, "how many times TestKillsAtRandomMoments kills; make test-kills does 200")
	killSeed = flag.Uint64("kill-seed", 1, "the seed of its moments")
)

// killEverything is what a scheduler does: no process gets to react.
func killEverything(wrapper *harness.Process) {
	pids := []int{}
	for _, process := range harness.Descendants(wrapper.PID) {
		pids = append([]int{process.PID}, pids...) // the recorder first
	}
	sendTo(syscall.SIGSTOP, wrapper.PID)
	sendTo(syscall.SIGKILL, append(pids, wrapper.PID)...)
	wrapper.Wait()
}

func TestKillsAtRandomMoments(t *testing.T) {
	lab := newLab(t, twoCards)
	random := rand.New(rand.NewPCG(*killSeed, 0))
	caught := map[string]int{}
	for trial := range *kills {
		name, sealing := fmt.Sprint("trial", trial), trial%2 == 1
		run := lab.With("GPUWRAP_DIR="+lab.Path(name), "NVMLSIM_LOG="+lab.Path(name+".calls"))
		run.Store = lab.Path(name)
		wrapper := run.Start("gpuwrap", "--interval", "20ms", "--", "sh", "-c",
			"echo $$ > "+name+".pid; exec sleep 600")
		job, recorder := lab.AwaitPID(name+".pid"), lab.AwaitRecorder(wrapper.PID)
		lab.Await("a journal", func() bool { return len(run.Files(".journal")) > 0 })
		time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
		if sealing {
			// The job's death starts the seal, which takes some milliseconds.
			sendTo(syscall.SIGKILL, job)
			for len(run.Files(".journal")) > 0 && len(run.Files(".tmp")) == 0 {
			}
			time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
			sendTo(syscall.SIGSTOP, wrapper.PID)
			sendTo(syscall.SIGKILL, recorder)
		}
		killEverything(wrapper)
		caught[fmt.Sprintf("%d journal, %d temporary, %d Parquet", len(run.Files(".journal")), len(run.Files(".tmp")),
			len(run.Files(".parquet")))]++

		result := run.Run("gpureport", "sql", "--format", "csv",
			`SELECT (SELECT state FROM runs), count(*) - count(DISTINCT (seq, uuid)), `+
				`count(*) FILTER (index = 0) FROM samples`)
		var repeats, stored int
		if _, err := fmt.Sscanf(strings.Split(result.Stdout, "\n")[1], "killed,%d,%d", &repeats, &stored); err != nil ||
			result.Stderr != "" {
			t.Fatalf("%s: %v", name, result)
		}
		// The driver's log counts the ticks that began.
		if began := strings.Count(lab.Read(name+".calls"), "GetUtilizationRates 0\n"); repeats != 0 ||
			began-stored > 1 {
			t.Errorf("%s: %d ticks began, %d are stored, %d rows are repeated", name, began, stored, repeats)
		}
		harness.Must(t, os.RemoveAll(run.Store))
	}
	t.Logf("what the kills left: %v", caught)
}

func TestARunningJobReportsFromItsJournal(t *testing.T) {
	lab := newLab(t, twoCards)
	wrapper := lab.Start("gpuwrap", "--interval", "50ms", "--", "sleep", "600")
	lab.AwaitRows(20, "true")
	if report := lab.Show(); report.State != "running" || report.ExitCode != nil ||
		len(lab.List("--state", "running")) != 1 {
		t.Errorf("%+v", report)
	}
	killEverything(wrapper)
	report := lab.Show()
	harness.Near(t, "utilization", report.GPUUtilPct, 80, 1e-9)
	if report.State != "killed" || len(lab.Files(".parquet")) != 0 || *lab.List()[0].EnergyJ < *report.EnergyJ-1e-6 {
		t.Errorf("%+v", report)
	}
}

func TestReportsThatRaceSealsCountEachRowOnce(t *testing.T) {
	lab := newLab(t, steadyCard).With("GPUWRAP_RUN=race", "GPUWRAP_INTERVAL=20ms")
	const ranks = 12
	for rank := range ranks {
		lab.With(fmt.Sprint("GPUWRAP_RANK=", rank), fmt.Sprint("NVMLSIM_NODE=n", rank)).Start("gpuwrap", "--", "sh",
			"-c", fmt.Sprintf("%s; sleep %g", harness.Until("go"), float64(rank)/8))
	}
	lab.Await("every rank", func() bool { return lab.Number("count(DISTINCT task_rank) FROM samples") == ranks })
	lab.Write("go", "")
	previous := 0.0
	lab.Await("every seal", func() bool {
		sealed := len(lab.Files(".journal")) == 0
		got := lab.Numbers("SELECT count(*) AS rows, count(DISTINCT (recording_id, seq)) AS once, " +
			"count(DISTINCT task_rank) AS ranks FROM samples")
		if *got["rows"] != *got["once"] || *got["ranks"] != ranks || *got["rows"] < previous {
			t.Fatalf("%g rows, %g distinct, of %g ranks, after %g rows", *got["rows"], *got["once"],
				*got["ranks"], previous)
		}
		previous = *got["rows"]
		return sealed
	})
}
