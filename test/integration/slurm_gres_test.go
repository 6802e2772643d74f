//go:build integration

package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// mixedCards has two models, with minor numbers that are not in the driver's order.
const mixedCards = `cards 2 h100
cards 2 a100
minors 2 0 3 1
phase all 1 util=50 power=200
`

// detectedCards is what AutoDetect=nvml finds of mixedCards. Slurm reads this file in place of the driver.
const detectedCards = `simulated_h100|8|0-7|-1,0,0,0|/dev/nvidia2|(null)|nvidia_gpu_env
simulated_h100|8|0-7|0,-1,0,0|/dev/nvidia0|(null)|nvidia_gpu_env
simulated_a100|8|0-7|0,0,-1,0|/dev/nvidia3|(null)|nvidia_gpu_env
simulated_a100|8|0-7|0,0,0,-1|/dev/nvidia1|(null)|nvidia_gpu_env
`

func isSlurmBefore24(t *testing.T) bool {
	harness.Tool(t, "", "slurmctld")
	version := harness.New(t, "").With("SLURM_CONF=/dev/null").Run("slurmd", "-V").Stdout
	return strings.Contains(version, " 22.") || strings.Contains(version, " 23.")
}

// holdEachGPU fills n1 with jobs of one GPU each. It gives the device files that the cgroup lets each job open.
func holdEachGPU(slurm *harness.Slurm, count int) map[string]string {
	probe := slurm.Write("probe", `#!/bin/sh
cd slurm/dev
for file in nvidia? nvidia-caps/*; do
	cat $file 2>&1 | grep -q 'not permitted' || printf '%s ' ${file##*/}
done
`)
	allowed := map[string]string{}
	for range count {
		script := fmt.Sprintf("echo $(%s) > allowed$SLURM_JOB_ID; %s", probe, harness.Until("release"))
		job := slurm.Submit("-w", "n1", "--gres=gpu:1", "--wrap", script)
		allowed[job] = slurm.AwaitFile("allowed" + job)
	}
	return allowed
}

// hookedReport waits until the hook has chosen the job's GPUs.
func hookedReport(slurm *harness.Slurm, job string) harness.Report {
	slurm.Await("the choice of job "+job, func() bool {
		return strings.Contains(slurm.Try("gpureport", "ranks", "--format", "json", job).Stdout, "Prolog")
	})
	return slurm.Show(job)
}

func TestHooksRecordTheDevicesThatSlurmAllows(t *testing.T) {
	t.Parallel()
	cardOf := map[string]int{"nvidia2": 0, "nvidia0": 1, "nvidia3": 2, "nvidia1": 3}
	links := regexp.MustCompile(`(-?\d,){3}-?\d`)
	for name, c := range map[string]struct {
		gres  string
		gpus  int
		files map[string]string
	}{
		"types in another order": {"gpu:a100:2,gpu:h100:2", 4, map[string]string{
			"extra-gres.conf": "NodeName=n[1-2] Name=gpu Type=h100 File=/dev/nvidia0\ninclude more.conf\n",
			"more.conf":       "Name=gpu Type=h100 File=/dev/nvidia2\nName=gpu Type=a100 File=/dev/nvidia[1,3]\n",
		}},
		"AutoDetect=nvml": {"gpu:a100:2,gpu:h100:2", 4, map[string]string{
			"extra-gres.conf": "AutoDetect=nvml\n", "fake_gpus.conf": detectedCards,
		}},
		"AutoDetect=nvidia, of some cards": {"gpu:a100:2,gpu:h100:1", 3, map[string]string{
			"extra-gres.conf": "AutoDetect=nvidia\n", "fake_gpus.conf": links.ReplaceAllString(detectedCards, "(null)"),
		}},
		"AutoDetect in a Slurm built without it": {"gpu:4", 4, map[string]string{
			"extra-gres.conf": "AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3]\n",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.Contains(c.files["extra-gres.conf"], "nvml") && !isSlurmBefore24(t) {
				t.Skip("Debian's newer slurmd does not start with AutoDetect=nvml unless it has NVIDIA's library")
			}
			slurm := hookedSite{scenario: mixedCards, gres: c.gres, files: c.files, settings: quickHooks}.start(t)
			held := make([]string, 4)
			for job, allowed := range holdEachGPU(slurm, c.gpus) {
				// A file that Slurm does not manage is open to every job.
				files := slices.DeleteFunc(strings.Fields(allowed), func(file string) bool {
					return strings.Contains(file, "cap") || c.gpus == 3 && file == "nvidia2"
				})
				if len(files) != 1 {
					t.Fatalf("job %s may open %v", job, files)
				}
				card := cardOf[files[0]]
				held[card] = job
				if got := hookedReport(slurm, job).Cards(); !slices.Equal(got, []string{fmt.Sprint("n1:", card)}) {
					t.Errorf("job %s may open %s, which is card %d, but the hook recorded %v", job, files[0], card, got)
				}
			}
			want := fmt.Sprintf("0:%s 1:%s 2:%s 3:%s", held[0], held[1], held[2], held[3])
			inMetrics := startAgentBesideSlurm(slurm)
			slurm.Await("the agent's metrics", func() bool { return len(strings.Fields(inMetrics())) == 4 })
			if got := inMetrics(); got != want {
				t.Errorf("the agent gives the cards to %s, want %s", got, want)
			}
		})
	}
}

func TestHooksRecordTheSliceThatSlurmAllows(t *testing.T) {
	t.Parallel()
	const caps = "MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap"
	slurm := hookedSite{
		scenario: "cards 2 h100\nminors 1 0\nmig 1 3g.40gb 2g.20gb 1g.10gb\nphase all 1 util=50 power=200\n",
		gres:     "gpu:1g.10gb:1,gpu:h100:1,gpu:3g.40gb:1,gpu:2g.20gb:1",
		files: map[string]string{"extra-gres.conf": "Name=gpu Type=h100 File=/dev/nvidia1\n" +
			"Name=gpu Type=3g.40gb " + caps + "12,/dev/nvidia-caps/nvidia-cap13\n" +
			"Name=gpu Type=2g.20gb " + caps + "21,/dev/nvidia-caps/nvidia-cap22\n" +
			"Name=gpu Type=1g.10gb " + caps + "[30-31]\n"},
		settings: quickHooks,
	}.start(t)

	// Without the driver's table, nothing says which slice a capability file stands for.
	job := slurm.Submit("-w", "n2", "--gres=gpu:2g.20gb:1", "--wrap", harness.Until("release-first"))
	hookedReport(slurm, job)
	slurm.Write("release-first", "")
	slurm.AwaitEnd(job)
	if report := slurm.Show(job); len(report.GPUs) != 0 || report.GPUCount != nil || report.AllocatedGPUCount != 1 {
		t.Errorf("want no GPU recorded, and their count unknown: %+v", report)
	}
	harness.Contains(t, slurm.Run("gpureport", "show", job).Stdout, "uncertain", "mig-minors")

	slurm.Write("host/proc/driver/nvidia-caps/mig-minors", `config 1
gpu0/gi1/access 12
gpu0/gi1/ci0/access 13
gpu0/gi2/access 21
gpu0/gi2/ci0/access 22
gpu0/gi3/access 30
gpu0/gi3/ci0/access 31
`)
	for job, allowed := range holdEachGPU(slurm, 4) {
		want := "n1:0"
		for file, profile := range map[string]string{"cap12": "3g.40gb", "cap21": "2g.20gb", "cap30": "1g.10gb"} {
			if strings.Contains(allowed, file) {
				want = profile
			}
		}
		report := hookedReport(slurm, job)
		got := slurm.Run("gpureport", "show", "--format", "json", job).Stdout
		if len(report.GPUs) != 1 || !strings.Contains(got+report.Cards()[0], want) ||
			(report.GPUs[0].Sharing == "mig") != (want != "n1:0") {
			t.Errorf("job %s may open %s, which is %s, but the hook recorded %+v", job, allowed, want, report.GPUs)
		}
	}
}

func TestHooksDistrustAnEditThatSlurmdHasNotRead(t *testing.T) {
	slurm := hookedSlurm(t, "")
	holdEachGPU(slurm, 1)
	hookedReport(slurm, "1")
	slurm.Write("slurm/gres.conf", "Name=gpu File="+slurm.Path("slurm/dev/nvidia[0,2,1,3]"))
	for job, allowed := range holdEachGPU(slurm, 3) {
		var want []string
		if strings.Contains(allowed, "nvidia3") { // its number is the same either way
			want = []string{"n1:3"}
		}
		if got := hookedReport(slurm, job).Cards(); !slices.Equal(got, want) {
			t.Errorf("job %s may open %s, but the hook recorded %v", job, allowed, got)
		}
	}
}

// Slurm has PrologFlags=RunInJob from 24.05. For an older one, the hook is put where that flag would put it.
func TestHooksOutliveTheJobsCgroup(t *testing.T) {
	t.Parallel()
	site := hookedSite{scenario: fourCards, slurmConf: "PrologFlags=RunInJob", settings: quickHooks}
	isOld := isSlurmBefore24(t)
	if isOld {
		site.slurmConf = "PrologFlags=Contain"
	}
	slurm := site.start(t)
	if isOld {
		slurm.Write("meddle", `if [ "$2" = prolog ]; then
	for controller in freezer devices; do
		step=`+slurm.Path("slurm/cgroup")+`/$controller/slurm_n1/uid_$SLURM_JOB_UID/job_$SLURM_JOB_ID/step_extern
		mkdir -p $step && echo $$ > $step/cgroup.procs
	done
fi
`)
	}
	slurm.Submit("-w", "n1", "--gres=gpu:2", "--wrap", "echo up > holder; "+harness.Until("never"))
	slurm.AwaitFile("holder")
	job := slurm.Submit("-w", "n1", "--gres=gpu:2", "--wrap", harness.Until("release")+"; exit 3")
	slurm.AwaitRows(20, "job_id = '"+job+"'")
	slurm.Write("release", "")
	slurm.AwaitEnd(job)
	report := slurm.Show(job)
	wantCards(t, report, "n1:2 n1:3")
	if report.State != "failed" || *report.ExitCode != 3 {
		t.Errorf("the recording did not last until the Epilog: %+v", report)
	}
}
