package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const steadyCard = "cards 1 h100\nphase all 1 util=80 power=300 mem=1000\n"

func newLab(t *testing.T, scenario string) *harness.Lab {
	t.Helper()
	t.Parallel()
	return harness.New(t, scenario)
}

func warningCount(result harness.Result) int {
	return strings.Count(result.Stderr, "gpuwrap: warning:")
}

func TestEveryExitStatus(t *testing.T) {
	lab := newLab(t, steadyCard)
	for status := range 256 {
		result := lab.Try("gpuwrap", "--quiet", "--", "sh", "-c", fmt.Sprint("exit ", status))
		if !result.Status.Exited() || result.Code != status || result.Stdout != "" {
			t.Fatalf("exit %d gave %v", status, result)
		}
	}
	got := lab.Numbers("SELECT count(DISTINCT exit_code) AS codes, " +
		"count(*) FILTER (state = 'completed') AS completed, count(*) FILTER (state = 'failed') AS failed FROM runs")
	if *got["codes"] != 256 || *got["completed"] != 1 || *got["failed"] != 255 {
		t.Errorf("recorded %g codes, %g completed, %g failed", *got["codes"], *got["completed"], *got["failed"])
	}
}

func TestDeathBySignalIsPassedOn(t *testing.T) {
	lab := newLab(t, steadyCard)
	crashes := []syscall.Signal{
		syscall.SIGSEGV, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL,
		syscall.SIGTRAP, syscall.SIGSYS,
	}
	for _, signal := range append([]syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGKILL, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGPIPE, syscall.SIGALRM, syscall.SIGTERM, syscall.SIGXCPU, syscall.SIGPROF, 34, 64,
	}, crashes...) {
		result := lab.Try("env", "--default-signal", "gpuwrap", "--", "sh", "-c",
			fmt.Sprintf("ulimit -c 0; kill -%d $$", signal))
		if !result.Status.Signaled() || result.Status.Signal() != signal {
			t.Errorf("death by %v looked like %v", signal, result)
		}
		want := "killed"
		if slices.Contains(crashes, signal) {
			want = "failed"
		}
		if report := lab.List()[0]; report.State != want || *report.ExitCode != 128+int(signal) {
			t.Errorf("death by %v is recorded as %s, %d", signal, report.State, *report.ExitCode)
		}
	}
}

func TestCommandsThatCannotRun(t *testing.T) {
	lab := newLab(t, steadyCard)
	harness.Must(t, os.Chmod(lab.Write("plain", "true"), 0o644))
	for command, want := range map[string]int{
		"no-such-command": 127, "./no/such\x1b[2Jfile": 127, "./plain": 126, lab.Dir: 126, "": 127,
		lab.Write("bad-interpreter", "#!/no/such/shell\n"): 127, lab.Write("no-first-line", "exit 9\n"): 9,
	} {
		result := lab.Try("gpuwrap", "--quiet", "--", command)
		if result.Code != want || want > 100 && !strings.HasPrefix(result.Stderr, "gpuwrap: ") ||
			strings.Contains(result.Stderr, "\x1b") {
			t.Errorf("%q: want %d, got %v", command, want, result)
		}
	}
}

func TestJobSeesWhatItWouldUnwrapped(t *testing.T) {
	lab := newLab(t, steadyCard).With("GODEBUG=madvdontneed=1", "GOMAXPROCS=1", "ODD=a\nb=c")
	for _, probe := range []string{
		`grep -E '^(Umask|SigBlk|SigIgn|Cpus_allowed_list|NoNewPrivs)' /proc/self/status`, `cat /proc/self/limits`,
		`ls /proc/self/fd`, `env -u GPUWRAP_MARKS -u _`, `nice`, `pwd`, `printf '[%s]' "" "a b" --dir -- $'\xff'`,
	} {
		script := `umask 027; ulimit -Sn 300; ulimit -Ss 4096; exec 7</dev/null 42>/dev/null 0<&-
			exec nice -n 3 taskset -c "$(taskset -pc $$ | sed 's/.*: //; s/[-,].*//')" \
				env --ignore-signal=HUP,TERM,USR1,PIPE,CHLD --block-signal=INT,USR2 "$@" ` + probe
		plain, wrapped := lab.Run("bash", "-c", script, "-").Stdout,
			lab.Run("bash", "-c", script, "-", "gpuwrap", "--").Stdout
		if plain != wrapped || plain == "" {
			t.Errorf("%s\nunwrapped:\n%s\nwrapped:\n%s", probe, plain, wrapped)
		}
	}
}

func TestStandardStreamsBelongToTheJob(t *testing.T) {
	lab := newLab(t, steadyCard)
	command := lab.Command("gpuwrap", "--quiet", "--", "sh", "-c", "cat; echo err >&2")
	input := strings.Repeat("\x00\xffdata", 100_000)
	command.Stdin = strings.NewReader(input)
	if result := lab.StartCommand(command).Wait(); result.Stdout != input || result.Stderr != "err\n" {
		t.Errorf("stdout has %d bytes, stderr %q", len(result.Stdout), result.Stderr)
	}
	for _, redirect := range []string{"0<&- 1>&- 2>&-", "2>/dev/full", "2> >(true)"} {
		if result := lab.Try("bash", "-c", "gpuwrap -- sh -c 'sleep 0.2; exit 7' "+redirect); result.Code != 7 {
			t.Errorf("with %s: %v", redirect, result)
		}
	}
}

func TestOnlyTheJobHoldsItsPipes(t *testing.T) {
	lab := newLab(t, steadyCard)
	command := lab.Command("gpuwrap", "--", "sh", "-c", "exec >&- 3>&-; "+harness.Until("stop"))
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	command.Stdout, command.ExtraFiles = writer, []*os.File{writer}
	wrapper := lab.StartCommand(command)
	harness.Must(t, writer.Close())
	recorder := lab.AwaitRecorder(wrapper.PID)
	if _, err := io.ReadAll(reader); err != nil || harness.State(wrapper.PID) == "" {
		t.Errorf("the pipe closed only with the wrapper (%v)", err)
	}
	for fd := range 3 {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", recorder, fd)); target != os.DevNull {
			t.Errorf("the recorder's descriptor %d is %s", fd, target)
		}
	}
	lab.Write("stop", "")
	wrapper.Wait()
}

func TestAFullStderrDoesNotHoldTheWrapper(t *testing.T) {
	lab := newLab(t, steadyCard)
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	defer func() { _, _ = reader.Close(), writer.Close() }()
	command := lab.Command("gpuwrap", "--", "sh", "-c", "timeout 1 cat /dev/zero >&2; exit 5")
	command.Stderr = writer
	if result := lab.StartCommand(command).Wait(); result.Code != 5 || lab.Show().State != "failed" {
		t.Error(result)
	}
}

func TestLoaderVariablesAreHarmless(t *testing.T) {
	lab := newLab(t, steadyCard)
	preload := lab.Compile("preload", "-shared", "-fPIC", "-pthread")
	result := lab.With("LD_BIND_NOW=1", "LD_PRELOAD="+preload).Run("gpuwrap", "--", "sh", "-c",
		`sleep 0.3; echo "$LD_BIND_NOW $LD_PRELOAD"`)
	if result.Stdout != "1 "+preload+"\n" || warningCount(result) != 0 {
		t.Error(result)
	}
	if got := strings.Fields(lab.Read("preloaded")); !slices.Equal(got, []string{"gpuwrap", "sh", "sleep"}) {
		t.Errorf("preloaded into %v; the recorder must be spared", got)
	}
	harness.Near(t, "utilization", lab.Show().GPUUtilPct, 80, 0)
}

func TestSettingsThatWouldStopGoDoNotStopTheJob(t *testing.T) {
	lab := newLab(t, steadyCard)
	for setting, warnings := range map[string]int{
		"export GOMEMLIMIT=4G GODEBUG=inittrace=1": 0, "ulimit -Sv 500000": 0, "ulimit -Sn 8": 0,
		"ulimit -Ss 67108864 2>/dev/null": 0, "ulimit -v 500000": 1, "ulimit -n 8": 1,
	} {
		result := lab.Try("bash", "-c", setting+"; exec gpuwrap --quiet -- sh -c 'exit 7'")
		if result.Code != 7 || strings.Count(result.Stderr, "\n") != warnings {
			t.Errorf("%s: %v", setting, result)
		}
	}
	if recorded := len(lab.List()); recorded != 4 {
		t.Errorf("%d runs were recorded, want 4", recorded)
	}
}

func TestKillingTheWrapperLeavesNothing(t *testing.T) {
	for name, job := range map[string][]string{"plain": nil, "own group": {"timeout", "600"}} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, steadyCard+"call Shutdown all hang\n")
			wrapper := lab.Start(slices.Concat([]string{"gpuwrap", "--"}, job,
				[]string{"sh", "-c", `echo $GPUWRAP_MARKS > marks; exec sleep 600`})...)
			marks := lab.AwaitFile("marks")
			lab.AwaitRows(1, "true")
			family := harness.Descendants(wrapper.PID)
			if len(family) < 4 {
				t.Fatalf("want the job, two witnesses and the recorder, got %v", family)
			}
			harness.Must(t, syscall.Kill(wrapper.PID, syscall.SIGKILL))
			for _, process := range family {
				lab.Await(process.Name+" to end", func() bool { return harness.State(process.PID) == "" })
			}
			if report := lab.Show(); report.State != "killed" || report.ExitCode != nil {
				t.Errorf("state %s, exit code %v", report.State, report.ExitCode)
			}
			if _, err := os.Stat(marks); err == nil {
				t.Errorf("%s is left", marks)
			}
		})
	}
}

func TestANormalEndLeavesNothing(t *testing.T) {
	lab := newLab(t, steadyCard)
	wrapper := lab.With("NVMLSIM_LOG="+lab.Path("calls")).Start("gpuwrap", "--", "sh", "-c",
		"echo $$ > pid; exec sleep 600")
	job := lab.AwaitPID("pid")
	lab.AwaitRows(1, "true")
	family := harness.Descendants(wrapper.PID)
	harness.Must(t, syscall.Kill(job, syscall.SIGTERM))
	wrapper.Wait()
	for _, process := range family {
		lab.Await(process.Name+" to end", func() bool { return harness.State(process.PID) == "" })
	}
	harness.Contains(t, lab.Read("calls"), "nvmlShutdown")
	if files := lab.Files(""); len(files) != 1 || filepath.Ext(files[0]) != ".parquet" {
		t.Errorf("the store has %v", files)
	}
}

func TestAsPID1ItReapsOrphans(t *testing.T) {
	lab := newLab(t, steadyCard)
	unshare := []string{"unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"}
	if exec.Command(unshare[0], append(unshare[1:], "true")...).Run() != nil {
		harness.Missing(t, "user and PID namespaces")
	}
	process := lab.Start(append(unshare, "gpuwrap", "--", "sh", "-c",
		`for i in 1 2 3; do (sleep 0.1 & echo $! >> orphans); done
		for pid in $(cat orphans); do while [ -e /proc/$pid ]; do sleep 0.05; done; done
		echo $PPID > parent; exec sleep 600`)...)
	if parent := lab.AwaitPID("parent"); parent != 1 {
		t.Fatalf("the wrapper is PID %d", parent)
	}
	harness.Must(t, syscall.Kill(harness.Descendants(process.PID)[0].PID, syscall.SIGTERM))
	if result := process.Wait(); result.Code != 143 {
		t.Errorf("PID 1 cannot die of a signal, so it must exit 143: %v", result)
	}
	if code := lab.Show().ExitCode; code == nil || *code != 143 {
		t.Errorf("recorded exit code %v", code)
	}
}
