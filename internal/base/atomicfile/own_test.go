package atomicfile_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
	"github.com/gpuwrap/gpuwrap/test/harness"
)

func opens(path string) bool {
	file, err := atomicfile.OpenOwn(path, os.O_RDONLY)
	return err == nil && file.Close() == nil
}

func TestALinkIsNotOurOwn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	harness.Must(t, atomicfile.Write(path, nil, 0o600))
	harness.Must(t, os.Symlink(path, path+".soft"))
	if !opens(path) || opens(path+".soft") {
		t.Error("only the file itself should open")
	}
	harness.Must(t, os.Link(path, path+".hard"))
	if opens(path + ".hard") {
		t.Error("a hard link opens")
	}
}

func TestTheFileSystemSaysWhichOwnerIsOurs(t *testing.T) {
	harness.NeedRoot(t)
	const nobody = 65534
	dir := t.TempDir()
	harness.Must(t, os.Chmod(filepath.Dir(dir), 0o755))
	harness.Must(t, os.Chmod(dir, 0o777))
	path := filepath.Join(dir, "state")
	harness.Must(t, atomicfile.Write(path, nil, 0o600))
	harness.Must(t, os.Chown(path, nobody, nobody))
	if opens(path) {
		t.Error("another user's file opens")
	}

	squashed := make(chan bool)
	go func() {
		runtime.LockOSThread() // so that the thread ends with the goroutine
		squashed <- unix.Setfsuid(nobody) == nil && opens(path)
	}()
	if !<-squashed {
		t.Error("root's file does not open where root is mapped to nobody")
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the directory has %v", entries)
	}
}
