//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const twoIdleCards = "cards 4 h100\nphase 0,1 1000 util=95 mem_util=50 power=600\nphase 2,3 1000 util=0 power=70\n"

func TestHooksGuardCancelsOnlyAnIdleJob(t *testing.T) {
	t.Parallel()
	slurm := hookedSite{
		scenario: twoIdleCards, slurmConf: "PrologFlags=Alloc",
		settings: quickHooks + "hook_on_idle = 2s:warn,4s:term # soon\n",
	}.start(t)
	wait := harness.Until("release")

	array := slurm.Submit("--hold", "-w", "n1", "-a", "1-2", "--gres=gpu:2", "-o", "element%a.out", "--wrap", wait)
	watch := slurm.Start("sh", "-c", "exec gpureport watch --refresh 200ms "+array+"_2 > watched")
	slurm.Await("watch to wait", func() bool { return strings.Contains(slurm.Read("watched"), "pending") })
	busy := slurm.Submit("-w", "n2", "--gres=gpu:3", "--wrap", wait)
	slurm.Run("scontrol", "release", array+"_1")
	slurm.AwaitRows(2, "node = 'n1'")
	// The last element has the array's own id, and here the idle cards. Cancelling it must spare the other.
	slurm.Run("scontrol", "release", array+"_2")
	if result := watch.Wait(); result.Code != 0 {
		t.Errorf("watch: %v", result)
	}
	harness.Contains(t, slurm.Read("watched"), "running for", "has ended: killed")
	harness.Contains(t, slurm.Read("element2.out"), "gpuwrap: guard: ")
	harness.Contains(t, slurm.Run("gpureport", "show", array+"_2", "--format", "json").Stdout,
		`"end_reason": "guard_idle"`, `"job_id": "`+array+`"`)
	if first, other := slurm.Show(array+"_1"), slurm.Show(busy); first.State != "running" || other.State != "running" {
		t.Errorf("jobs at work are %s and %s", first.State, other.State)
	}
	harness.Contains(t, slurm.Run("gpureport", "now", "--for", "2s").Stdout, "1 partly idle, 1 working", "1 of 3")
	harness.Contains(t, slurm.Run("gpureport", array).Stdout, array+"_1", array+"_2")

	both := runBatch(slurm, "-N2", "--gres=gpu:1", "--wrap", "sleep 600")
	if report := slurm.Show(both); report.State != "killed" || len(report.GPUs) != 2 {
		t.Errorf("an idle job on two nodes: %+v", report)
	}
	if result := slurm.Try("gpureport", "watch", "9999"); result.Code != 1 {
		t.Errorf("watch must not wait for a job that Slurm does not know: %v", result)
	}
	slurm.Write("release", "")
	awaitNoRecorder(slurm)
}

func TestDoctorChecksTheHooks(t *testing.T) {
	slurm := hookedSlurm(t, "")
	admin := slurm.Admin.With("GPUWRAP_CONFIG=" + slurm.Path("site.conf"))
	doctor := func() (string, int) {
		result := admin.Try("gpuwrap", "doctor", "--hooks")
		return strings.Join(strings.Fields(result.Stdout), " "), result.Code
	}
	text, status := doctor()
	harness.Contains(t, text, "50-gpuwrap-prolog", "50-gpuwrap-epilog", "PrologFlags lacks Alloc")
	if status != 0 {
		t.Errorf("a sound installation gives %d: %s", status, text)
	}
	for _, c := range []struct{ fault, repair, want string }{
		{"mv epilog.d/50* .", "mv 50* epilog.d", "nothing in Epilog="},
		{"chmod -x prolog.d/50*", "chmod +x prolog.d/50*", "is not executable"},
		{"mv shim gone", "mv gone shim", "cannot run gpuwrap"},
		{"chmod o+w shim/gpuwrap", "chmod o-w shim/gpuwrap", "others than root can change it"},
		{"chown root site", "chown " + hookUser + " site", "cannot write to site_dir"},
		{"echo hook_user = no-one >> site.conf", "sed -i /no-one/d site.conf", "is no account"},
	} {
		admin.Run("sh", "-c", c.fault)
		if text, status := doctor(); status != 1 || !strings.Contains(text, c.want) {
			t.Errorf("after %s, the status is %d: %s", c.fault, status, text)
		}
		admin.Run("sh", "-c", c.repair)
	}
	// A site's own script may call ours.
	admin.Run("sh", "-c", "mv prolog.d/50* ours; echo $PWD/ours >> prolog.d/10-site")
	inJob := slurm.Run("srun", "--gres=gpu:1", "gpuwrap", "doctor").Stdout
	harness.Contains(t, inJob, slurm.Path("ours"), "the site's hooks")
}
