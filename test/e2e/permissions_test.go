package e2e

import (
	"testing"
)

func TestAllThatIsWrittenIsPrivateWhateverTheUmask(t *testing.T) {
	lab := newLab(t, steadyCard)
	lab.Run("mkdir", "made")
	lab = lab.With("GPUWRAP_DIR=" + lab.Path("made/deep/store"))
	lab.Run("sh", "-c", `set -e; umask 0; cd made
		gpuwrap -- sleep 0.2; gpureport export -o run.csv; gpureport html -o run.html; gpureport compact
		gpureport import run.csv; gpureport pull --dir pulled/store "file://$GPUWRAP_DIR"`)
	if open := lab.Run("find", "made", "-mindepth", "1", "-perm", "/077").Stdout; open != "" {
		t.Errorf("open to others:\n%s", open)
	}
}

func TestAFileThatIsReplacedKeepsItsMode(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0))
	for _, command := range []string{"html", "export"} {
		const script = `umask 022; for mode in 600 640 644; do : >out; chmod $mode out; gpureport $0 -o out; ` +
			`test -s out && stat -c %a out; done`
		if modes := lab.Run("sh", "-c", script, command).Stdout; modes != "600\n640\n644\n" {
			t.Errorf("%s: %q", command, modes)
		}
	}
}

func TestPullIntoASharedStoreWidensNothing(t *testing.T) {
	lab := findingsLab(t, laterRun(1, 0))
	compact(lab)
	addRuns(lab, laterRun(2, 1), laterRun(3, 2))
	modes := lab.Run("sh", "-c", `mkdir team; chmod 2770 team; chmod 644 store/ada/slurm-lab-3/*
		gpureport pull --quiet --dir team "file://$PWD/store"; stat -c %a team/ada/*/*`).Stdout
	if modes != "600\n600\n640\n" {
		t.Errorf("the copies have modes %q", modes)
	}
}
