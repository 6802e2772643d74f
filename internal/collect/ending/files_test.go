package ending

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// errorFile has the shape that ErrorHandler.record_exception writes in torch.distributed.elastic.
func errorFile(message string) string {
	return `{"message": {"message": "` + message + `", "extraInfo": {"py_callstack": ` +
		`"Traceback (most recent call last):\n  File \"a.py\", line 9, in main\nKeyError: 'other'\n", ` +
		`"timestamp": "1773480600"}}}`
}

func TestTorchrunsErrorFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "error.json")
	if got := readErrorFile(path); got != "" {
		t.Errorf("a missing file gave %q", got)
	}
	for _, c := range []struct{ contents, want string }{
		{errorFile(`ValueError: loss is nan`), "ValueError: loss is nan"},
		{
			errorFile(`RuntimeError: CUDA error: launch failure\nMore advice.\n`),
			"RuntimeError: CUDA error: launch failure",
		},
		{errorFile(`KeyError: 'caf\u00e9'`), "KeyError: 'café'"},
		{errorFile(`ValueError: killed while it wrote`)[:70], ""},
		{"", ""},
	} {
		harness.Must(t, os.WriteFile(path, []byte(c.contents), 0o600))
		if got := readErrorFile(path); got != c.want {
			t.Errorf("%s\ngot %q, want %q", c.contents, got, c.want)
		}
	}
}
