package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestAChangedTotalGivesNoWrongFigure(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0))
	figures := func() (printed []string, warnings int) {
		for _, report := range []string{"list", "show", "fleet"} {
			result := lab.Run("gpureport", report, "--format", "json")
			printed, warnings = append(printed, result.Stdout), warnings+len(result.Stderr)
		}
		return printed, warnings
	}
	want, _ := figures()
	path := lab.Files(".parquet")[0]
	data, err := os.ReadFile(path)
	harness.Must(t, err)
	data[bytes.LastIndex(data, []byte(`"energy_j":`))+len(`"energy_j":`)] ^= 4
	harness.Must(t, os.WriteFile(path, data, 0o600))
	if got, warnings := figures(); !slices.Equal(got, want) || warnings == 0 {
		t.Errorf("got %s\nwant %s", got, want)
	}
	harness.Contains(t, lab.Run("gpureport", "compact").String(), "compacted 1 run", "its footer is damaged")
	if got, warnings := figures(); !slices.Equal(got, want) || warnings > 0 {
		t.Errorf("after compact, got %s\nwant %s", got, want)
	}
}

func TestDamageToAPackOrAnIndexGivesNoWrongFigureSilently(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0), laterRun(2, 1))
	compact(lab)
	packs, _ := filepath.Glob(filepath.Join(lab.Store, "ada", "date=*", "*.parquet"))
	reports := [][]string{{"gpureport", "list", "--format", "json"}, {"gpureport", "show", "1", "--format", "json"}}
	for _, path := range []string{packs[0], filepath.Join(lab.Store, "ada", "_manifest.jsonl")} {
		sound, err := os.ReadFile(path)
		harness.Must(t, err)
		for _, report := range reports {
			want := lab.Run(report...).Stdout
			for at := 20; at < len(sound); at += len(sound) / 12 {
				damaged := slices.Clone(sound)
				damaged[at] ^= 4
				harness.Must(t, os.WriteFile(path, damaged, 0o600))
				if got := lab.Try(report...); got.Stdout != want && !strings.Contains(got.Stderr, "warning") {
					t.Errorf("byte %d of %s: %v", at, path, got)
				}
			}
			harness.Must(t, os.WriteFile(path, sound, 0o600))
		}
	}
}
