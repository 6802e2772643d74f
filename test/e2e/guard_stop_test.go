package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// guardedScript runs a bash script under the idle guard. Each worker NAME logs its signals to NAME.
func guardedScript(t *testing.T, steps, script string) (*harness.Lab, harness.Result) {
	lab := guardLab(t, guardIdle)
	lab.Compile("count-signals")
	return lab, lab.Try("gpuwrap", "--on-idle", steps, "--guard-grace", "1s", "--", "bash", "-c", script)
}

func wantGone(t *testing.T, lab *harness.Lab, names ...string) {
	t.Helper()
	for _, name := range names {
		pid := lab.AwaitPID(name + ".pid")
		if harness.State(pid) != "" {
			t.Errorf("%s outlived the wrapper", name)
			sendTo(syscall.SIGKILL, pid)
		}
	}
}

func TestCheckpointSignalReachesEachHandlerOnce(t *testing.T) {
	const workers = "./count-signals a session & a=$!; ./count-signals b & b=$!; sleep 600 & "
	const stay = "while :; do wait; done"
	for name, launcher := range map[string]string{
		"with no handler":     workers + stay,
		"with an EXIT trap":   "trap 'echo >>ended' EXIT; " + workers + stay,
		"that passes it on":   workers + "trap 'kill -USR1 $a $b; echo >>trapped' USR1; " + stay,
		"that keeps it":       workers + "trap 'echo >>trapped' USR1; " + stay,
		"whose child is gone": "(" + workers + "); sleep 600; true",
	} {
		t.Run("below a shell "+name, func(t *testing.T) {
			lab, result := guardedScript(t, "2s:usr1,4s:term", launcher)
			wantGuardStop(t, result)
			harness.Contains(t, result.Stderr, "stopping it")
			sent := strings.Count(result.Stderr, "sending SIGUSR1")
			for _, worker := range []string{"a", "b"} {
				usr1, term := lab.SignalCount(worker, syscall.SIGUSR1), lab.SignalCount(worker, syscall.SIGTERM)
				if usr1 != sent || term != 1 {
					t.Errorf("of %d USR1, %s got %d; it got TERM %d times", sent, worker, usr1, term)
				}
			}
			if strings.Contains(launcher, "trapped") && len(lab.Read("trapped")) != sent {
				t.Errorf("of %d USR1, the shell got %d", sent, len(lab.Read("trapped")))
			}
			wantGone(t, lab, "a", "b")
		})
	}
}

const strays = `(env -i setsid ./count-signals daemon &); (trap '' TERM; sleep 600 & echo $! >deaf.pid); `

func TestGuardStopsOrphansAndDaemons(t *testing.T) {
	lab, result := guardedScript(t, "2s:term", strays+"sleep 600; true")
	wantGuardStop(t, result)
	wantGone(t, lab, "daemon", "deaf")
}

func TestTermStillComesWhenNothingHandlesTheCheckpointSignal(t *testing.T) {
	lab, result := guardedScript(t, "2s:usr1,3s:term", "setsid sleep 600 & echo $! >worker.pid; wait")
	wantGuardStop(t, result)
	harness.Contains(t, result.Stderr, "stopping it", "no process of the job handles SIGUSR1")
	wantGone(t, lab, "worker")
}

func TestAJobThatEndsOfItsCheckpointSignalLeavesNothing(t *testing.T) {
	for handler, want := range map[string]int{"": guardStatus, "trap 'exit 5' USR1; ": 5} {
		t.Run(handler, func(t *testing.T) {
			lab, result := guardedScript(t, "2s:usr1", handler+"setsid sleep 600 & echo $! >worker.pid; wait")
			if result.Code != want {
				t.Error(result)
			}
			wantGone(t, lab, "worker")
		})
	}
}

func TestAJobThatEndsByItselfKeepsItsDaemons(t *testing.T) {
	lab, result := guardedScript(t, "1h:term",
		"(./count-signals daemon session >&- 2>&- &); "+harness.Until("daemon.pid"))
	daemon := lab.AwaitPID("daemon.pid")
	defer sendTo(syscall.SIGKILL, daemon)
	if result.Code != 0 || harness.State(daemon) == "" || lab.Read("daemon") != "" {
		t.Errorf("the daemon got %q; %v", lab.Read("daemon"), result)
	}
}
