package e2e

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// slurmTask has the variables of one task of "srun -n SIZE --gpus-per-task=1" on one node.
func slurmTask(lab *harness.Lab, job, rank, size int) *harness.Lab {
	return lab.With(
		strings.Fields(
			fmt.Sprintf(
				`SLURM_JOB_ID=%d SLURM_CLUSTER_NAME=lab SLURM_STEP_ID=0 SLURM_PROCID=%d `+
					`SLURM_LOCALID=%[2]d CUDA_VISIBLE_DEVICES=%[2]d
		SLURM_STEP_NUM_TASKS=%d SLURM_GPUS_ON_NODE=%[3]d SLURM_JOB_NUM_NODES=1 SLURMD_NODENAME=n1`,
				job, rank, size))...)
}

func TestDamagedFilesAreNamedAndSkipped(t *testing.T) {
	t.Parallel()
	rewrite := func(change func([]byte) []byte) func(*harness.Lab, string) {
		return func(lab *harness.Lab, path string) {
			data, err := os.ReadFile(path)
			harness.Must(lab.T, err)
			harness.Must(lab.T, os.WriteFile(path, change(data), 0o644))
		}
	}
	for name, c := range map[string]struct {
		damage func(*harness.Lab, string)
		says   string
	}{
		"empty":     {rewrite(func([]byte) []byte { return nil }), "empty"},
		"truncated": {rewrite(func(data []byte) []byte { return data[:len(data)/2] }), "cut short"},
		"rows": {
			rewrite(func(data []byte) []byte { copy(data[4:], bytes.Repeat([]byte{0xff}, 3000)); return data }),
			"rows cannot be read",
		},
		"newer": {rewrite(func(data []byte) []byte {
			return bytes.Replace(data, []byte(`"format_version":1`), []byte(`"format_version":9`), 1)
		}), "upgrade gpuwrap"},
		"foreign": {func(lab *harness.Lab, path string) {
			lab.Run("gpureport", "sql", "COPY (SELECT 1 AS x) TO '"+path+"'")
		}, "not a gpuwrap recording"},
		"FIFO": {func(lab *harness.Lab, path string) {
			harness.Must(lab.T, os.Remove(path))
			harness.Must(lab.T, syscall.Mkfifo(path, 0o644))
		}, "not a regular file"},
		"unreadable": {func(lab *harness.Lab, path string) {
			lab.Run("ln", "-sf", "/nonexistent", path)
		}, "no such file"},
	} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, twoCards)
			for rank := range 2 {
				slurmTask(lab, 5, rank, 2).Run("gpuwrap", "--", "sleep", "0.3")
			}
			damaged := lab.Files(".parquet")[1]
			c.damage(lab, damaged)
			result := lab.Run("gpureport", "show", "5")
			harness.Contains(t, result.Stderr, damaged, c.says)
			harness.Contains(t, result.Stdout, "1 of 2 allocated GPUs", "1 of 2 ranks", "incomplete")
			if got := lab.Number("max(gpu_util_pct) FROM gpu_samples"); got != 80 || len(lab.List()) != 1 {
				t.Errorf("the sound rank reads %g", got)
			}
		})
	}
}

func TestATornJournalKeepsWhatCameBefore(t *testing.T) {
	lab := newLab(t, steadyCard)
	wrapper := lab.Start("gpuwrap", "--interval", "20ms", "--", "sleep", "600")
	lab.AwaitRows(10, "true")
	killEverything(wrapper)
	journal, whole := lab.Files(".journal")[0], lab.Number("count(*) FROM samples")
	lab.Run("truncate", "-s", "-3", journal)
	harness.Contains(t, lab.Run("gpureport").Stderr, journal, "cut short")
	if rows := lab.Number("count(*) FROM samples"); rows < whole-1 {
		t.Errorf("%g rows of %g are left", rows, whole)
	}
}

func TestReportsLeaveTheStoreAsItIs(t *testing.T) {
	lab := newLab(t, steadyCard)
	lab.Run("gpuwrap", "--run", "a", "--", "true")
	wrapper := lab.Start("gpuwrap", "--run", "b", "--interval", "20ms", "--", "sleep", "600")
	lab.AwaitRows(3, "run_name = 'b'")
	killEverything(wrapper)
	lab.Run("chmod", "-R", "a-w", lab.Store)
	listing := func() string { return lab.Run("find", lab.Store, "-printf", "%p %s %T@ %C@\n").Stdout }
	before := listing()
	for _, command := range []string{
		"list", "show a", "ranks b", "compare a b", "export b --format parquet", `sql from"runs"`,
	} {
		lab.Run(append([]string{"gpureport"}, strings.Fields(command)...)...)
	}
	if temps, _ := filepath.Glob(lab.Path("gpureport-*")); listing() != before || len(temps) > 0 {
		t.Errorf("before:\n%s\nafter:\n%s\ntemporary: %v", before, listing(), temps)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	for i, hostile := range []string{
		`it's "q"; DROP TABLE runs; --`, `*[a-z]?{x}\`, "a,b\nc", "ƒ2 日本語", "../../up", "=cmd|' /C calc'!A0",
		"\x1b[2J\x1b]0;x\a\u009b31m\u202e", "k=v/$(touch pwned)",
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			lab := newLab(t, steadyCard)
			lab.Store = filepath.Join(lab.Dir, "deep/er", strings.ReplaceAll(hostile, "/", "_"))
			lab = lab.With("GPUWRAP_DIR="+lab.Store, "SLURM_JOB_ID="+hostile, "SLURM_JOB_USER="+hostile,
				"SLURMD_NODENAME="+hostile, "SLURM_JOB_PARTITION="+hostile, "CUDA_VISIBLE_DEVICES=0")
			shown := lab.Run("gpuwrap", "--run", hostile, "--label", "key="+hostile, "--", "sh", "-c",
				"gpuwrap mark -- \"$0\"; sleep 0.2", hostile).Stderr
			if files := lab.Run("find", "deep", "-type", "f", "-printf", "%d\n").Stdout; files != "5\n" {
				t.Errorf("files lie at depths %q", files)
			}
			if report := lab.Show("--", hostile); report.RunName != hostile || report.Labels["key"] != hostile ||
				report.GPUs[0].Node != hostile || report.GPUs[0].Samples < 2 {
				t.Errorf("%+v", report)
			}
			_, suggested, _ := strings.Cut(shown, "report: ")
			shown += lab.With("GPUWRAP_DIR=").Run("bash", "-c", suggested).Stdout

			for _, args := range [][]string{
				{"list", "--name", hostile, "--label", "key=" + hostile}, {"ranks"},
				{"compare", "--", hostile, hostile}, {"sql", "FROM runs"}, {"show", "--format", "json"},
			} {
				shown += lab.Run(append([]string{"gpureport"}, args...)...).Stdout
			}
			shown += lab.Try("gpureport", "show", "no-such"+hostile).Stderr
			if strings.ContainsAny(shown, "\x1b\a\u009b\u202e") || lab.Try("test", "-e", "pwned").Code == 0 {
				t.Errorf("%q", shown)
			}
			for _, command := range []string{"list", "show", "ranks", "export"} {
				rows, err := csv.NewReader(
					strings.NewReader(lab.Run("gpureport", command, "--format", "csv").Stdout)).ReadAll()
				want := hostile
				if hostile[0] == '=' {
					want = "'" + hostile
				}
				if err != nil || !slices.Contains(rows[1], want) ||
					slices.ContainsFunc(rows[1], func(cell string) bool { return strings.HasPrefix(cell, "=") }) {
					t.Errorf("%s as CSV: %v %q", command, err, rows)
				}
			}
		})
	}
}
