//go:build integration

package integration

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// grantByDefault does what "setfacl -d -m u:UID:rx" does to a directory of mode 1777.
func grantByDefault(lab *harness.Lab, dir string, uid uint32) {
	const noID = 1<<32 - 1
	acl, err := binary.Append(binary.LittleEndian.AppendUint32(nil, 2), binary.LittleEndian, []struct {
		Tag, Permissions uint16
		ID               uint32
	}{{0x01, 7, noID}, {0x02, 5, uid}, {0x04, 7, noID}, {0x10, 7, noID}, {0x20, 7, noID}})
	harness.Must(lab.T, err)
	if err := unix.Setxattr(dir, "system.posix_acl_default", acl, 0); err != nil {
		harness.Missing(lab.T, "ACLs: "+err.Error())
	}
}

// The writer and the stranger have one primary group, as all users do at many sites.
// The writer is not among the admins.
func TestOnlyThoseWhomTheAdminChoseCanRead(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	const adminID = 4242
	byGroup := func(lab *harness.Lab) { lab.Run("sh", "-c", "chgrp 4242 store && chmod 3777 store") }
	byACL := func(lab *harness.Lab) { grantByDefault(lab, lab.Store, adminID) }
	for name, c := range map[string]struct {
		grant      func(*harness.Lab)
		adminReads int
	}{
		"nobody": {func(*harness.Lab) {}, 0},
		"group":  {byGroup, 1},
		"ACL":    {byACL, 1},
		"both":   {func(lab *harness.Lab) { byGroup(lab); byACL(lab) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab := harness.New(t, oneCard).Shareable()
			c.grant(lab)
			writer, stranger, admin := lab.As("daemon"), lab.As("bin"), lab.With("USER=admin")
			admin.Prefix = []string{"setpriv", "--reuid", "4242", "--regid", "4242", "--clear-groups"}
			for i, umask := range []string{"077", "0", "022"} {
				for _, command := range []string{"gpuwrap -- true", "gpureport compact"} {
					if result := writer.Run("sh", "-c",
						"umask "+umask+"; "+command); strings.Contains(result.Stderr, "warning") {
						t.Errorf("%s: %v", command, result)
					}
					if got := len(admin.List()); got != c.adminReads*(i+1) {
						t.Errorf("after %s with umask %s, the admin sees %d runs", command, umask, got)
					}
					for _, file := range lab.Files("") {
						if stranger.Try("head", "-c1", file).Code == 0 {
							t.Errorf("another user can read %s", file)
						}
					}
				}
			}
			harness.Contains(t, stranger.Run("gpureport", "list").Stderr, "left out the private runs of 1 other user")
			if c.adminReads > 0 {
				admin.Run("sh", "-c", "gpureport show && cat store/daemon/_summaries/*/runs.parquet")
			}
		})
	}
}

func TestADirectoryThatWasOpenToAllIsClosed(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	for _, modes := range []string{"go+rX", "g+rX"} {
		lab := harness.New(t, oneCard).Shareable()
		writer, stranger := lab.As("daemon"), lab.As("bin")
		writer.Run("sh", "-c",
			"gpuwrap -- true && gpureport compact && gpuwrap -- true && chmod -R "+modes+" store/daemon")
		before := len(stranger.List())
		writer.Run("gpuwrap", "--", "true")
		if after := len(stranger.List()); before != 2 || after != 0 {
			t.Errorf("%s: another user saw %d runs, and now %d", modes, before, after)
		}
		harness.Contains(t, writer.Run("gpureport", "compact").Stdout, "compacted 2 runs")
	}
}

func TestDeletingWorksOnAFullDisk(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	const fill = "cat /dev/zero >store/filler"
	const noInodes = "i=0; while touch store/filler$i; do i=$((i+1)); done"
	for name, prepare := range map[string]string{
		"loose":                fill,
		"compacted":            "gpureport compact; " + fill,
		"loose, no inodes":     noInodes,
		"compacted, no inodes": "gpureport compact; " + noInodes,
		"only the index frees": "gpureport compact; rm -r store/ada/_summaries; " + fill,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lab := harness.New(t, oneCard).With("TZ=UTC")
			for id, length := range map[string]time.Duration{
				"slurm-lab-1": time.Minute, "slurm-lab-2": 48 * time.Hour,
			} {
				run := synth.Steady(id, 1, length)
				run.Interval = length / 60
				harness.Must(t, run.Write(lab.Path("runs")))
			}
			result := lab.Run("unshare", "--mount", "sh", "-c",
				`mkdir store && mount -t tmpfs -o size=1m,nr_inodes=40 small store
				cp -a runs/. store; `+prepare+`; set -e
				gpureport compact --delete-older-than 2026-03-03
				gpureport list --format csv >left; gpureport show 2>>left
				gpureport compact --delete-older-than 0s --yes
				find store -name '*.parquet' >>left`)
			left := lab.Read("left")
			if strings.Count(result.Stdout, "deleted 1 run") != 2 || strings.Count(left, "\n") != 2 ||
				!strings.Contains(left, "slurm-lab-2") {
				t.Errorf("%v\nleft: %s", result, left)
			}
		})
	}
}
