//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const (
	oneCard = "cards 1 h100\nphase all 1 util=80 power=300\n"
	healthy = syscall.Errno(0)
	hung    = syscall.Errno(1 << 20)
	// interrupted fails two calls in three, as signals would.
	interrupted = syscall.EINTR
)

// sickFS passes a directory through, and fails or hangs whatever would change it.
type sickFS struct {
	fuse.RawFileSystem
	fault atomic.Uintptr
	calls atomic.Int64
	// syncHangs is a busy disk, which takes writes into memory at once.
	syncHangs atomic.Bool
}

func (s *sickFS) set(fault syscall.Errno) { s.fault.Store(uintptr(fault)) }

func hangWhile(cancel <-chan struct{}, holds func() bool) fuse.Status {
	for holds() {
		select {
		case <-cancel:
			return fuse.EINTR
		case <-time.After(20 * time.Millisecond):
		}
	}
	return fuse.OK
}

func (s *sickFS) gate(cancel <-chan struct{}) fuse.Status {
	if status := hangWhile(cancel, func() bool { return syscall.Errno(s.fault.Load()) == hung }); !status.Ok() {
		return status
	}
	fault := syscall.Errno(s.fault.Load())
	if fault == interrupted && s.calls.Add(1)%3 == 0 {
		return fuse.OK
	}
	return fuse.Status(fault)
}

func (s *sickFS) Rename(cancel <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	if syscall.Errno(s.fault.Load()) == interrupted && !s.gate(cancel).Ok() {
		return fuse.EINTR
	}
	return s.RawFileSystem.Rename(cancel, in, from, to)
}

func (s *sickFS) Mkdir(cancel <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	if status := s.gate(cancel); !status.Ok() {
		return status
	}
	return s.RawFileSystem.Mkdir(cancel, in, name, out)
}

func (s *sickFS) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	if status := s.gate(cancel); !status.Ok() {
		return status
	}
	status := s.RawFileSystem.Create(cancel, in, name, out)
	out.OpenFlags, out.BackingID = out.OpenFlags&^fuse.FOPEN_PASSTHROUGH, 0 // or the kernel would write past us
	return status
}

func (s *sickFS) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	if status := s.gate(cancel); !status.Ok() {
		return 0, status
	}
	return s.RawFileSystem.Writev(cancel, in, data)
}

func (s *sickFS) Fsync(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	if status := hangWhile(cancel, s.syncHangs.Load); !status.Ok() {
		return status
	}
	return s.RawFileSystem.Fsync(cancel, in)
}

// mountSickStore returns a lab whose wrappers write through the mount. The given lab reads what got through.
func mountSickStore(lab *harness.Lab) (*harness.Lab, *sickFS) {
	harness.NeedRoot(lab.T)
	mount := lab.Path("mount")
	lab.Run("mkdir", mount, lab.Store)
	root, err := fs.NewLoopbackRoot(lab.Store)
	harness.Must(lab.T, err)
	options := fuse.MountOptions{DirectMountStrict: true}
	sick := &sickFS{RawFileSystem: fs.NewNodeFS(root, &fs.Options{MountOptions: options})}
	server, err := fuse.NewServer(sick, mount, &options)
	harness.Must(lab.T, err)
	go server.Serve()
	harness.Must(lab.T, server.WaitMount())
	lab.T.Cleanup(func() {
		sick.set(healthy)
		sick.syncHangs.Store(false)
		_ = syscall.Unmount(mount, syscall.MNT_DETACH)
	})
	return lab.With("GPUWRAP_DIR="+mount, "GPUWRAP_INTERVAL=50ms"), sick
}

func TestSickStorage(t *testing.T) {
	t.Parallel()
	for says, fault := range map[string]syscall.Errno{
		"does not answer": hung, "no space left": syscall.ENOSPC, "quota exceeded": syscall.EDQUOT,
		"read-only": syscall.EROFS,
	} {
		for _, course := range []string{"from the start", "from mid-run", "for a while"} {
			t.Run(says+" "+course, func(t *testing.T) {
				t.Parallel()
				lab := harness.New(t, oneCard)
				mounted, sick := mountSickStore(lab.Racing())
				spool := lab.With("GPUWRAP_DIR=" + lab.Path("gpuwrap-spool-0"))
				if course == "from the start" {
					sick.set(fault)
				}
				wrapper := mounted.Start("gpuwrap", "--", "sh", "-c", harness.Until("stop")+"; echo out; exit 7")
				if course != "from the start" {
					lab.AwaitRows(5, "true")
					sick.set(fault)
				}
				spool.AwaitRows(20, "true")
				if course == "for a while" {
					spooled := spool.Number("max(seq) + 1 FROM samples")
					sick.set(healthy)
					lab.AwaitRows(spooled+10, "true")
				}
				lab.Write("stop", "")
				result := wrapper.Wait()
				if result.Code != 7 || result.Stdout != "out\n" || strings.Count(result.Stderr, "warning") != 1 ||
					!strings.Contains(result.Stderr, says) {
					t.Fatal(result)
				}
				if course != "for a while" {
					sick.set(healthy)
					mounted.Run("sh", "-c", regexp.MustCompile(`gpuwrap unspool .*`).FindString(result.Stderr))
				}
				harness.WantEveryTickOnce(lab)
				if report := lab.Show(); report.State != "failed" || len(spool.List()) != 0 {
					t.Errorf("%+v", report)
				}
			})
		}
	}
}

func TestInterruptedCallsAreRepeated(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, oneCard)
	mounted, sick := mountSickStore(lab)
	sick.set(interrupted)
	if result := mounted.Run("gpuwrap", "--", "sleep", "0.2"); strings.Contains(result.Stderr, "cannot write") ||
		sick.calls.Load() == 0 {
		t.Error(result)
	}
	lab.Await("the Parquet file", func() bool { return len(lab.Files(".parquet")) == 1 })
	harness.WantEveryTickOnce(lab)
}

func TestAStoreThatHangsAsTheJobEnds(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, oneCard)
	mounted, sick := mountSickStore(lab)
	wrapper := mounted.Start("gpuwrap", "--interval", "1h", "--", "sh", "-c", harness.Until("stop")+"; exit 7")
	lab.AwaitRows(1, "true")
	sick.set(hung)
	lab.Write("stop", "")
	result := wrapper.Wait()
	sick.set(healthy)
	harness.Contains(t, result.Stderr, "does not answer")
	mounted.Run("gpuwrap", "unspool", lab.Path("gpuwrap-spool-0"))
	if report := lab.Show(); result.Code != 7 || report.State != "failed" || report.GPUs[0].Samples != 2 {
		t.Errorf("%v\n%+v", result, report)
	}
}

func TestASlowSealKeepsTheLastLines(t *testing.T) {
	t.Parallel()
	for where, says := range map[string]string{"store": "the store was too slow", "spool": "gpuwrap unspool"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			lab := harness.New(t, oneCard)
			mounted, sick := mountSickStore(lab)
			written, dir := lab, lab.Path("mount")
			if where == "spool" {
				mounted = mounted.With("GPUWRAP_DIR="+lab.Write("a-file", ""), "GPUWRAP_SPOOL="+dir)
				written, dir = lab.With("GPUWRAP_DIR="+lab.Store+"/gpuwrap-spool-0"), dir+"/gpuwrap-spool-0"
			}
			sick.syncHangs.Store(true)
			wrapper := mounted.Start("gpuwrap", "--", "sh", "-c", harness.Until("stop")+"; exit 7")
			written.AwaitRows(5, "true")
			lab.Write("stop", "")
			result := wrapper.Wait()
			harness.Contains(t, result.Stderr, says, "status 7", " --dir "+dir+"\n")
			if result.Code != 7 || strings.Count(result.Stderr, "warning") != 1 || written.Show().State != "failed" {
				t.Error(result)
			}
			if where == "spool" {
				written = lab.With("GPUWRAP_DIR=" + lab.Path("recovered"))
				written.Run("gpuwrap", "unspool", dir)
			}
			harness.WantEveryTickOnce(written)
		})
	}
}

func TestAStoreThatUsersShare(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := harness.New(t, oneCard).Shareable().With("GPUWRAP_RUN=same-name")
	lab.As("daemon").Run("sh", "-c", "umask 0; gpuwrap -- true")
	lab.As("nobody").Run("sh", "-c", "umask 077; gpuwrap -- true")
	if mine := lab.As("daemon").Run("gpureport", "list"); len(lab.List()) != 2 ||
		mine.Stderr != "gpureport: left out the private runs of 1 other user\n" ||
		lab.As("daemon").Show().User != "daemon" {
		t.Errorf("%v", mine)
	}
	if lab.As("nobody").Try("touch", "store/daemon/intruder").Code == 0 {
		t.Error("one user can write among another's runs")
	}

	// Another user gets there first, with a directory that is open to all.
	lab.As("daemon").Run("mkdir", "-m", "777", "store/bin")
	harness.Contains(t, lab.As("bin").Run("gpuwrap", "--", "true").Stderr, "belongs to another user")
	if entries, _ := os.ReadDir(filepath.Join(lab.Store, "bin")); len(entries) != 0 {
		t.Errorf("it wrote %v", entries)
	}

	unreadable := lab.Files(".parquet")[0]
	harness.Must(t, os.Chmod(unreadable, 0))
	harness.Contains(t, lab.As("daemon").Run("gpureport", "list").Stderr, unreadable, "permission denied")
}

func TestOtherUsersOnTheCardAreNamed(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	lab := harness.New(t, fourCards).Shareable()
	lab.Run("mkdir", "-m", "777", "processes")
	lab = lab.With("NVMLSIM_PROCESSES="+lab.Path("processes"), "CUDA_VISIBLE_DEVICES=1")
	const onCard = "touch processes/1.$$.100; exec sleep 600"
	lab.As("daemon").Start("sh", "-c", onCard)
	lab.As("nobody").Start("gpuwrap", "--interval", "100ms", "--", "sh", "-c", onCard)
	lab.AwaitRows(1, "other_processes = 1 AND job_mem_used_mib = 100")
	// elsewhere a PID proves no owner
	if namespace, _ := os.Readlink("/proc/self/ns/pid"); namespace == "pid:[4026531836]" {
		if gpu := lab.Show().GPUs[0]; strings.Join(gpu.OtherUsers, ",") != "daemon" || !gpu.PowerShared {
			t.Errorf("%+v", gpu)
		}
	}
}
