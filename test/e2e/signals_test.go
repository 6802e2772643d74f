package e2e

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// catchable has every signal that a job can catch, but for SIGURG, which Go uses, and the two that glibc keeps.
func catchable() (signals []syscall.Signal) {
	for signal := syscall.Signal(1); signal <= 64; signal++ {
		if !slices.Contains([]syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP, syscall.SIGURG, 32, 33}, signal) {
			signals = append(signals, signal)
		}
	}
	return signals
}

// countingJob is a wrapped job that logs its signals.
type countingJob struct {
	*harness.Lab
	wrapper *harness.Process
	pid     int
}

func startCounting(lab *harness.Lab, mode ...string) countingJob {
	wrapper := lab.Start(append([]string{"gpuwrap", "--", lab.Compile("count-signals"), "log"}, mode...)...)
	job := countingJob{lab, wrapper, lab.AwaitPID("log.pid")}
	lab.AwaitRecorder(wrapper.PID)
	return job
}

func (j countingJob) named(name string) (pids []int) {
	for _, process := range harness.Descendants(j.wrapper.PID) {
		if process.Name == name || name == "" {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

func sendTo(signal syscall.Signal, pids ...int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal)
	}
}

// settle returns once the wrapper has dealt with all that it was sent: it decides signals in order.
func (j countingJob) settle() {
	const marker = syscall.Signal(63)
	before := j.SignalCount("log", marker)
	sendTo(marker, j.wrapper.PID)
	j.Await("the marker signal", func() bool { return j.SignalCount("log", marker) > before })
}

func (j countingJob) want(signal syscall.Signal, count int) {
	j.T.Helper()
	if got := j.SignalCount("log", signal); got != count {
		j.T.Errorf("the job got %v %d times, want %d", signal, got, count)
	}
}

func (j countingJob) finish() {
	j.T.Helper()
	j.Write("log.stop", "")
	if result := j.wrapper.Wait(); result.Code != 0 {
		j.T.Error(result)
	}
}

func TestEachSignalArrivesOnce(t *testing.T) {
	targets := map[string]func(countingJob) []int{
		"wrapper":             func(j countingJob) []int { return []int{j.wrapper.PID} },
		"group":               func(j countingJob) []int { return []int{-j.wrapper.PID} },
		"all, parents first":  func(j countingJob) []int { return append([]int{j.wrapper.PID}, j.named("")...) },
		"all, children first": func(j countingJob) []int { return append(j.named(""), j.wrapper.PID) },
	}
	t.Parallel()
	for name, target := range targets {
		for _, mode := range []string{"same group", "group", "session"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				job := startCounting(newLab(t, steadyCard), mode)
				pids := target(job)
				signals := slices.DeleteFunc(catchable(), func(s syscall.Signal) bool { return s == 63 })
				for _, signal := range signals {
					sendTo(signal, pids...)
					// The kernel lets a stop and a CONT cancel each other while they are pending.
					if signal >= syscall.SIGCONT && signal <= syscall.SIGTTOU {
						job.settle()
					}
				}
				job.settle()
				for _, signal := range signals {
					job.want(signal, 1)
				}
				job.want(syscall.SIGURG, 0)
				job.finish()
				if state := job.Show().State; state != "completed" {
					t.Errorf("the recording is %s", state)
				}
			})
		}
	}
}

func TestGoRuntimeSignalsAreNotPassedOn(t *testing.T) {
	job := startCounting(newLab(t, steadyCard))
	sendTo(syscall.SIGURG, job.wrapper.PID)
	sendTo(syscall.SIGKILL, job.named(harness.RecorderName)...) // its death sends the wrapper a CHLD
	job.AwaitRecorder(job.wrapper.PID)
	job.settle()
	if log := job.Read("log"); log != "63\n" {
		t.Errorf("the job got signals %q", log)
	}
	job.finish()
}

func TestSignalsSurviveABrokenWitness(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"dead": syscall.SIGKILL, "stalled": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			job := startCounting(newLab(t, steadyCard))
			sendTo(signal, job.named("witness")...)
			sendTo(syscall.SIGTERM, job.wrapper.PID)
			job.settle()
			job.want(syscall.SIGTERM, 1)
			job.finish()
		})
	}
}

func TestAStaleSightingSwallowsNothing(t *testing.T) {
	job := startCounting(newLab(t, steadyCard))
	sendTo(syscall.SIGTERM, job.named("")...)
	job.settle()
	job.settle()
	sendTo(syscall.SIGTERM, job.wrapper.PID)
	job.settle()
	job.want(syscall.SIGTERM, 2)
	job.finish()
}

func TestABurstDoesNotBuryTERM(t *testing.T) {
	job := startCounting(newLab(t, steadyCard))
	const queued = syscall.Signal(40)
	for range 50 {
		sendTo(queued, job.wrapper.PID)
	}
	sendTo(syscall.SIGTERM, job.wrapper.PID)
	job.settle()
	job.want(queued, 50)
	job.want(syscall.SIGTERM, 1)
	job.finish()
}

func TestKillsByName(t *testing.T) {
	job := startCounting(newLab(t, steadyCard))
	// The patterns are held to this test's own processes.
	job.Run("pkill", "-USR1", "-f", job.Path("count-signals"))
	job.Run("pkill", "-USR2", "-g", strconv.Itoa(job.wrapper.PID), "gpuwrap")
	job.settle()
	job.want(syscall.SIGUSR1, 1)
	job.want(syscall.SIGUSR2, 1)
	job.finish()
}

// pkill -f gpuwrap hits the job too if its command line has that word.
func TestAKillByTheWrappersCommandLineArrivesOnce(t *testing.T) {
	for _, argument := range []string{"plain", "gpuwrap"} {
		t.Run(argument, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			lab.Compile("count-signals")
			wrapper := lab.Start("setsid", "--wait", "gpuwrap", "--", "./count-signals", "log", argument)
			job := countingJob{Lab: lab, pid: lab.AwaitPID("log.pid")}
			job.wrapper = &harness.Process{PID: harness.Descendants(wrapper.PID)[0].PID, Wait: wrapper.Wait}
			lab.Run("pkill", "-USR1", "-s", strconv.Itoa(job.wrapper.PID), "-f", "gpuwrap")
			job.settle()
			job.want(syscall.SIGUSR1, 1)
			job.finish()
		})
	}
}

func TestASignalToTheSessionArrivesOnce(t *testing.T) {
	lab := newLab(t, steadyCard)
	wrapper := lab.Start("setsid", "--wait", "gpuwrap", "--", lab.Compile("count-signals"), "log", "group")
	job := countingJob{Lab: lab, pid: lab.AwaitPID("log.pid")}
	job.wrapper = &harness.Process{PID: harness.Descendants(wrapper.PID)[0].PID, Wait: wrapper.Wait}
	lab.Run("pkill", "-USR1", "-s", strconv.Itoa(job.wrapper.PID))
	job.settle()
	job.want(syscall.SIGUSR1, 1)
	job.finish()
}

func TestOnlyTheJobHasItsCommandLine(t *testing.T) {
	lab := newLab(t, steadyCard)
	script := lab.Write("single.sh", `pgrep -f "$0" >first; echo $$ >pid; exec sh -c 'read -r line <pipe' "$0"`)
	lab.Run("mkfifo", "pipe")
	wrapper := lab.Start("gpuwrap", "--run", script, "--", "sh", script)
	want := lab.AwaitFile("pid") + "\n"
	lab.AwaitRecorder(wrapper.PID)
	lab.Await("the job to show", func() bool { return lab.Try("pgrep", "-f", "pipe "+script).Code == 0 })
	if first, later := lab.Read("first"), lab.Run("pgrep", "-f", script).Stdout; first != want || later != want {
		t.Errorf("the job is %q, but pgrep found %q at its start and %q later", want, first, later)
	}
	lab.Write("pipe", "\n")
	wrapper.Wait()
}

func TestASignalToTheParentGoesToTheParent(t *testing.T) {
	const until = "; until [ -e got ]; do sleep 0.05; done"
	for name, job := range map[string]string{
		"from the job":      "kill -USR1 $PPID" + until,
		"as its last act":   "kill -USR1 $PPID",
		"from a descendant": "(kill -USR1 $PPID" + until + "); true",
		"from an orphan":    "( (sleep 0.2; kill -USR1 $PPID" + until + ") & )" + until,
	} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			// The first wait ends with the signal, or with the job.
			parent := `trap 'echo >>got' USR1; gpuwrap --quiet -- sh -c "$0" & wait $!; s=$?
				if [ -e got ] && [ $s != 0 ]; then wait $!; s=$?; fi; echo $s`
			if result := lab.Run("bash", "-c", parent, job); result.Stdout != "0\n" || lab.Read("got") != "\n" {
				t.Errorf("the parent got USR1 %d times; %v", len(lab.Read("got")), result)
			}
		})
	}
}

// A script may leave a watchdog running, and then exec the job.
func TestASignalFromAnEarlierChildGoesToTheJob(t *testing.T) {
	lab := newLab(t, steadyCard)
	lab.Compile("count-signals")
	watchdog := "(" + harness.Until("log.pid") + "; kill -USR1 $$; " + harness.Until("log.stop") + ") & "
	job := countingJob{Lab: lab, wrapper: lab.Start("sh", "-c", watchdog+"exec gpuwrap -- ./count-signals log")}
	lab.Await("the signal", func() bool { return lab.SignalCount("log", syscall.SIGUSR1) == 1 })
	job.finish()
}

func TestAJobThatTakesItsTimeIsWaitedFor(t *testing.T) {
	lab := newLab(t, steadyCard)
	wrapper := lab.Start("gpuwrap", "--interval", "100ms", "--", "sh", "-c",
		`trap 'sleep 4; echo saved; exit 42' TERM; echo up > ready; while :; do sleep 0.1; done`)
	lab.AwaitFile("ready")
	sendTo(syscall.SIGTERM, wrapper.PID)
	if result := wrapper.Wait(); result.Code != 42 || result.Stdout != "saved\n" {
		t.Error(result)
	}
	if report := lab.Show(); report.MeasuredGPUSeconds < 3 {
		t.Errorf("only %g s were measured, so not the checkpoint", report.MeasuredGPUSeconds)
	}
}

func TestNohup(t *testing.T) {
	lab := newLab(t, steadyCard)
	wrapper := lab.Start("nohup", "gpuwrap", "--", "sh", "-c", "echo up > ready; "+harness.Until("stop"))
	lab.AwaitFile("ready")
	sendTo(syscall.SIGHUP, wrapper.PID, -wrapper.PID)
	time.Sleep(500 * time.Millisecond)
	lab.Write("stop", "")
	if result := wrapper.Wait(); result.Code != 0 {
		t.Error(result)
	}
}

func TestTheWrapperStopsAndGoesOnWithTheJob(t *testing.T) {
	for name, resume := range map[string]func(wrapper, job int){
		"CONT to the wrapper": func(wrapper, _ int) { sendTo(syscall.SIGCONT, wrapper) },
		"CONT to the job":     func(_, job int) { sendTo(syscall.SIGCONT, job) },
	} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			wrapper := lab.Start("gpuwrap", "--", "sh", "-c", "echo $$ > pid; kill -STOP $$; exit 6")
			job := lab.AwaitPID("pid")
			lab.Await("the wrapper to stop", func() bool { return harness.State(wrapper.PID) == "T" })
			resume(wrapper.PID, job)
			if result := wrapper.Wait(); result.Code != 6 {
				t.Error(result)
			}
		})
	}
}

func TestAGroupSignalRightAtTheStartIsNotDoubled(t *testing.T) {
	lab := newLab(t, steadyCard)
	for range 10 {
		_ = os.Remove(lab.Path("count"))
		lab.Run("gpuwrap", "--", "sh", "-c", `trap 'echo >> count' USR1; kill -USR1 0; sleep 0.3`)
		if count := len(lab.Read("count")); count != 1 {
			t.Fatalf("the job got USR1 %d times", count)
		}
	}
}
