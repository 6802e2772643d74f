//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// Accounts that every Debian has stand for the service account and the admin group.
const hookUser, hookGroup = "daemon", "adm"

// hookedSite is a cluster with the hooks.
type hookedSite struct {
	scenario  string
	gres      string            // each node's in slurm.conf
	files     map[string]string // beside slurm.conf, with /dev/ for the cluster's devices
	slurmConf string
	settings  string // added to gpuwrap.conf
}

const quickHooks = "hook_interval = 100ms\nhook_check_period = 1s\nhook_summary = true\n"

func hookedSlurm(t *testing.T, gresConf string, extra ...string) *harness.Slurm {
	t.Parallel()
	site := hookedSite{scenario: fourCards, slurmConf: strings.Join(extra, "\n"), settings: quickHooks}
	if gresConf != "" {
		site.files = map[string]string{"extra-gres.conf": gresConf}
	}
	return site.start(t)
}

// install puts the hooks in as an admin would, beside a hook of the site's own, and returns lines for slurm.conf.
func (site hookedSite) install(lab *harness.Lab) string {
	lab.Write("prolog.d/10-site", "#!/bin/sh\necho $SLURM_JOB_ID >> "+lab.Path("site-hook-ran")+"\n")
	// A hook has no environment, so a stand-in for the program points it at the simulator.
	lab.Write("shim/gpuwrap", strings.ReplaceAll(`#!/bin/sh
export LD_LIBRARY_PATH=LAB/lib NVMLSIM_SCENARIO=LAB/scenario.sim NVMLSIM_DEV=LAB/slurm/dev
export GPUWRAP_CONFIG=LAB/site.conf GPUWRAP_HOST_ROOT=LAB/host
[ ! -e LAB/meddle ] || . LAB/meddle
exec LAB/bin/gpuwrap "$@"
`, "LAB", lab.Dir))
	lab.Run("install", "-d", "-o", hookUser, "site")
	lab.Run("make", "-C", filepath.Join(harness.Root(), "contrib/slurm-prolog"), "install", "BINDIR="+lab.Path("shim"),
		"PROLOG_DIR="+lab.Path("prolog.d"), "EPILOG_DIR="+lab.Path("epilog.d"), "CONFIG="+lab.Path("site.conf"),
		"SITE_DIR="+lab.Path("site"), "HOOK_USER="+hookUser, "HOOK_GROUP="+hookGroup)
	lab.Write("site.conf", lab.Read("site.conf")+site.settings+"hook_spool = "+lab.Path("hook-spool")+"\n")
	for name, contents := range site.files {
		lab.Write("slurm/"+name, strings.ReplaceAll(contents, "/dev/", lab.Path("slurm/dev")+"/"))
	}
	return fmt.Sprintf("Prolog=%s/*\nEpilog=%s/*\n%s", lab.Path("prolog.d"), lab.Path("epilog.d"), site.slurmConf)
}

func (site hookedSite) start(t *testing.T) *harness.Slurm {
	options := harness.SlurmOptions{ConstrainDevices: true, Gres: site.gres, Configure: site.install}
	slurm := harness.StartSlurm(t, site.scenario, options)
	slurm.Lab = slurm.With("GPUWRAP_CONFIG=" + slurm.Path("site.conf"))
	t.Cleanup(func() {
		if states := slurm.Admin.Run("sinfo", "-h", "-N", "-o", "%T %E").Stdout; strings.Contains(states, "drain") ||
			strings.Contains(states, "down") {
			t.Errorf("a node was drained:\n%s", states)
		}
		if t.Failed() {
			t.Log(slurm.Admin.Try("cat", "/run/gpuwrap/hook.log").Stdout)
		}
	})
	return slurm
}

func runBatch(slurm *harness.Slurm, args ...string) string {
	job := slurm.Submit(args...)
	slurm.AwaitEnd(job)
	return job
}

func awaitNoRecorder(slurm *harness.Slurm) {
	slurm.Await("every recorder to end", func() bool {
		return slurm.Admin.Try("pgrep", "-f", "^gpuwrap (hook|__record)").Code == 1
	})
}

func TestHooksRecordEveryJob(t *testing.T) {
	slurm := hookedSlurm(t, "", "PrologFlags=Alloc")
	holder := slurm.Submit("-w", "n1", "--gres=gpu:2", "--wrap", "echo up > holder; "+harness.Until("release"))
	slurm.AwaitFile("holder")
	heldInMetrics := startAgentBesideSlurm(slurm)
	slurm.Await("the agent to name the job", func() bool {
		return heldInMetrics() == "0:"+holder+" 1:"+holder+" 2: 3:"
	})
	job := runBatch(slurm, "-N2", "--gres=gpu:2", "-A", "physics", "-J", "sim|1", "-o", "job.out", "--wrap",
		"echo mine; sleep 2; exit 3")
	report := slurm.Show("sim|1")
	wantCards(t, report, "n1:2 n1:3 n2:0 n2:1")
	if report.State != "failed" || *report.ExitCode != 3 || report.User != harness.JobUser ||
		report.Account != "physics" || slurm.Show(holder).State != "running" {
		t.Errorf("%+v", report)
	}
	harness.Contains(t, slurm.Read("job.out"), "mine\ngpuwrap: 4 GPUs for", "gpureport show "+job)
	// The nodes' recordings differ in length, which weighs the mean.
	if !regexp.MustCompile(`: (2[0-9]|30)% utilization`).MatchString(slurm.Read("job.out")) {
		t.Errorf("want about 25%% in:\n%s", slurm.Read("job.out"))
	}

	slurm.Run("scancel", holder)
	slurm.AwaitEnd(holder)
	if report := slurm.Show(holder); report.State != "killed" {
		t.Errorf("a cancelled job is %s", report.State)
	}
	slurm.Await("the agent to forget the jobs", func() bool { return heldInMetrics() == "0: 1: 2: 3:" })
	if noGPUs := runBatch(slurm, "--wrap", "true"); slurm.Try("gpureport", "show", noGPUs).Code == 0 ||
		!strings.Contains(slurm.Read("site-hook-ran"), noGPUs) {
		t.Error("a job with no GPUs must leave no record, and the site's hook must still run")
	}
	// The summary is written as the job's owner, so a link gains nothing.
	slurm.Write("roots", "")
	runBatch(slurm, "--gres=gpu:1", "-o", "link.out", "--wrap", "sleep 0.5; ln -sf roots link.out")
	if got := slurm.Read("roots"); got != "" {
		t.Errorf("root's file was written: %s", got)
	}
	array := runBatch(slurm, "-a", "4-5", "-w", "n2", "--gres=gpu:1", "--wrap", "sleep 1")
	if len(slurm.Show(array+"_4").GPUs) != 1 || slurm.Show(array+"_5").State != "completed" {
		t.Error("array elements")
	}

	both := runBatch(slurm, "-N1", "-w", "n2", "-n2", "--gpus-per-task=1", "--wrap",
		"sleep 1; srun gpuwrap --interval 100ms -- sh -c 'gpuwrap mark train; sleep 2'")
	report = slurm.Show(both)
	wantCards(t, report, "n2:0 n2:1")
	harness.Near(t, "GPU-seconds by hook and prefix", &report.GPUSeconds, 2*report.DurationS, 0.01)
	if sources := slurm.Number("count(DISTINCT source) FROM samples WHERE job_id = '" + both + "'"); sources != 2 ||
		report.RankCount != 2 || fmt.Sprint(report.GPUs[1].Ranks) != "[1]" ||
		report.Phases[len(report.Phases)-1].EnergyJ == 0 {
		t.Errorf("%g sources: %+v", sources, report)
	}
	awaitNoRecorder(slurm)

	file := strings.Fields(slurm.Run("find", "site/nobody", "-name", "*.parquet").Stdout)[0]
	for _, attempt := range []string{
		"echo >> $0", "rm -f $0", "chmod 666 $0", "touch ${0%/*}/new", "mv site/nobody site/other", "mkdir site/bin",
	} {
		if slurm.Try("sh", "-c", attempt, file).Code == 0 {
			t.Errorf("the owner can do: %s", attempt)
		}
	}
	if slurm.Admin.As("bin").Try("cat", file).Code == 0 ||
		slurm.Admin.Try("setpriv", "--reuid", "bin", "--regid", hookGroup, "--clear-groups", "cat", file).Code != 0 {
		t.Error("only the owner and the admin group may read")
	}
	if owners := slurm.Admin.Run("find", "site", "!", "-user", hookUser).Stdout; owners != "" {
		t.Errorf("not written by the service account: %s", owners)
	}
}

func TestHooksFollowGresNumbering(t *testing.T) {
	// With no PrologFlags=Alloc, a node that runs no step gets an Epilog and no Prolog.
	slurm := hookedSlurm(t, "NodeName=n1 Name=gpu File=/dev/nvidia[3,1]\nNodeName=n1 Name=gpu File=/dev/nvidia[0,2]\n"+
		"NodeName=n2 Name=gpu File=/dev/nvidia[0-3]\n")
	var jobs []string
	for position := range 4 {
		jobs = append(jobs, slurm.Submit("-N2", "--gres=gpu:1", "--wrap",
			fmt.Sprintf("gpuwrap doctor --format json > allowed%d; %s", position, harness.Until("release"))))
		slurm.AwaitFile(fmt.Sprint("allowed", position))
	}
	slurm.Write("release", "")
	for position, job := range jobs {
		slurm.AwaitEnd(job)
		report, allowed := slurm.Show(job), slurm.Read(fmt.Sprint("allowed", position))
		if len(report.GPUs) != 1 || !strings.Contains(allowed, report.GPUs[0].UUID) {
			t.Errorf("the hook recorded %v, but the cgroup allowed:\n%s", report.Cards(), allowed)
		}
	}

	// Newer Slurms name the GPUs by UUID.
	other := strings.Fields(slurm.Admin.With("NVMLSIM_NODE=n1").Run("sh", "-c",
		"gpuwrap doctor --format json | jq -r '.gpus[2].uuid'").Stdout)[0]
	slurm.Write("meddle", "export CUDA_VISIBLE_DEVICES="+other)
	wantCards(t, slurm.Show(runBatch(slurm, "-w", "n1", "--gres=gpu:1", "--wrap", "sleep 1")), "n1:2")
}

func TestHooksSurviveFaults(t *testing.T) {
	slurm := hookedSlurm(t, "", "PrologFlags=Alloc")
	healthyConfig := slurm.Read("site.conf")
	for _, meddle := range []string{
		"export NVMLSIM_SCENARIO=" + slurm.Write("hang.sim", "cards 4 h100\ncall Init all hang"),
		"export NVMLSIM_SCENARIO=" + slurm.Write("crash.sim", "cards 4 h100\ncall Init all crash"),
		"export GPUWRAP_CONFIG=" + slurm.Write("bad.conf", healthyConfig+"hook_user = no-such-user\nnonsense\n"),
		"export GPUWRAP_CONFIG=/nonexistent", "exit 1", `[ "$2" = epilog ] || exec sleep 600`,
	} {
		slurm.Write("meddle", meddle)
		slurm.Run("srun", "-w", "n1", "--gres=gpu:1", "true")
		slurm.Await("the Epilog", func() bool { return slurm.Run("squeue", "-h").Stdout == "" })
	}
	harness.Contains(t, slurm.Admin.Run("cat", "/run/gpuwrap/hook.log").Stdout, "does not answer",
		"no-such-user", "no site_dir")

	// The store refuses the service account. The next job brings the spool in.
	slurm.Write("meddle", "")
	slurm.Admin.Run("sh", "-c", "mv site site.away; touch site")
	spooled := runBatch(slurm, "-w", "n1", "--gres=gpu:1", "--wrap", "sleep 1")
	slurm.Admin.Run("sh", "-c", "rm site; mv site.away site")

	slurm.Write("meddle", `[ "$2" = prolog ] || exit 0`)
	missed := runBatch(slurm, "-w", "n1", "--gres=gpu:1", "--wrap", "sleep 2")
	awaitNoRecorder(slurm)
	wantCards(t, slurm.Show(missed), "n1:0")
	wantCards(t, slurm.Show(spooled), "n1:0")

	// A reboot kills everything and empties /run. Then comes an ordinary requeue.
	harness.Must(t, os.Remove(slurm.Path("meddle")))
	job := slurm.Submit("--requeue", "-w", "n2", "--gres=gpu:1", "--wrap",
		`sleep 1; [ "$SLURM_RESTART_COUNT" = 2 ] || sleep 600`)
	for attempt, before := range []string{
		"for s in STOP KILL; do pkill -$s -f '^gpuwrap (hook|__record)'; done; rm -r /run/gpuwrap", "true",
	} {
		slurm.AwaitRows(12, fmt.Sprintf("job_id = '%s' AND attempt = %d", job, attempt))
		slurm.Admin.Run("sh", "-c", before)
		requeue(slurm, job)
	}
	slurm.AwaitEnd(job)
	if report := slurm.Show(job); len(report.Attempts) != 3 || report.Attempts[1].State != "killed" ||
		report.Attempts[0].State != "killed" || report.Attempts[0].DurationS < 0.9 || report.State != "completed" {
		t.Errorf("%+v", report)
	}
	awaitNoRecorder(slurm)
}
