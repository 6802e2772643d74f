package ending

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/base/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

func traceback(prefix, last string) string {
	return prefix + tracebackHeader + "\n" + prefix + `  File "a.py", line 1, in <module>` + "\n" +
		prefix + "    f()\n" +
		prefix + last + "\n"
}

const torchrunTable = `Failures:
[1]:
  host      : n1.example.org
  rank      : 0 (local_rank: 0)
  exitcode  : -15 (pid: 41)  (SIGTERM)
  traceback : Signal 15 (SIGTERM) received by PID 41
Root Cause (first observed failure):
[0]:
  host      : n1.example.org
  rank      : 1 (local_rank: 1)
  exitcode  : 1 (pid: 42)
`

func describe(end record.End) string {
	got := end.Exception
	for _, e := range end.Logged {
		got += fmt.Sprintf("|%d %s %d %d %s", e.Rank, e.Node, e.PID, e.Signal, e.Exception)
	}
	return got
}

func TestWhatTheOutputTells(t *testing.T) {
	chained := traceback("", "KeyError: 1") + "\nDuring handling of the above exception:\n\n" +
		traceback("", "my.Stop: 2")
	for name, c := range map[string]struct {
		status     int
		tail, want string
	}{
		"a chain": {1, chained, "my.Stop: 2"},
		"CRLF and colours": {
			1, strings.ReplaceAll(traceback("", "\x1b[1;35mKeyError\x1b[0m: 1"), "\n", "\r\n"), "KeyError: 1",
		},
		"a progress bar": {1, "\r 10%|#\r 20%|##" + traceback("", "Diverged"), "Diverged"},
		"a long message": {
			1, traceback("", "RuntimeError: NCCL failed") + "ncclSystemError: more\n", "RuntimeError: NCCL failed",
		},
		"a destructor":        {1, chained + "Exception ignored in: <f>\n" + traceback("", "OSError: 9"), "my.Stop: 2"},
		"one that was caught": {3, chained + "retrying\nstep 1\nstep 2\n", ""},
		"C++":                 {134, "terminate called after throwing\n  what():  no such key\n", "no such key"},
		"a secret": {
			1, traceback("", "OSError: https://me:hunter2@host/x"), "OSError: https://me:***@host/x",
		},
		"srun": {139, "srun: error: n2: task 1: Segmentation fault (core dumped)\n", "|1 n2 0 11 "},
		"torchrun": {1, traceback(" 0: [rank1]: ", "KeyError: 1") + traceback("", "torch.errors.ChildFailedError: ") +
			torchrunTable + "srun: error: n1: task 0: Exited with exit code 1\n", "|1 n1 42 0 KeyError: 1|0 n1 41 15 "},
	} {
		end := record.End{ExitCode: &c.status}
		AddOutput(&end, c.tail)
		if got := describe(end); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnEarlierWrappersExceptionIsLeftOut(t *testing.T) {
	tail := traceback("", "KeyError: 1") + reportPrefix + "gpureport show 1\nbye\n"
	if got := parseOutput(sinceLastWrapper(tail)).exceptions; len(got) > 0 {
		t.Error(got)
	}
}

func FuzzOutput(f *testing.F) {
	f.Add(traceback("[rank1]: ", "KeyError: "+strings.Repeat("é\xff", 4000)) + torchrunTable)
	f.Fuzz(func(t *testing.T, tail string) {
		end := record.End{ExitCode: new(1)}
		AddOutput(&end, tail)
		encoded, err := json.Marshal(end)
		if err != nil || !utf8.ValidString(describe(end)) || len(encoded) > 2*maxLogged*maxLineBytes {
			t.Errorf("%v: %s", err, encoded)
		}
	})
}

func TestSlurmsNotice(t *testing.T) {
	for due, want := range map[string]string{
		"": "cancelled", " DUE TO TIME LIMIT": "time_limit", " DUE TO PREEMPTION": "preempted",
		" DUE TO JOB REQUEUE": "requeued", " DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS": "node_failure",
	} {
		tail := "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-02T03:04:05" + due + " ***\nbye\n"
		if got := SlurmNotice(tail, "JOB 7") + SlurmNotice(tail, "JOB 70"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestKillsForMemoryInBothCgroupVersions(t *testing.T) {
	for membership, file := range map[string]string{
		"0::/job": "sys/fs/cgroup/job/memory.events", "4:memory:/job": "sys/fs/cgroup/memory/job/memory.oom_control",
	} {
		root := t.TempDir()
		harness.WriteFiles(t, root, map[string]string{"proc/7/cgroup": membership + "\n", file: "oom_kill 2\n"})
		watcher := Watch(Job{}, cgroup.Of(root, 7), func() record.Time { return 1 })
		reasonAfter := func(status int) string {
			end, _ := watcher.Observe(record.End{ExitCode: &status})
			return fmt.Sprint(end.Reason, " ", end.Inferred, ",")
		}
		got := reasonAfter(137)
		harness.Must(t, os.WriteFile(filepath.Join(root, file), []byte("oom_kill 3\n"), 0o644))
		got += reasonAfter(137) + reasonAfter(1) + reasonAfter(0)
		if want := " false,out_of_memory false,out_of_memory true, false,"; got != want {
			t.Errorf("%s: got %q, want %q", membership, got, want)
		}
	}
}
