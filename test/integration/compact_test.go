//go:build integration

package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

func TestCompactInAStoreThatUsersShare(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := harness.New(t, oneCard).Shareable()
	daemon, nobody, bin := lab.As("daemon"), lab.As("nobody"), lab.As("bin")
	daemon.Run("sh", "-c", "umask 022; gpuwrap -- true")
	nobody.Run("sh", "-c", "umask 077; gpuwrap -- true")
	// As the hooks leave it: a service account's, and closed to others.
	hooked := synth.Steady("slurm-lab-1", 1, time.Minute)
	harness.Must(t, hooked.Write(lab.Store))
	lab.Run("sh", "-c", "chown -R bin:bin store/ada && chmod 750 store/ada")
	views := func() (all string) {
		for _, reader := range []*harness.Lab{lab, daemon, nobody, bin} {
			all += reader.Run("gpureport", "list", "--format", "csv").String()
		}
		return all
	}
	before := views()

	harness.Contains(t, lab.As("sys").Try("gpureport", "compact").String(), "status 1", "as root")
	harness.Contains(t, daemon.Run("gpureport", "compact").String(), "compacted 1 run", "left out 2 other users")
	lab.Run("ln", "-s", lab.Path("bin"), "store/linked")
	harness.Contains(t, lab.Run("gpureport", "compact").String(), "compacted 2 runs", "linked as it is: it is a link")
	if after := views(); after != before {
		t.Errorf("the users saw\n%s\nand now see\n%s", before, after)
	}
	for dir, owner := range map[string]string{"daemon": "daemon", "nobody": "nobody", "ada": "bin"} {
		if strays := lab.Run("find", "store/"+dir, "!", "-user", owner, "-o", "-perm", "/022").Stdout; strays != "" {
			t.Errorf("not %s's alone: %s", owner, strays)
		}
	}
	for _, file := range strings.Fields(lab.Run("find", "store/nobody", "store/ada", "-type", "f").Stdout) {
		if daemon.Try("head", "-c1", file).Code == 0 {
			t.Errorf("another user can read %s", file)
		}
	}
}

func TestCompactOnAFullDisk(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := harness.New(t, oneCard)
	harness.Must(t, synth.Steady("slurm-lab-1", 4, time.Hour).Write(lab.Path("runs")))
	result := lab.Run("unshare", "--mount", "sh", "-c",
		`mkdir store && mount -t tmpfs -o size=1m small store && cp -a runs/. store
		gpureport show >before; cat /dev/zero >store/filler; truncate -s -8192 store/filler
		gpureport compact && exit 1
		gpureport show | cmp - before && ! find store -name '*.tmp' | grep . && rm store/filler &&
			gpureport compact && gpureport show | cmp - before`)
	harness.Contains(t, result.String(), "no space left", "needs room", "No run was lost", "compacted 1 run")
}
