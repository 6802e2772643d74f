//go:build integration

package integration

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// withApptainer returns the lab with Apptainer on its PATH, and with the simulator where only --nv finds it.
// It builds base.sif, which has no gpuwrap, and from that gpuwrap.sif, by the shipped definition.
func withApptainer(lab *harness.Lab) *harness.Lab {
	lab.T.Helper()
	apptainer := harness.Tool(lab.T, "apptainer", "apptainer")
	// it may be in a home that the job's user cannot enter
	if prefix, ok := strings.CutSuffix(apptainer, "/apptainer/bin/apptainer"); ok {
		lab.Run("sh", "-c", `cp -al "$0" "$1" 2>/dev/null || cp -aT "$0" "$1"`, prefix+"/apptainer",
			lab.Path("apptainer"))
		apptainer = lab.Path("apptainer/bin/apptainer")
	}
	// --nv asks ldconfig where the driver is.
	lab.Run("/sbin/ldconfig", "-X", "-C", lab.Path("ld.cache"), "-f",
		lab.Write("ld.conf", lab.Getenv("LD_LIBRARY_PATH")+"\n"))
	lab.Write("shims/ldconfig", "#!/bin/sh\nexec /sbin/ldconfig -C "+lab.Path("ld.cache")+` "$@"`+"\n")
	lab.Run("cp", filepath.Join(harness.Root(), "apptainer/keep-job-env"), "shims")
	lab = lab.With("PATH="+lab.Path("shims")+":"+lab.Getenv("PATH")+":"+filepath.Dir(apptainer), "APPTAINER_QUIET=true",
		"APPTAINER_USERNS=true")

	base := lab.Busybox("base")
	lab.Run("sh", "-ec",
		`ldd "$0"/* "$1"/*.so.1 | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp -L --parents -t "$2"`,
		harness.BinDir(lab.T), harness.SimulatorDir(lab.T), base)
	build := []string{
		"unshare", "-r", "env", "-C", harness.Root(), "APPTAINER_CONFIGDIR=" + lab.Path("builder"),
		"APPTAINER_CACHEDIR=" + lab.Path("builder"),
		"apptainer", "build", "--mksquashfs-args", "-noD -noF",
	}
	lab.Run(append(build, lab.Path("base.sif"), base)...)
	lab.Run(append(build, "--build-arg", "BOOT=localimage", "--build-arg", "BASE="+lab.Path("base.sif"),
		lab.Path("gpuwrap.sif"), "apptainer/gpuwrap.def")...)
	return lab
}

// apptainerExec takes options that end with the image.
func apptainerExec(lab *harness.Lab, options string, command ...string) []string {
	return slices.Concat([]string{"apptainer", "exec", "--nv", "--no-home", "--bind", lab.Path("scenario.sim"),
		"--env", "NVMLSIM_SCENARIO=" + lab.Path("scenario.sim")}, strings.Fields(options), command)
}

func TestApptainerUnderSlurm(t *testing.T) {
	t.Parallel()
	slurm := harness.StartSlurm(t, fourCards, harness.SlurmOptions{ConstrainDevices: true})
	outside := *slurm.Admin
	outside.Prefix = nil
	// Devices work in a container only under /dev, and the job's user may have no FUSE to mount an image with.
	slurm.Admin.Run("sh", "-ec", `mount -t tmpfs tmpfs /dev/shm; cp -a "$NVMLSIM_DEV" /dev/shm/cards`)
	lab := withApptainer(&outside).With("GPUWRAP_INTERVAL=100ms", "USER="+harness.JobUser, "NVMLSIM_DEV=/dev/shm/cards",
		"APPTAINER_UNSQUASH=true")
	lab.Prefix = slurm.Prefix
	srun := func(options string, command ...[]string) harness.Result {
		t.Helper()
		return lab.Run(slices.Concat([]string{"srun"}, strings.Fields(options), slices.Concat(command...))...)
	}
	wantRecorded := func(result harness.Result, cards string, ranks int) harness.Report {
		t.Helper()
		report := lab.Show()
		wantCards(t, report, cards)
		if report.Orchestrator != "slurm" || report.RankCount != ranks || report.User != harness.JobUser ||
			strings.Contains(result.Stderr, "gpuwrap: warning") {
			t.Errorf("want %d ranks of %s's Slurm job and no warning, got %+v\n%v", ranks,
				harness.JobUser, report, result)
		}
		return report
	}
	job := []string{"gpuwrap", "--", "sleep", "2"}
	// With the first cards taken, a container that ignored the allocation would record the wrong ones.
	slurm.Submit("-w", "n1", "--gres=gpu:2", "--wrap", "echo up > holder; sleep inf")
	slurm.AwaitFile("holder")

	t.Log("gpuwrap in the image")
	inImage := wantRecorded(srun("-N2 --ntasks-per-node=1 --gpus-per-node=2",
		apptainerExec(lab, "gpuwrap.sif", job...)), "n1:2 n1:3 n2:0 n2:1", 2)
	harness.Contains(t, lab.Run(apptainerExec(lab, "gpuwrap.sif", "gpureport", "show")...).Stdout, inImage.RunID,
		"4 of 4 allocated GPUs")

	t.Log("gpu-metrics in the image")
	readings := harness.JSON[struct {
		Devices []struct{ GPUUtilization int }
	}](lab, append([]string{"srun", "-w", "n1", "--gpus=1"},
		apptainerExec(lab, "gpuwrap.sif", "gpu-metrics", "--format", "json")...)...)
	if len(readings.Devices) != 1 || readings.Devices[0].GPUUtilization != 30 {
		t.Errorf("want card 2 alone, at 30%%, got %+v", readings.Devices)
	}

	t.Log("gpuwrap outside it")
	wantRecorded(srun("-w n1 --gpus=1", job[:2], apptainerExec(lab, "base.sif", job[2:]...)), "n1:2", 1)

	t.Log("gpuwrap bound into an image, as root there")
	bound := apptainerExec(lab, "--bind "+lab.Path("bin/gpuwrap")+":/usr/local/bin/gpuwrap base.sif", "gpuwrap", "--",
		"sh", "-c", "id -u; sleep 2")
	for _, hidden := range []string{"NOTHING", "SLURM_JOB_USER"} {
		result := srun("-w n2 --gpus=1 unshare -r env -u "+hidden, bound)
		wantRecorded(result, "n2:0", 1)
		if result.Stdout != "0\n" {
			t.Errorf("the container's uid is %q, want 0", result.Stdout)
		}
	}

	t.Log("--cleanenv and --containall")
	harness.Contains(t, srun("-w n1 --gpus=1",
		apptainerExec(lab, "--cleanenv --env GPUWRAP_DIR="+lab.Store+" gpuwrap.sif", "gpuwrap", "--", "true")).Stderr,
		"Slurm's variables are missing", "--cleanenv", "APPTAINERENV_")
	runs := len(lab.List())
	lost := srun("-w n1 --gpus=1",
		apptainerExec(lab, "--containall --env GPUWRAP_DIR=/tmp/store gpuwrap.sif", "gpuwrap", "--", "true"))
	harness.Contains(t, lost.Stderr, "Slurm's variables are missing", "/tmp/store is not persistent", "--bind DIR")
	if len(lab.List()) != runs {
		t.Error("the recording that was said to be lost is in the store")
	}

	t.Log("what the warnings advise")
	const name = "a \"b\" $(id) `id` \\ 'c'"
	// With no /dev the simulator shows all four cards, so only the variable can narrow them.
	cured := apptainerExec(lab, "--containall --bind "+lab.Store+" gpuwrap.sif",
		"gpuwrap", "--", "sh", "-c", `printf '%s\n' "$SLURM_JOB_NAME"; sleep 2`)
	result := srun("-w n2 -n2 --gpus-per-node=2", []string{"-J", name, "keep-job-env"}, cured)
	wantRecorded(result, "n2:0 n2:1", 2)
	if result.Stdout != strings.Repeat(name+"\n", 2) {
		t.Errorf("the job's name became %q", result.Stdout)
	}
}

func TestApptainerUnderFlux(t *testing.T) {
	t.Parallel()
	lab := withApptainer(harness.StartFlux(t, fourCards).Lab).With("GPUWRAP_INTERVAL=100ms", "USER=root")
	result := fluxRun(lab, "-N2 -n2 -g2", apptainerExec(lab, "gpuwrap.sif", "gpuwrap", "--", "sleep", "2")...)
	wantFluxCards(t, lab.Show(), 2, "0 0 1 1")
	if strings.Contains(result.Stderr, "gpuwrap: warning") {
		t.Error(result)
	}
	harness.Contains(t, fluxRun(lab, "-g1", apptainerExec(lab, "--cleanenv gpuwrap.sif", "gpuwrap", "--",
		"true")...).Stderr, "Flux's variables are missing")

	fluxRun(lab, "-n2 -N1 -g1 -o gpu-affinity=per-task keep-job-env",
		apptainerExec(lab, "--containall --bind "+lab.Store+" gpuwrap.sif", "gpuwrap", "--", "sleep", "2")...)
	wantFluxCards(t, lab.Show(), 2, "0 1")

	fluxRun(withFluxPlugin(lab, "plugin"), "-g1 -o gpuwrap", apptainerExec(lab, "base.sif", "sleep", "2")...)
	wantFluxCards(t, lab.Show(), 1, "0")
}
