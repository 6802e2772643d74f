package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// WriteFiles makes files under root, with their directories, as for a fixture of /proc and /sys.
// A file that exists is rewritten in place, so that a reader who holds it open sees the change.
func WriteFiles(t testing.TB, root string, files map[string]string) string {
	t.Helper()
	for name, contents := range files {
		path := filepath.Join(root, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(t, os.WriteFile(path, []byte(contents), 0o644))
	}
	return root
}
