package e2e

import (
	"encoding/csv"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// stacksLab has job.py, whose GPUs are idle until it says otherwise.
func stacksLab(t *testing.T) *harness.Lab {
	lab := newLab(t, "cards 3 h100\ncall DecoderUtilization all error=3\n")
	script, err := os.ReadFile("testdata/stacks/job.py")
	harness.Must(t, err)
	lab.Write("job.py", string(script))
	for card := range 3 {
		lab.Write(fmt.Sprint("util/", card), "0")
	}
	return lab.With("GPUWRAP_INTERVAL=100ms", "NVMLSIM_UTIL="+lab.Path("util"),
		"GPUWRAP_REPORT_CONFIG="+lab.Write("report.conf", "min_run = 2s\nhang_min = 1s\nidle_min = 1s\nidle_pct = 5\n"))
}

// startRanks runs job.py on some ranks, until each has said that it is ready.
func startRanks(lab *harness.Lab, count int, action string, flags ...string) (ranks []*harness.Process) {
	for rank := range count {
		ranks = append(ranks, lab.With(fmt.Sprint("GPUWRAP_RANK=", rank), fmt.Sprint("GPUWRAP_WORLD_SIZE=", count),
			"GPUWRAP_RUN=job", fmt.Sprint("CUDA_VISIBLE_DEVICES=", rank),
		).Start(slices.Concat([]string{"gpuwrap"}, flags, []string{"--", harness.Python(lab.T), "job.py", action})...))
	}
	for rank := range count {
		lab.AwaitFile(fmt.Sprint("ready-", rank))
	}
	lab.Await("the journals", func() bool { return len(lab.Files(".journal")) == count })
	return ranks
}

func TestStacksOnRequestLeadWithTheOddRank(t *testing.T) {
	lab := stacksLab(t).With("GPUWRAP_INTERVAL=10m")
	startRanks(lab, 3, "hang")
	stuck, waiting := lab.LineOf("job.py", "# stuck"), lab.LineOf("job.py", "# waiting")
	want := fmt.Sprintf("rank 1 is in `save_checkpoint`, %s; the other 2 are in `exchange`, %s", stuck, waiting)
	var stacks harness.Stacks
	lab.Await("the ranks to settle", func() bool {
		stacks = lab.Stacks("job", "--now")
		return stacks.Summary == want && stacks.Groups[0].Processes[0].State == "S"
	})
	odd := stacks.Groups[0]
	if stacks.Capture.Reason != "request" || !odd.Odd || stacks.Groups[1].Odd ||
		fmt.Sprint(odd.Processes[0].PID) != lab.AwaitFile("ready-1") || len(lab.Files(".orders")) > 0 {
		t.Errorf("got %+v, and left %v", stacks, lab.Files(".orders"))
	}
	harness.Contains(t, lab.Run("gpureport", "stacks").Stdout, "on request", "another thread", "hold_lock (",
		lab.LineOf("job.py", "# holder"), "ranks 0,2")
	rows, err := csv.NewReader(strings.NewReader(lab.Run("gpureport", "stacks", "--format", "csv").Stdout)).ReadAll()
	if err != nil || len(rows) != 4 || rows[1][slices.Index(rows[0], "rank")] != "1" {
		t.Errorf("the CSV is %q (%v)", rows, err)
	}
	if lab.Number("count(*) FROM stacks WHERE task_rank = 1 AND frames[1] LIKE 'save_checkpoint (%'") == 0 {
		t.Error("the view lacks rank 1's stack")
	}
	for _, path := range lab.Files("") {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "hunter42") {
			t.Errorf("%s has an argument", path)
		}
	}
}

func TestEveryRankIsCapturedBeforeTheGuardSignals(t *testing.T) {
	lab := stacksLab(t)
	for _, rank := range startRanks(lab, 2, "hang", "--on-idle", "5s:usr1,6s:term") {
		wantGuardStop(t, rank.Wait())
	}
	first := "count(*) FROM (FROM stacks WHERE reason = 'guard' " +
		"QUALIFY row_number() OVER (PARTITION BY task_rank ORDER BY collected_at) = 1) "
	if got := lab.Number(first + `WHERE "function" IN ('save_checkpoint', 'exchange')`); got != 2 {
		t.Errorf("%g ranks were captured before the first signal:\n%s", got, lab.Run("gpureport", "stacks").Stdout)
	}
	harness.Contains(t, lab.Run("gpureport", "stacks").Stdout, "before the guard's signal", "after_signal")
	harness.Contains(t, lab.Try("gpureport", "stacks", "--now").Stderr, "has no running wrapper")
}

func TestWaitsNameTheirLine(t *testing.T) {
	lab := stacksLab(t).With("CUDA_VISIBLE_DEVICES=0")
	lab.Run("gpuwrap", "--", harness.Python(t), "job.py", "train")
	messages := map[string]string{}
	for _, finding := range lab.Show().Findings {
		messages[finding.Kind] = finding.Message
	}
	harness.Contains(t, messages["slow_start"],
		"% of the waiting was in `prepare`, "+lab.LineOf("job.py", "# preparing"))
	harness.Contains(t, messages["periodic_stalls"],
		"% of the waiting was in `load`, "+lab.LineOf("job.py", "# loading"))
	harness.Contains(t, lab.Run("gpureport", "stacks").Stdout, "Where the workers' time went", "compute")
}

func TestAStalledJobThatIsNotPythonGivesItsThreads(t *testing.T) {
	lab := stacksLab(t).With("CUDA_VISIBLE_DEVICES=0")
	lab.Write("util/0", "90")
	lab.Start("gpuwrap", "--", "sh", "-c", "sleep 600; true")
	lab.Await("work", func() bool { return len(lab.Files(".journal")) > 0 && lab.Number("count(*) FROM samples") > 0 })
	lab.Write("util/0", "0")
	var stacks harness.Stacks
	lab.Await("a capture", func() bool {
		stacks = lab.Stacks()
		return len(stacks.Groups) > 0
	})
	worker := stacks.Groups[0].Processes[0]
	if stacks.Capture.Reason != "stall" || worker.Process != "sleep" || len(worker.Frames) > 0 ||
		len(worker.ThreadStates) != 1 || !strings.HasPrefix(worker.ThreadStates[0], "1 × sleep S") {
		t.Errorf("got %+v", stacks)
	}
	harness.Contains(t, stacks.Summary, "rank 0 is in `sleep`, sleeping")
}

func TestSecretsInStacksAreMasked(t *testing.T) {
	lab := stacksLab(t)
	lab.Write("job.py", `exec(compile("import time; open('ready-0', 'w').write('1'); time.sleep(600)",
"https://me:hunter42@example.com/\x1b[2Jrun.py", "exec"))`)
	startRanks(lab, 1, "")
	harness.Contains(t, lab.Run("gpureport", "stacks", "--now").Stdout, "***", "run.py:1")
	journal, _ := os.ReadFile(lab.Files(".journal")[0])
	if strings.Contains(string(journal), "hunter42") || strings.Contains(string(journal), "\x1b[2J") {
		t.Error("the journal has a secret or an escape sequence from a file's name")
	}
}

func TestStacksCanBeTurnedOff(t *testing.T) {
	lab := stacksLab(t).With("GPUWRAP_STACKS=off")
	startRanks(lab, 1, "hang")
	harness.Contains(t, lab.Try("gpureport", "stacks", "--now", "--timeout", "3s").Stderr, "no rank answered")
	harness.Contains(t, lab.Run("gpureport", "stacks").Stdout, "has no stacks")
}

// The server is a mock in job.py, on a port of the test's own.
func TestOnlyTheJobsOwnNCCLIsAsked(t *testing.T) {
	lab := stacksLab(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	harness.Must(t, free.Close())
	lab = lab.With("NCCL_RAS_ADDR=" + free.Addr().String())
	lab.Write("status", "#0-0 (00000000000000aa) MISMATCH\n"+
		"  Communicator ranks have different AllReduce operation counts\n"+
		"  Rank 0 has launched up to operation 8 -- GPU 0 managed by process 10 on node 10.0.0.1\n"+
		"  Rank 1 has launched up to operation 7 -- GPU 1 managed by process 11 on node 10.0.0.1\n")
	startRanks(lab, 2, "serve")
	lagging := lab.Stacks("--now").NCCL.Lagging
	if len(lagging) != 1 || lagging[0] != "rank 1 (process 11 on 10.0.0.1) has launched 7 of 8 AllReduce operations" {
		t.Fatalf("got %q", lagging)
	}
	harness.Contains(t, lab.Run("gpureport", "stacks").Stdout, "NCCL says that rank 1")

	lab.With("GPUWRAP_RANK=stranger").Start(harness.Python(t), "job.py", "serve")
	lab.AwaitFile("ready-stranger")
	for range 2 {
		if stacks := lab.Stacks("--now"); len(stacks.NCCL.Lagging) > 0 || lab.Read("asked-stranger") != "" {
			t.Fatalf("a port that another job shares was asked: %+v", stacks.NCCL)
		}
	}
}
