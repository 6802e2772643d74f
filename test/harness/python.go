package harness

import (
	"os/exec"
	"strings"
	"sync"
	"testing"
)

var systemPython = sync.OnceValue(func() string {
	const script = "import sys; print(sys.executable if (3, 10) <= sys.version_info < (3, 15) else '')"
	for _, name := range []string{"/usr/bin/python3", "python3"} {
		output, _ := exec.Command(name, "-c", script).Output()
		if path := strings.TrimSpace(string(output)); path != "" {
			return path
		}
	}
	return ""
})

// Python is the system's interpreter, if its stacks can be read.
func Python(t testing.TB) string {
	t.Helper()
	if systemPython() == "" {
		Missing(t, "CPython 3.10 to 3.14")
	}
	return systemPython()
}
