//go:build integration

package integration

import (
	"strconv"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// marksProgram is Python in which mark(tokens) is the snippet of docs/sensors.md, less its catching of errors.
const marksProgram = `import os, time
def mark(tokens):
    with open(os.environ.get("GPUWRAP_MARKS", os.devnull), "a") as marks:
        marks.write(f"work {tokens}\n")
def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)
def fill(directory):
    os.system(f"cat /dev/zero >>{directory}/filler 2>/dev/null")
def mark_until_moved():
    count = 0
    while not os.path.islink(os.environ["GPUWRAP_MARKS"]):
        mark(1)
        count += 1
        time.sleep(0.0001)
    return count
`

func asUserID(id string, command ...string) []string {
	return append([]string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups"}, command...)
}

// markingLab returns the command of a job that becomes user 1 and runs a Python program.
func markingLab(t *testing.T, program string) (*harness.Lab, []string) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := harness.New(t, "cards 1 h100\n")
	// Python may be installed where only root can go, so it starts first.
	script := lab.Write("job.py", marksProgram+"mark(1)\nos.setgroups([])\nos.setgid(1)\nos.setuid(1)\n"+program)
	return lab, []string{"gpuwrap", "--", harness.Tool(t, "pytorch", "python"), script}
}

func TestMarksAfterAChangeOfUserArePrivate(t *testing.T) {
	lab, job := markingLab(t, "mark(2)\nopen('path', 'w').write(os.environ['GPUWRAP_MARKS'])\nawait_file('stop')")
	wrapper := lab.Start(job...)
	path := lab.AwaitFile("path")
	if listed := lab.Try(asUserID("2", "find", "/dev/shm")...).Stdout; strings.Contains(listed, path) || listed == "" {
		t.Errorf("another user lists:\n%s", listed)
	}
	if result := lab.Try(asUserID("2", "cat", path)...); result.Code == 0 {
		t.Error("another user can read the marks")
	}
	lab.Write("stop", "")
	if result := wrapper.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	harness.Near(t, "the work", lab.Show().Work, 3, 0)
}

func TestMarksAfterAChangeOfUserOnFullFileSystems(t *testing.T) {
	const mounts = `mount -t tmpfs -o size=16m tmpfs /dev/shm; mount -t tmpfs -o size=16m tmpfs /var/tmp; `
	const steady = "for _ in range(40000): mark(1)\n"
	t.Run("/dev/shm", func(t *testing.T) {
		lab, job := markingLab(t, "fill('/dev/shm')\nn = mark_until_moved()\n"+steady+"print(n + 40001)")
		result := lab.Run(append([]string{"unshare", "-m", "sh", "-ec", mounts + `"$@"`, "-"}, job...)...)
		written, err := strconv.ParseFloat(strings.TrimSpace(result.Stdout), 64)
		harness.Must(t, err)
		harness.Near(t, "the work", lab.Show().Work, written, 0)
	})
	t.Run("all of them", func(t *testing.T) {
		lab, job := markingLab(t, "fill('/dev/shm')\nfill('/var/tmp')\nmark_until_moved()\n"+steady)
		// The lab is in /tmp, and the checkout and the tools may be.
		const smallTmp = `mount --rbind /tmp /mnt; mount -t tmpfs -o size=1m tmpfs /tmp
			find /mnt -mindepth 1 -maxdepth 1 ! -name 'gpuwrap-marks-*' -exec ln -s -t /tmp {} + || true; `
		result := lab.Run(append([]string{"unshare", "-m", "sh", "-ec", mounts + smallTmp + `"$@"`, "-"}, job...)...)
		harness.Contains(t, result.Stderr, "marks were not recorded")
	})
}

func TestMarksInAContainerWithItsOwnSharedMemory(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := harness.New(t, "cards 1 h100\n")
	runtime := lab.Write("apptainer", `#!/bin/sh
exec unshare --mount sh -ec 'mount -t tmpfs none /dev/shm; echo work 1 >>$GPUWRAP_MARKS'
`)
	if result := lab.Try("gpuwrap", "--", runtime); result.Code != 0 {
		t.Errorf("a mark failed the job: %v", result)
	}
}
