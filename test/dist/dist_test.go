//go:build dist

package dist

import (
	"cmp"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const (
	twoCards = "cards 2 h100\nphase 0 1 util=10 power=100\nphase 1 1 util=80 power=500\n"
	// home is where the release is unpacked in the old system.
	home = "/home/my apps/gpuwrap"
)

var processors = map[string]struct {
	machine elf.Machine
	target  string
}{
	"amd64": {elf.EM_X86_64, "x86_64-conda-linux-gnu"},
	"arm64": {elf.EM_AARCH64, "aarch64-conda-linux-gnu"},
}

func TestRelease(t *testing.T) {
	arches, out := cmp.Or(os.Getenv("DIST_ARCHES"), "amd64 arm64"), t.TempDir()
	harness.BinDir(t)
	if output, err := exec.Command("make", "-C", harness.Root(), "dist", "DIST_DIR="+out,
		"DIST_ARCHES="+arches).CombinedOutput(); err != nil {
		t.Fatalf("make dist: %v\n%s", err, output)
	}
	for arch := range strings.FieldsSeq(arches) {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			lab := harness.New(t, twoCards)
			harness.Contains(t, lab.Run("env", "-C", out, "sha256sum", "-c", "SHA256SUMS").Stdout,
				"-linux-"+arch+".tar.gz: OK")
			root := lab.Busybox("root")
			lab.Run("sh", "-ec", `mkdir -p "$1"; tar -xf "$0"*-linux-$2.tar.gz -C "$1" --strip-components=1; `+
				`cd "$1"; sha256sum -c SHA256SUMS`, out+"/", root+home, arch)
			checkContents(lab, root+home, arch)
			checkModule(lab, root+home)
			checkMainJob(oldSystem(lab, root, arch))
		})
	}
}

func commands(t testing.TB) (names []string) {
	entries, err := os.ReadDir(filepath.Join(harness.Root(), "cmd"))
	harness.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func checkContents(lab *harness.Lab, release, arch string) {
	for _, command := range commands(lab.T) {
		program, err := elf.Open(filepath.Join(release, "bin", command))
		harness.Must(lab.T, err)
		rpath, _ := program.DynString(elf.DT_RPATH)
		runpath, _ := program.DynString(elf.DT_RUNPATH)
		if program.Machine != processors[arch].machine || len(rpath)+len(runpath) > 0 {
			lab.T.Errorf("%s is for %v, and looks for libraries in %v %v", command, program.Machine, rpath, runpath)
		}
		harness.Must(lab.T, program.Close())

		page := filepath.Join(release, "share/man/man1", command+".1")
		harness.Contains(lab.T, lab.Run("mandoc", "-W", "warning", "-T", "html", page).Stdout, "SYNOPSIS", "--help")
		lab.Run("bash", "-ec", `. "$0/share/bash-completion/completions/$1"; complete -p "$1"
			test -s "$0/share/zsh/site-functions/_$1" -a -s "$0/share/fish/vendor_completions.d/$1.fish"`, release,
			command)
	}
	for _, dir := range []string{"contrib", "apptainer", "deploy", "docs"} {
		lab.Run("diff", "-r", "-x", ".gitignore", "-x", "*.so", "-x", "*.sif", "-x", "__pycache__",
			filepath.Join(harness.Root(), dir), filepath.Join(release, dir))
	}
	lab.Run("env", "-C", release, "ls", "LICENSE", "share/licenses/go/LICENSE",
		"share/licenses/github.com/NVIDIA/go-nvml/LICENSE")
}

func checkModule(lab *harness.Lab, release string) {
	lab.Run("sh", "-ec", `mkdir -p modules/gpuwrap; ln -s "$0"/share/modulefiles/gpuwrap/*.lua modules/gpuwrap/`,
		release)
	loaded := lab.With("MANPATH=/usr/share/man").Run("bash", "-c", `. /usr/share/lmod/lmod/init/bash
		module use "$PWD/modules" && module load gpuwrap && command -v gpuwrap && echo "$MANPATH" &&
			module unload gpuwrap && [[ $PATH != *"$0"* ]]`, release)
	harness.Contains(lab.T, loaded.Stdout, release+"/bin/gpuwrap\n", release+"/share/man:")
}

// oldSystem returns the lab with its commands run, without root, where the only libraries are glibc 2.28 and the
// simulator.
func oldSystem(lab *harness.Lab, root, arch string) *harness.Lab {
	compiler := harness.Tool(lab.T, "cross-"+arch, processors[arch].target+"-gcc")
	sysroot := strings.TrimSpace(lab.Run(compiler, "-print-sysroot").Stdout)
	lab.Run("sh", "-ec", `cp -rL "$0/lib64" "$1/lib64"; ln -s lib64 "$1/lib"; cp scenario.sim "$1"`, sysroot, root)
	simulator := exec.Command("make", "-C", filepath.Join(harness.Root(), "test/nvmlsim"), "CC="+compiler,
		"OUT="+root+"/lib64", root+"/lib64/libnvidia-ml.so.1")
	if output, err := simulator.CombinedOutput(); err != nil {
		lab.T.Fatalf("building the simulator: %v\n%s", err, output)
	}
	if arch == "arm64" {
		// The emulator's own libraries stay in their multiarch directory, where glibc 2.28 does not look.
		lab.Run("sh", "-ec",
			`cp "$0" "$1/qemu-aarch64"; ldd "$0" | grep -o '[[:space:]]/[^ ]*' | xargs cp -L --parents -t "$1"`,
			harness.Tool(lab.T, "", "qemu-aarch64"), root)
	}
	old := lab.With("HOME=/home", "TMPDIR=/tmp", "GPUWRAP_DIR=", "LD_LIBRARY_PATH=", "NVMLSIM_SCENARIO=/scenario.sim")
	old.Prefix = []string{
		"unshare", "-rm", filepath.Join(harness.Root(), "test/dist/oldroot.sh"), root, "/bin/env",
		"PATH=" + home + "/bin:/bin",
	}
	harness.Contains(lab.T, old.Run("/lib64/libc.so.6").Stdout, "version 2.28")
	return old
}

// checkMainJob records two ranks of a Slurm job, each on its own card, and reads them back.
func checkMainJob(old *harness.Lab) {
	for _, command := range commands(old.T) {
		harness.Contains(old.T, old.Run(command, "--version").Stdout, command)
	}
	// The job lasts until the test has seen samples, however slow the emulator is.
	old.Write("root/home/go", "")
	var ranks []*harness.Process
	for _, rank := range []string{"0", "1"} {
		task := old.With("SLURM_JOB_ID=4711", "SLURM_STEP_ID=0", "SLURM_NTASKS=2", "SLURMD_NODENAME=n1",
			"SLURM_PROCID="+rank, "CUDA_VISIBLE_DEVICES="+rank)
		ranks = append(ranks, task.Start("gpuwrap", "--interval", "100ms", "--", "sh", "-c",
			"while test -e /home/go; do sleep 0.1; done; exit 7"))
	}
	old.Await("samples of both cards", func() bool {
		return strings.Contains(old.Try("gpureport", "sql", "--format", "csv",
			"SELECT count(DISTINCT uuid) AS n FROM samples WHERE seq > 15").Stdout, "n\n2")
	})
	harness.Must(old.T, os.Remove(old.Path("root/home/go")))
	for _, rank := range ranks {
		if result := rank.Wait(); result.Code != 7 || strings.Contains(result.Stderr, "warning") {
			old.T.Errorf("want the job's status and no warning, got %v", result)
		}
	}
	report := old.Show("4711")
	files, _ := filepath.Glob(old.Path("root/home/.local/share/gpuwrap/*/*/*.parquet"))
	if !slices.Equal(report.Cards(), []string{"n1:0", "n1:1"}) || report.State != "failed" || len(files) != 2 {
		old.T.Fatalf("got %+v in %v", report, files)
	}
	harness.Near(old.T, "card 0's utilization", report.GPUs[0].GPUUtilPct, 10, 0.001)
	harness.Near(old.T, "card 1's utilization", report.GPUs[1].GPUUtilPct, 80, 0.001)
	harness.Contains(old.T, old.Run("gpureport").Stdout, "4711", "H100")
	// DuckDB reports this by a C++ exception, which the statically linked runtime has to unwind.
	harness.Contains(old.T, old.Try("gpureport", "sql", "SELECT no_such_column FROM samples").Stderr,
		"no_such_column", "not found")
}
