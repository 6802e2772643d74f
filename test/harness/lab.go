package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience is how long a test waits for something that must happen. It is long so that a busy machine fails nothing.
const Patience = 3 * time.Minute

// Lab is a scratch directory, a store and a clean environment, in which commands see simulated cards.
type Lab struct {
	T     testing.TB
	Dir   string // the working directory, which any user can enter
	Store string
	Env   []string // a later entry overrides an earlier one
	// Prefix goes before every command, to run it somewhere else.
	Prefix []string
}

// New makes a lab with the given scenario.
func New(t testing.TB, scenario string) *Lab {
	t.Helper()
	dir, err := os.MkdirTemp("", "gpuwrap-test-")
	Must(t, errors.Join(err, os.Chmod(dir, 0o777|os.ModeSticky)))
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwX", dir).Run()
		_ = os.RemoveAll(dir)
	})
	lab := &Lab{T: t, Dir: dir, Store: filepath.Join(dir, "store")}
	lab.Env = []string{
		"PATH=" + BinDir(t) + ":" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "TZ=UTC", "LANG=C.UTF-8",
		"GPUWRAP_DIR=" + lab.Store, "GPUWRAP_CONFIG=" + os.DevNull, "GPUWRAP_HOST_ROOT=" + filepath.Join(dir, "host"),
		"LD_LIBRARY_PATH=" + SimulatorDir(t), "NVMLSIM_SCENARIO=" + lab.Write("scenario.sim", scenario),
	}
	return lab
}

// With returns the same lab with more variables.
func (l *Lab) With(variables ...string) *Lab {
	other := *l
	other.Env = slices.Concat(l.Env, variables)
	return &other
}

// Racing returns the same lab with a gpuwrap whose data races fail the test.
func (l *Lab) Racing() *Lab {
	l.T.Cleanup(func() {
		reports, _ := filepath.Glob(l.Path("race.*"))
		for _, report := range reports {
			l.T.Errorf("data race:\n%s", l.Read(filepath.Base(report)))
		}
	})
	return l.With("PATH="+RaceBinDir(l.T)+":"+l.Getenv("PATH"), "GORACE=atexit_sleep_ms=0 log_path="+l.Path("race"))
}

// StartingNow returns the same lab with the scenario's clock started, for all processes alike.
func (l *Lab) StartingNow() *Lab {
	return l.With(fmt.Sprintf("NVMLSIM_EPOCH=%.6f", float64(time.Now().UnixMicro())/1e6))
}

// Getenv reads the lab's environment.
func (l *Lab) Getenv(name string) string {
	for _, entry := range slices.Backward(l.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Path is a name in the lab's directory.
func (l *Lab) Path(name string) string { return filepath.Join(l.Dir, name) }

// Write makes an executable file in the lab's directory, and returns its path.
func (l *Lab) Write(name, contents string) string {
	l.T.Helper()
	// A process forked meanwhile would hold the file open, and running it would fail as busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Must(l.T, errors.Join(os.MkdirAll(filepath.Dir(l.Path(name)), 0o755),
		os.WriteFile(l.Path(name), []byte(contents), 0o755)))
	return l.Path(name)
}

// Read is empty if the file does not exist.
func (l *Lab) Read(name string) string {
	data, _ := os.ReadFile(l.Path(name))
	return string(data)
}

// Files lists the store's files with a suffix.
func (l *Lab) Files(suffix string) []string {
	paths, _ := filepath.Glob(filepath.Join(l.Store, "*", "*", "*"+suffix))
	return paths
}

// Command finds the program on the lab's PATH.
func (l *Lab) Command(args ...string) *exec.Cmd {
	args = slices.Concat(l.Prefix, args)
	command := exec.Command(args[0], args[1:]...)
	for _, dir := range filepath.SplitList(l.Getenv("PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, args[0])); err == nil && !strings.Contains(args[0], "/") {
			command.Path, command.Err = path, nil
			break
		}
	}
	command.Dir, command.Env = l.Dir, l.Env
	return command
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         syscall.WaitStatus
	Code           int // as a shell shows it
}

func (r Result) String() string {
	return fmt.Sprintf("status %d\nstdout: %s\nstderr: %s", r.Code, r.Stdout, r.Stderr)
}

// Process is a command that is running, in a process group of its own unless it asked otherwise.
type Process struct {
	PID int
	// Wait may be called more than once.
	Wait func() Result
}

// Start runs a command in the background. It is killed when the test ends, or after Patience three times over.
func (l *Lab) Start(args ...string) *Process { return l.StartCommand(l.Command(args...)) }

// StartCommand is Start for a command that the test has adjusted.
func (l *Lab) StartCommand(command *exec.Cmd) *Process {
	l.T.Helper()
	var stdout, stderr bytes.Buffer
	if command.Stdout == nil {
		command.Stdout = &stdout
	}
	if command.Stderr == nil {
		command.Stderr = &stderr
	}
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
	command.WaitDelay = 5 * time.Second
	Must(l.T, command.Start())
	kill := func() {
		if command.Process.Signal(syscall.Signal(0)) == nil {
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
			_ = command.Process.Kill()
		}
	}
	timeout := time.AfterFunc(3*Patience, kill)
	process := &Process{PID: command.Process.Pid, Wait: sync.OnceValue(func() Result {
		_ = command.Wait()
		if !timeout.Stop() {
			l.T.Errorf("%q was killed for taking too long", command.Args)
		}
		status := command.ProcessState.Sys().(syscall.WaitStatus)
		result := Result{stdout.String(), stderr.String(), status, status.ExitStatus()}
		if status.Signaled() {
			result.Code = 128 + int(status.Signal())
		}
		return result
	})}
	l.T.Cleanup(func() { kill(); process.Wait() })
	return process
}

// Try runs a command that may fail.
func (l *Lab) Try(args ...string) Result { return l.Start(args...).Wait() }

// Run runs a command that must succeed.
func (l *Lab) Run(args ...string) Result {
	l.T.Helper()
	result := l.Try(args...)
	if result.Code != 0 {
		l.T.Fatalf("%q: %v", args, result)
	}
	return result
}

// JSON runs a command and decodes what it prints.
func JSON[T any](l *Lab, args ...string) (value T) {
	l.T.Helper()
	result := l.Run(args...)
	if err := json.Unmarshal([]byte(result.Stdout), &value); err != nil {
		l.T.Fatalf("%q: %v\n%v", args, err, result)
	}
	return value
}

// Await polls until something holds.
func (l *Lab) Await(what string, holds func() bool) {
	l.T.Helper()
	for deadline, pause := time.Now().Add(Patience),
		5*time.Millisecond; !holds(); pause = min(pause*3/2, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			l.T.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// AwaitFile waits for a file in the lab's directory to have contents, and returns them.
func (l *Lab) AwaitFile(name string) string {
	l.T.Helper()
	l.Await(name, func() bool { return l.Read(name) != "" })
	return strings.TrimSpace(l.Read(name))
}

// Near fails the test unless got is known, and within a share of want.
func Near(t testing.TB, what string, got *float64, want, share float64) {
	t.Helper()
	if got == nil {
		t.Errorf("%s is unknown, want %g", what, want)
	} else if !(math.Abs(*got-want) <= math.Abs(want)*share+1e-9) {
		t.Errorf("%s = %g, want %g ± %g%%", what, *got, want, share*100)
	}
}

// CounterError is the share by which energy may be off, over some seconds that are made of so many stretches of rows.
// A card's counter moves every 100 ms, so each stretch can gain or lose that much, however short it is.
func CounterError(stretches int, seconds float64) float64 { return float64(stretches) * 0.1 / seconds }

// Contains fails the test unless text has every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("missing %q in:\n%s", part, text)
		}
	}
}
