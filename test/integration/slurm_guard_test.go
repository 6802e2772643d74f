//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const (
	// The simulated decoder runs with the GPU, and its reading is kept for longer than these jobs pause.
	guardCards = "cards 4 h100\ncall DecoderUtilization all error=3\n"
	guardWork  = " util=97 mem_util=54 power=640 sm=88 nvlink=96000 noise=3\n"
	guardSpin  = " util=100 mem_util=0 power=125 sm=2 noise=2\n"
)

func guardedJob(slurm *harness.Slurm, scenario, steps, script string) harness.Result {
	return slurm.With("NVMLSIM_SCENARIO="+slurm.Write("job.sim", guardCards+scenario)).Try("srun", "-N2", "-n4",
		"--ntasks-per-node=2", "--gpus-per-task=1", "--kill-on-bad-exit=0",
		"gpuwrap", "--interval", "200ms", "--on-hang", steps, "--on-idle", steps, "--guard-grace", "1s", "--notify",
		"cat >>notices", "--", "sh", "-c", script)
}

func TestSlurmGuardStopsAHangOnTwoNodes(t *testing.T) {
	onBothSlurms(t, func(t *testing.T, slurm *harness.Slurm) {
		// The second card of each node goes idle, and the first waits for it. No rank heeds TERM.
		result := guardedJob(slurm, "phase all 5"+guardWork+"phase 0 1"+guardSpin+"phase 1 1\n",
			"2s:warn,3s:usr1,5s:term",
			`trap 'echo $SLURM_PROCID >>saved' USR1; trap '' TERM; while :; do sleep 0.2; done`)
		t.Log(result.Stderr)
		if result.Code != 123 || strings.Count(result.Stderr, "stopping it") != 1 {
			t.Fatalf("want one stop, got %v", result)
		}
		harness.Contains(t, slurm.Read("saved"), "0", "1", "2", "3")
		harness.Contains(t, slurm.Read("notices"), `"kind":"hang"`, `"action":"term"`, `"job_id":"1"`)
		ranks := harness.JSON[[]struct {
			ExitCode int `json:"exit_code"`
		}](slurm.Lab, "gpureport", "ranks", "1", "--format", "json")
		for rank := range 4 {
			if ranks[rank].ExitCode != 123 {
				t.Errorf("rank %d ended with %d", rank, ranks[rank].ExitCode)
			}
		}
		shown := slurm.Run("gpureport", "show", "1").Stdout
		t.Log(shown)
		harness.Contains(t, shown, "stopped by the guard: it hung", "4 of 4 ranks")
	})
}

func TestSlurmGuardSparesLongCheckpoints(t *testing.T) {
	t.Parallel()
	slurm := harness.StartSlurm(t, fourCards, harness.SlurmOptions{})
	checkpoints := func(seconds string) string {
		return "loop all\nphase all 3" + guardWork + "phase 0 " + seconds + "\nphase 1 " + seconds + guardSpin
	}
	// Checkpoints take longer than the work, but not as long as the limit.
	if result := guardedJob(slurm, checkpoints("4"), "6s:term", "sleep 16"); result.Code != 0 ||
		strings.Contains(result.Stderr, "guard:") {
		t.Errorf("with short checkpoints: %v", result)
	}
	// This one outlasts the limit, and rank 0 is seen to write it.
	writes := `[ $SLURM_PROCID != 0 ] || while :; do head -c 8M /dev/zero >/dev/null; sleep 0.2; done & sleep 13; ` +
		`kill $! 2>/dev/null; true`
	if result := guardedJob(slurm, checkpoints("60"), "4s:term", writes); result.Code != 0 ||
		strings.Contains(result.Stderr, "guard:") {
		t.Errorf("with a long checkpoint: %v", result)
	}
	if result := guardedJob(slurm, checkpoints("60"), "4s:term", "sleep 80"); result.Code != 123 {
		t.Errorf("the same pause with nothing written: %v", result)
	}
}
