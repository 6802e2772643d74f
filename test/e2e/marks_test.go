package e2e

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// markingJob runs a script that fails if a mark does, and prints how many it made. It opens the file for each.
func markingJob(script string) []string {
	const functions = `n=0
		mark() { for i in $(seq $1); do echo work 1 >>$GPUWRAP_MARKS; done; n=$((n + $1)); }
		fill() { cat /dev/zero >/dev/shm/filler 2>&- || true; }
		`
	return []string{"gpuwrap", "--", "sh", "-ec", functions + script + "; echo $n"}
}

func TestABurstOfMarksAtTheEndIsCountedWhole(t *testing.T) {
	lab := newLab(t, steadyCard)
	lab.Run("gpuwrap", "--", "sh", "-c",
		`(seq 500 | sed 's/$/\nwork 2/'; yes work 1 | head -n 1000000) >>$GPUWRAP_MARKS`)
	harness.Near(t, "the work", lab.Show().Work, 1_001_000, 0)
}

func TestMarksOnAFullFileSystem(t *testing.T) {
	const untilMoved = "until [ -L $GPUWRAP_MARKS ]; do mark 100; done; "
	for name, c := range map[string]struct{ mount, script string }{
		"from the start": {"size=16m", "mark 50000"},
		"nearly":         {"size=1m", "fill; mark 50000"},
		"later":          {"size=16m", "sleep 1.5; fill; " + untilMoved + "mark 50000"},
	} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			if exec.Command("unshare", "-rm", "true").Run() != nil {
				harness.Missing(t, "user and mount namespaces")
			}
			script := "mount -t tmpfs -o " + c.mount + " tmpfs /dev/shm; "
			if name == "from the start" {
				script += "cat /dev/zero >/dev/shm/filler || true; "
			}
			script += `"$@"; ls -A /dev/shm >left`
			result := lab.Run(append([]string{"unshare", "-rm", "sh", "-ec", script, "-"}, markingJob(c.script)...)...)
			written, err := strconv.ParseFloat(strings.TrimSpace(result.Stdout), 64)
			harness.Must(t, err)
			harness.Near(t, "the work", lab.Show().Work, written, 0)
			if left := lab.Read("left"); left != "filler\n" {
				t.Errorf("/dev/shm is left with %q", left)
			}
		})
	}
}

func TestMarksWaitForARecorder(t *testing.T) {
	lab := newLab(t, steadyCard)
	wrapper := lab.Start(markingJob(harness.Until("go") + "; mark 60000; echo >marked; " + harness.Until("stop"))...)
	recorder := lab.AwaitRecorder(wrapper.PID)
	lab.AwaitRows(1, "true")
	sendTo(syscall.SIGSTOP, recorder)
	lab.Write("go", "")
	lab.AwaitFile("marked")
	sendTo(syscall.SIGKILL, recorder)
	lab.Await("a new recorder", func() bool { return lab.AwaitRecorder(wrapper.PID) != recorder })
	lab.Write("stop", "")
	if result := wrapper.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	harness.Near(t, "the work", lab.Show().Work, 60000, 0)
}

func TestAProcessThatOutlivesTheWrapperCanStillMark(t *testing.T) {
	lab := newLab(t, steadyCard)
	orphan := "(" + harness.Until("go") +
		`; echo work 1 >>$GPUWRAP_MARKS; echo $? >status; rm $GPUWRAP_MARKS) >&- 2>&- &`
	lab.Run("gpuwrap", "--", "sh", "-c", orphan)
	lab.Write("go", "")
	if status := lab.AwaitFile("status"); status != "0" {
		t.Errorf("the mark gave status %s", status)
	}
}
