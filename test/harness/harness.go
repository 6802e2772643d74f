// Package harness runs the built commands on the NVML simulator, for end-to-end tests.
package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Root is the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// made runs make once for each target, and never at the same time as another test process does.
var made sync.Map

func build(t testing.TB, target string) {
	t.Helper()
	once, _ := made.LoadOrStore(target, sync.OnceValue(func() error {
		lock, err := os.Open(filepath.Join(Root(), "Makefile"))
		if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }()
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
			return err
		}
		if output, err := exec.Command("make", "-s", "-C", Root(), target).CombinedOutput(); err != nil {
			return fmt.Errorf("make %s: %w\n%s", target, err, output)
		}
		return nil
	}))
	Must(t, once.(func() error)())
}

// BinDir holds the commands as they are shipped.
func BinDir(t testing.TB) string {
	t.Helper()
	build(t, "build")
	return filepath.Join(Root(), "bin")
}

// RaceBinDir holds gpuwrap built with the race detector.
func RaceBinDir(t testing.TB) string {
	t.Helper()
	build(t, "build-race")
	return filepath.Join(Root(), "build", "race")
}

// SimulatorDir holds libnvidia-ml.so.1, and in old/ one without NVML's newer symbols.
func SimulatorDir(t testing.TB) string {
	t.Helper()
	build(t, "simulator")
	return filepath.Join(Root(), "build", "nvmlsim")
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Missing skips a test that lacks something or, in CI, fails it.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("GPUWRAP_TEST_STRICT") != "" {
		t.Fatalf("needs %s, which CI must provide", what)
	}
	t.Skipf("needs %s", what)
}

// NeedRoot is for tests that make namespaces, mounts or other users' files.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// Tool finds a program in a conda environment that scripts/install-tools made or, failing that, on PATH.
func Tool(t testing.TB, environment, name string) string {
	t.Helper()
	cache, _ := os.UserCacheDir()
	path := filepath.Join(cmp.Or(os.Getenv("GPUWRAP_TOOLS"), filepath.Join(cache, "gpuwrap-tools")),
		environment, "bin", name)
	if _, err := os.Stat(path); err == nil && environment != "" {
		return path
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" (scripts/install-tools installs it)")
	}
	return path
}

// PublicLog is the path of a real log from a public repository. These are other people's files, so they are
// not in the checkout, and the test is skipped without them.
func PublicLog(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("GPUWRAP_TEST_LOGS"), filepath.Join(Root(), "..", "shared", "logs")), name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs the public log %s; set GPUWRAP_TEST_LOGS to its folder", name)
	}
	return path
}
