package site

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
)

func TestLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.conf")
	contents := "\uFEFF# ours\r\n\r\nHang_Min = 10m # long steps\r\nstall_pct = \"20%\"\r\nmemory_pct = 140\r\n" +
		"hang_mins = 1m\r\nrate.A10 = 0.5\r\nrate.A100 = 1\r\nrate.A100 80GB = 2\r\nrate.H100 = 2,5\r\n"
	if err := os.WriteFile(path, []byte(contents), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv(Variable, path)
	config, warnings := Load("")
	want := diagnose.Defaults()
	want.HangMin, want.StallPct = 10*time.Minute, 20
	if config.Thresholds != want {
		t.Errorf("thresholds are %+v", config.Thresholds)
	}
	if len(warnings) != 3 || !strings.Contains(warnings[0], "line 5") ||
		!strings.Contains(warnings[1], "did you mean hang_min?") {
		t.Errorf("warnings are %q", warnings)
	}
	for card, want := range map[string]float64{
		"NVIDIA A10": 0.5, "NVIDIA A100-SXM4-40GB": 1, "NVIDIA A100-SXM4-80GB": 2, "NVIDIA H100": 0,
	} {
		if rate, known := config.Rates.For(card); rate != want || known != (want > 0) {
			t.Errorf("%s costs %g (%v), want %g", card, rate, known, want)
		}
	}
	if config, warnings := Load(path + ".absent"); len(warnings) != 1 || config.Thresholds != diagnose.Defaults() {
		t.Errorf("a missing file gave %+v, %q", config, warnings)
	}
}
