//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// asNobody has the lab's commands run by a user with no privilege, who can read the binaries.
func asNobody(lab *harness.Lab) *harness.Lab {
	lab.T.Helper()
	harness.NeedRoot(lab.T)
	lab.Run("sh", "-ec", `mkdir bin; cp -l "$0"/gpuwrap "$0"/gpureport bin || cp "$0"/gpuwrap "$0"/gpureport bin`,
		harness.BinDir(lab.T))
	lab = lab.With("PATH=" + lab.Path("bin") + ":" + lab.Getenv("PATH"))
	lab.Prefix = []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}
	return lab
}

// condaPython gives a copy of an environment, which may be in a home that the job's user cannot enter.
func condaPython(lab *harness.Lab, version string) (prefix string) {
	python := harness.Tool(lab.T, "python"+strings.ReplaceAll(version, ".", ""), "python"+version)
	lab.Run("sh", "-c", `cp -al "$0" env 2>/dev/null || cp -aT "$0" env`, filepath.Dir(filepath.Dir(python)))
	return lab.Path("env")
}

// wantOwnStack runs own_stack.py with a command, and compares what is read of it with what it says itself.
func wantOwnStack(lab *harness.Lab, version string, python ...string) {
	lab.T.Helper()
	script, err := os.ReadFile("testdata/own_stack.py")
	harness.Must(lab.T, err)
	lab.Start(slices.Concat([]string{"gpuwrap", "--"}, python, []string{lab.Write("own_stack.py", string(script))})...)
	own := func(name string) (frames []string) {
		var said [][3]any
		harness.Must(lab.T, json.Unmarshal([]byte(lab.AwaitFile(name)), &said))
		for _, f := range said {
			frames = append(frames, fmt.Sprintf("%s (%s:%v)", f[0], f[1], f[2]))
		}
		return frames
	}
	main, thread := own("main.json"), own("thread.json")
	lab.Await("the journal", func() bool { return len(lab.Files(".journal")) > 0 })
	read := lab.Stacks("--now").Groups[0].Processes[0]
	// The innermost frame is the one that wrote the rest down.
	outer := func(frames string) string {
		_, callers, _ := strings.Cut(regexp.MustCompile(`\(.*/`).ReplaceAllString(frames, "("), "\n")
		return callers
	}
	if got := outer(strings.Join(read.Frames, "\n")); read.Python != version || got != strings.Join(main, "\n") {
		lab.T.Errorf("Python %s (%s) read as\n%s\nwant\n%s", read.Python, read.Problem, got, strings.Join(main, "\n"))
	}
	if got := outer(strings.Join(read.ThreadFrames, "\n")); got != strings.Join(thread, "\n") {
		lab.T.Errorf("the thread read as\n%s\nwant\n%s", got, strings.Join(thread, "\n"))
	}
}

func TestStacksOfEachPython(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.10", "3.11", "3.12", "3.13", "3.14"} {
		t.Run("conda-forge "+version, func(t *testing.T) {
			t.Parallel()
			lab := harness.New(t, fourCards)
			python := condaPython(lab, version) + "/bin/python"
			wantOwnStack(asNobody(lab), version, python)
		})
	}
	t.Run("Debian", func(t *testing.T) {
		t.Parallel()
		lab := harness.New(t, fourCards)
		version := lab.Run("/usr/bin/python3", "-c", "import sys; print('3.%d' % sys.version_info[1], end='')").Stdout
		wantOwnStack(asNobody(lab), version, "/usr/bin/python3")
	})
}

// The interpreter is at a path that only the container has, in a PID namespace of its own.
func TestStacksThroughApptainer(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, fourCards)
	prefix := condaPython(lab, "3.12")
	apptainer := harness.Tool(t, "apptainer", "apptainer")
	lab.Run("sh", "-c", `cp -al "$0" apptainer 2>/dev/null || cp -aT "$0" apptainer`,
		filepath.Dir(filepath.Dir(apptainer)))
	image := lab.Busybox("image")
	lab.Run("sh", "-ec", `ldd "$0"/bin/python "$0"/lib/python3.12/lib-dynload/*.so | grep -o '[[:space:]]/lib[^ ]*' |
sort -u | xargs cp -L --parents -t "$1"; mkdir -p "$1"/opt; mv "$0" "$1"/opt/python`, prefix, image)
	lab = asNobody(lab.With("PATH="+lab.Getenv("PATH")+":"+lab.Path("apptainer/bin"), "APPTAINER_QUIET=true",
		"APPTAINER_CONFIGDIR="+lab.Path("config")))
	wantOwnStack(lab, "3.12", "apptainer", "exec", "--userns", "--pid", "--no-home", image, "/opt/python/bin/python")
}
