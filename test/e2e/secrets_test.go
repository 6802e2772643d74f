package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const typedSecret = "zzSECRETzz"

// wantNoSecretStored reads the files themselves, since gpureport masks what it reads.
// A footer is not compressed, and has every name, label and mark.
func wantNoSecretStored(t *testing.T, store string) {
	t.Helper()
	files := 0
	harness.Must(t, filepath.WalkDir(store, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte("***")) {
			files++
		}
		if at := bytes.Index(data, []byte(typedSecret)); at >= 0 {
			t.Errorf("%s has %q", path, data[max(0, at-60):at+len(typedSecret)])
		}
		return err
	}))
	if files == 0 {
		t.Error("no file has a masked value")
	}
}

func TestNoSecretIsStored(t *testing.T) {
	t.Parallel()
	url := "postgres://u:" + typedSecret + "@h/db"
	longURL := "postgres://u:" + typedSecret + strings.Repeat("x", 300) + "@h/db" // a mark is cut before its @
	lab := harness.New(t, "cards 1 h100\nphase all 1 util=50 power=200").
		With("SLURM_JOB_ID=7", "SLURM_JOB_NAME=wandb login "+typedSecret)
	script := `HF_TOKEN=` + typedSecret + ` true --num_key_value_heads 8
		gpuwrap mark "load $URL"; echo "phase $LONG_URL" >>"$GPUWRAP_MARKS"; echo "work $URL" >>"$GPUWRAP_MARKS"`
	result := lab.With("URL="+url, "LONG_URL="+longURL).Run("gpuwrap", "--run", "exp token="+typedSecret,
		"--label", "hf_token="+typedSecret, "--label", "db="+url, "--label", "max_tokens=512", "--",
		"bash", "-ec", script)
	wantNoSecretStored(t, lab.Store)
	shown := lab.Run("gpureport", "show", "--format", "json").Stdout
	if strings.Contains(shown+result.Stderr, typedSecret) {
		t.Errorf("shown: %s%s", shown, result.Stderr)
	}
	harness.Contains(t, shown, "HF_TOKEN=*** true --num_key_value_heads 8", "load postgres://u:***@h/db", `"512"`)
	harness.Contains(t, lab.Run("gpureport", "list", "--label", "db="+url, "--label", "hf_token="+typedSecret).Stdout,
		"slurm-")
}

func TestRunsThatDifferOnlyInASecretStayApart(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 1 h100\nphase all 1 util=50 power=200")
	for _, suffix := range []string{"1", "2"} {
		lab.Run("gpuwrap", "--run", "exp token="+typedSecret+suffix, "--", "true", suffix)
	}
	wantNoSecretStored(t, lab.Store)
	check := func() {
		for _, suffix := range []string{"1", "2"} {
			report := lab.Show("exp token=" + typedSecret + suffix)
			if got := strings.Join(report.Command, " "); got != "true "+suffix {
				t.Errorf("the run %s has the command %q", suffix, got)
			}
		}
	}
	check()
	lab.Run("gpureport", "compact")
	check()
}

func TestAnImportsNameIsMasked(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	log := lab.Write("gpu.csv", "timestamp, index, utilization.gpu [%]\n"+
		"2026/01/02 03:04:05.000, 0, 50 %\n2026/01/02 03:04:06.000, 0, 60 %\n")
	name := "exp token=" + typedSecret
	lab.Run("gpureport", "import", "--run", name, log)
	wantNoSecretStored(t, lab.Store)
	harness.Contains(t, lab.Run("gpureport", "show", name).Stdout, "token=***")
}
