//go:build integration

package integration

import (
	"context"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// delayedFile is never cached, and takes a while over each read.
type delayedFile struct {
	fs.MemRegularFile
	delay time.Duration
}

func (f *delayedFile) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, 0
}

func (f *delayedFile) Read(ctx context.Context, h fs.FileHandle, to []byte, at int64) (fuse.ReadResult, syscall.Errno) {
	time.Sleep(f.delay)
	return f.MemRegularFile.Read(ctx, h, to, at)
}

// mountData serves data/quick and data/slow.
func mountData(lab *harness.Lab) {
	root := &fs.Inode{}
	addFiles := func(ctx context.Context) {
		for name, delay := range map[string]time.Duration{"quick": 0, "slow": 500 * time.Millisecond} {
			file := &delayedFile{delay: delay}
			file.Data, file.Attr.Mode = make([]byte, 128<<10), 0o444
			root.AddChild(name, root.NewPersistentInode(ctx, file, fs.StableAttr{}), false)
		}
	}
	harness.Must(lab.T, os.Mkdir(lab.Path("data"), 0o755))
	_, err := fs.Mount(lab.Path("data"), root, &fs.Options{
		MountOptions: fuse.MountOptions{DirectMountStrict: true, AllowOther: true, MaxWrite: 1 << 20}, OnAdd: addFiles,
	})
	harness.Must(lab.T, err)
	lab.T.Cleanup(func() { _ = syscall.Unmount(lab.Path("data"), syscall.MNT_DETACH) })
}

func TestDDPJobsAreDiagnosedFromTheHost(t *testing.T) {
	t.Parallel()
	cluster := startDDPCluster(t, mountData)
	cases := []struct {
		name, flags, kind string
		says              []string
		job               string
	}{
		{name: "a light loader", flags: "--workers 8"},
		{name: "quick storage", flags: "--data data/quick"},
		{name: "memory that is freed", flags: "--log-mib 6"},
		{name: "a leak", flags: "--log-mib 6 --leak", kind: "host_memory",
			says: []string{"grew steadily", "reaches its limit of 2.0 GiB in another", "leak"}},
		{name: "slow storage", flags: "--data data/slow --steps 12", kind: "io_bound",
			says: []string{"waited for storage", "MiB/s", "node-local disk"}},
		{name: "a starved loader", flags: "--workers 8 --decode 0.12 --kernel 0.05", kind: "cpu_starved",
			says: []string{"threads ready to run on 2 cores", "#SBATCH --cpus-per-task="}},
	}
	for i := range cases {
		cases[i].job = cluster.submit(cases[i].flags)
	}
	for _, c := range cases {
		report := cluster.finished(c.job)
		text := cluster.Run("gpureport", "show", c.job).Stdout
		t.Log(c.name, "\n", text)
		harness.Near(t, c.name+": cores", report.Host.CPUsAllocated, 4, 0)
		harness.Near(t, c.name+": the memory limit", report.Host.MemLimitMiB, 2048, 0)
		var causes []string
		for _, f := range report.Findings {
			isCause := slices.Contains([]string{"cpu_starved", "io_bound", "host_memory", "fabric"}, f.Kind)
			if isCause {
				causes = append(causes, f.Kind)
			}
			if f.Kind == c.kind {
				harness.Contains(t, f.Message+f.Advice, c.says...)
			}
		}
		if c.kind == "" {
			harness.Contains(t, text, "nothing wrong was found")
		} else if !slices.Equal(causes, []string{c.kind}) {
			t.Errorf("%s: found %q, want %s", c.name, causes, c.kind)
		}
	}
}
