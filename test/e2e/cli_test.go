package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestABadFlagFailsBeforeTheJob(t *testing.T) {
	lab := newLab(t, steadyCard)
	for args, says := range map[string]string{
		"--intervall 1s -- touch ran": "unknown flag --intervall; did you mean --interval?",
		"--interval 5ms -- touch ran": "--interval",
		"--interval 1 -- touch ran":   "such as 1s",
		"--env pbs -- touch ran":      "--env",
		"--label x -- touch ran":      "KEY=VALUE",
		"--dir -- touch ran":          "--dir",
		"--quiet=maybe -- touch ran":  "quiet",
		"--quiet touch -- touch ran":  `"touch" is not a flag`,
		"touch ran":                   "gpuwrap [FLAGS] -- touch ran",
		"--quiet touch ran":           "put -- before",
		"docter":                      "did you mean doctor?",
		"--":                          "no command",
		"":                            "no command",
		"mark":                        "--work",
		"mark --work lots":            "--work",
	} {
		result := lab.Try(append([]string{"gpuwrap"}, strings.Fields(args)...)...)
		if result.Code != 125 || result.Stdout != "" || !strings.Contains(result.Stderr, says) {
			t.Errorf("gpuwrap %s: %v", args, result)
		}
	}
	if _, err := os.Stat(lab.Path("ran")); err == nil || len(lab.Files("")) > 0 {
		t.Error("the job ran")
	}
}

func TestAFlagBeatsAVariableBeatsTheSite(t *testing.T) {
	lab := newLab(t, steadyCard)
	lab = lab.With("GPUWRAP_CONFIG=" + lab.Write("site.conf",
		"# ours\nrun = site\nlabel = a=site\nlabel = b=site\nlabel = c=site\ninterval = soon\n"))
	harness.Contains(t, lab.Run("gpuwrap", "--", "true").Stderr, "line 6 of", "interval")
	lab = lab.With("GPUWRAP_RUN=variable", "GPUWRAP_LABEL=b=variable,c=variable", "GPUWRAP_INTERVAL=0",
		"GPUWRAP_ENV=pbs")
	harness.Contains(t, lab.Run("gpuwrap", "--", "true").Stderr, "ignoring GPUWRAP_INTERVAL=0",
		"ignoring GPUWRAP_ENV=pbs")
	lab.Run("gpuwrap", "--run", "flag", "--label", "c=flag, with a comma", "--", "true")
	runs := lab.List()
	if labels := runs[0].Labels; runs[0].RunName != "flag" || runs[1].RunName != "variable" ||
		runs[2].RunName != "site" ||
		labels["a"] != "site" || labels["b"] != "variable" || labels["c"] != "flag, with a comma" {
		t.Errorf("%+v", runs)
	}
}

func TestTheDefaultStoreNeedsNoFlag(t *testing.T) {
	lab := newLab(t, steadyCard).With("GPUWRAP_DIR=")
	lab.Store = lab.Path(".local/share/gpuwrap")
	result := lab.Run("gpuwrap", "--", "true")
	if report := lab.Show(); report.GPUs[0].Samples < 2 || len(lab.Files(".parquet")) != 1 ||
		!strings.HasSuffix(result.Stderr, "gpureport show "+report.RunID+"\n") {
		t.Errorf("even the shortest job gets two samples: %v\n%+v", result, report)
	}
}

func TestEnvCanBeForced(t *testing.T) {
	lab := slurmTask(newLab(t, twoCards), 5, 1, 2)
	lab.Run("gpuwrap", "--env", "standalone", "--", "true")
	if report := lab.Show(); report.Orchestrator != "standalone" || report.JobID != "" || report.GPUs[0].Card() != 1 {
		t.Errorf("%+v", report)
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	lab := newLab(t, steadyCard)
	lab.Run("gpuwrap", "--", "true")
	for _, program := range []string{"gpuwrap", "gpureport"} {
		harness.Contains(t, lab.Run(program, "--help").Stdout, "--dir", "completion")
		if words := strings.Fields(lab.Run(program, "--version").Stdout); len(words) != 2 || words[0] != program {
			t.Errorf("--version printed %v", words)
		}
		harness.Contains(t, lab.Run(program, "completion", "fish").Stdout, "complete -c "+program)
	}
	for line, want := range map[string]string{
		"gpuwrap --int": "--interval", "gpuwrap --env sl": "slurm", "gpuwrap -- gpurep": "gpureport",
		"gpureport ran": "ranks", "gpureport list --sin": "--since", "gpureport show run": lab.Show().RunID,
	} {
		script := `COMP_WORDS=($0); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); eval "$($COMP_WORDS completion bash)"; ` +
			`_$COMP_WORDS; echo "${COMPREPLY[0]}"`
		if got := strings.TrimSpace(lab.Run("bash", "-c", script, line).Stdout); got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}

func TestEveryNVMLSymbolIsGuarded(t *testing.T) {
	t.Parallel()
	binary, err := elf.Open(filepath.Join(harness.BinDir(t), "gpuwrap"))
	harness.Must(t, err)
	defer func() { _ = binary.Close() }()
	symbols, err := binary.DynamicSymbols()
	harness.Must(t, err)
	for _, symbol := range symbols {
		if strings.HasPrefix(symbol.Name, "nvml") {
			t.Errorf("%s is left to the loader; run go generate ./internal/gpu/nvml", symbol.Name)
		}
	}
}
