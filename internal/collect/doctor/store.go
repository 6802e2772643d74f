package doctor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Store is how the store looks from here.
type Store struct {
	Dir        string `json:"dir"`
	Writable   bool   `json:"writable"`
	Filesystem string `json:"filesystem"`
	Shared     *bool  `json:"shared"` // judged by the file system's type; null if that does not tell
}

var (
	sharedTypes = []string{
		"nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "panfs", "wekafs", "dvs", "afs",
		"gfs2", "ocfs2", "pvfs2",
		"fuse.glusterfs", "fuse.ceph-fuse", "fuse.daos", "fuse.juicefs", "fuse.sshfs", "fuse.gcsfuse",
	}
	localTypes = []string{
		"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "ramfs", "overlay", "squashfs",
	}
)

func (r *Report) examineStore(dir string) {
	r.Store.Dir = dir
	if err := store.CheckWritable(dir, r.Environment.User); err != nil {
		r.fail(fmt.Sprintf("cannot write to the store %s: %v", dir, err),
			"Set GPUWRAP_DIR or --dir to a directory that you can write. Until then, "+
				"jobs record to a spool on their node.")
	} else {
		r.Store.Writable = true
	}
	r.Store.Filesystem, _ = within(time.Second, func() (string, error) { return filesystemOf(dir), nil })
	switch {
	case slices.Contains(sharedTypes, r.Store.Filesystem):
		r.Store.Shared = new(true)
	case slices.Contains(localTypes, r.Store.Filesystem):
		r.Store.Shared = new(false)
		if r.Environment.Orchestrator != record.Standalone {
			r.warn(fmt.Sprintf("the store is on %s, which other nodes probably cannot see", r.Store.Filesystem),
				"Set GPUWRAP_DIR to a directory on shared storage.")
		}
	}
}

// filesystemOf is the type of the mount that holds a path, which need not exist.
func filesystemOf(path string) (filesystem string) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	mounts, _ := procfs.GetMounts()
	longest := -1
	for _, mount := range mounts {
		if point := strings.TrimSuffix(mount.MountPoint, "/"); strings.HasPrefix(path+"/", point+"/") &&
			len(point) >= longest {
			longest, filesystem = len(point), mount.FSType
		}
	}
	return filesystem
}
