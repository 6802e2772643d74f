package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

var unspoolCommand = regexp.MustCompile(`gpuwrap unspool .*`)

func spoolOf(lab *harness.Lab) *harness.Lab {
	spool := lab.With()
	spool.Store = lab.Path("gpuwrap-spool-" + strconv.Itoa(os.Geteuid()))
	return spool.With("GPUWRAP_DIR=" + spool.Store)
}

func TestAnUnusableStoreSendsDataToTheSpool(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(path string) error{
		"a file":          func(path string) error { return os.WriteFile(path, nil, 0o644) },
		"a FIFO":          func(path string) error { return syscall.Mkfifo(path, 0o644) },
		"a dangling link": func(path string) error { return os.Symlink("/nonexistent/gpuwrap", path) },
	} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			harness.Must(t, spoil(lab.Store))
			result := lab.Try("gpuwrap", "--quiet", "--interval", "50ms", "--", "sh", "-c", "sleep 0.5; exit 7")
			spool := spoolOf(lab)
			if result.Code != 7 || warningCount(result) != 1 {
				t.Fatal(result)
			}
			harness.Contains(t, result.Stderr, lab.Store, spool.Store)
			if info, err := os.Stat(spool.Store); err != nil || info.Mode().Perm() != 0o700 {
				t.Errorf("the spool must be private: %v %v", info, err)
			}
			spooled := spool.Show()

			harness.Must(t, os.Remove(lab.Store))
			for range 2 {
				lab.Run("sh", "-c", unspoolCommand.FindString(result.Stderr))
			}
			if report := lab.Show(); report.State != "failed" || report.GPUs[0].Samples != spooled.GPUs[0].Samples ||
				len(spool.Files("")) != 0 {
				t.Errorf("%+v\nleft in the spool: %v", report, spool.Files(""))
			}
		})
	}
}

func TestTheSpoolMovesToAStoreThatRecovers(t *testing.T) {
	lab := newLab(t, steadyCard).Racing()
	lab.Write("store", "in the way")
	spool := spoolOf(lab)
	result := runUntil(lab, func() {
		spool.AwaitRows(5, "true")
		harness.Must(t, os.Remove(lab.Store))
		lab.AwaitRows(1, "seq = 0")
	})
	harness.Contains(t, result.Stderr, "the store recovered")
	harness.WantEveryTickOnce(lab)
	if left := append(spool.Files(""), lab.Files(".journal")...); len(left) != 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestAStoreThatIsDeletedMidRun(t *testing.T) {
	lab := newLab(t, steadyCard)
	runUntil(lab, func() {
		lab.AwaitRows(5, "true")
		harness.Must(t, os.RemoveAll(lab.Store))
	})
	harness.WantEveryTickOnce(lab)
}

func TestNowhereToWriteLeavesTheJobAlone(t *testing.T) {
	lab := newLab(t, steadyCard).With("GPUWRAP_RUN=nowhere-to-write")
	t.Cleanup(func() { removeEmptySpools(lab) })
	result := lab.Try("bash", "-c", "ulimit -f 0; exec gpuwrap --interval 20ms -- sh -c 'sleep 1.5; exit 7'")
	if result.Code != 7 || warningCount(result) != 1 || len(lab.Files("")) != 0 {
		t.Errorf("%v\n%v", result, lab.Files(""))
	}
	harness.Contains(t, result.Stderr, "file too large", "GPUWRAP_SPOOL")
}

func removeEmptySpools(lab *harness.Lab) {
	for _, parent := range []string{"/var/tmp", "/tmp", "/dev/shm"} {
		lab.Try("find", filepath.Join(parent, filepath.Base(spoolOf(lab).Store)), "-depth", "-type", "d",
			"-empty", "-delete")
	}
}

func TestNoWriteGoesThroughAPlantedLink(t *testing.T) {
	t.Parallel()
	for _, link := range []string{"store/alice", "store/alice/slurm-9"} {
		t.Run(link, func(t *testing.T) {
			lab := newLab(t, steadyCard).With("SLURM_JOB_ID=9", "SLURM_JOB_USER=alice", "CUDA_VISIBLE_DEVICES=0")
			victim := filepath.Dir(lab.Write("victim/precious", "kept"))
			harness.Must(t, os.MkdirAll(filepath.Dir(lab.Path(link)), 0o755))
			harness.Must(t, os.Symlink(victim, lab.Path(link)))
			harness.Contains(t, lab.Run("gpuwrap", "--", "true").Stderr, "is a link")
			if entries, _ := os.ReadDir(victim); len(entries) != 1 || len(spoolOf(lab).Files(".parquet")) != 1 {
				t.Errorf("the link's target has %v", entries)
			}
		})
	}
}

func TestSecretsAreNotStored(t *testing.T) {
	lab := newLab(t, steadyCard).With("HF_TOKEN=s3cret-env")
	lab.Run("gpuwrap", "--", "sh", "-c",
		"cat store/*/*/*.journal > journal-copy; sleep 0.5; cat store/*/*/*.journal > journal-copy", "--api-key",
		"s3cret-1", "--password=s3cret-2", "WANDB_API_KEY=s3cret-3", "--lr", "0.1")
	stored := lab.Read("journal-copy") + lab.Run("cat", lab.Files(".parquet")[0]).Stdout
	if strings.Contains(stored, "s3cret") {
		t.Error("a secret is in the store")
	}
	harness.Contains(t, strings.Join(lab.Show().Command, " "),
		"--api-key *** --password=*** WANDB_API_KEY=*** --lr 0.1")
}
