package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func sharingLab(t *testing.T, scenario string) *harness.Lab {
	return labWithProcesses(t, scenario).With("CUDA_VISIBLE_DEVICES=0,1", "GPUWRAP_INTERVAL=200ms").StartingNow()
}

// untilStopped starts a rank that ends when the file stop-NUMBER appears.
func untilStopped(lab *harness.Lab, number int, flags ...string) *harness.Rank {
	return lab.StartRank(number, append(flags, "--", "sh", "-c", harness.Until(fmt.Sprint("stop-", number)))...)
}

func stopRanks(lab *harness.Lab, ranks ...*harness.Rank) {
	for _, rank := range ranks {
		lab.Write(fmt.Sprint("stop-", rank.Number), "")
	}
	for _, rank := range ranks {
		rank.Wait()
	}
}

func wantNoTimeTwice(lab *harness.Lab, leastHandovers float64) {
	lab.T.Helper()
	if got := lab.Continuity(); got.TwiceS > 0 || got.Handovers < leastHandovers {
		lab.T.Errorf("%+v", got)
	}
}

// documentedEnergy runs a page's query for raw Parquet on the store.
func documentedEnergy(lab *harness.Lab, name string) float64 {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", name))
	harness.Must(lab.T, err)
	query := regexp.MustCompile("```sql\n([^`]*read_parquet[^`]*)```").FindSubmatch(page)[1]
	here := strings.NewReplacer("DIR", lab.Store, "slurm-lab-4711", "*")
	return lab.Number("sum(energy_j) FROM (" + here.Replace(string(query)) + ")")
}

func TestRanksThatShareCardsReportAsIfEachHadSampled(t *testing.T) {
	lab := sharingLab(t, twoCards).With("GPUWRAP_WORLD_SIZE=3")
	start := func(number int) *harness.Rank {
		return lab.StartRank(number, "--", "sh", "-c", onCard(number%2, 100*(1+number)))
	}
	sampler := start(2)
	sampler.AwaitReads(1)
	ranks := []*harness.Rank{start(0), start(1), sampler}
	type row struct {
		GPUs    []string `json:"gpus"`
		Util    *float64 `json:"gpu_util_pct"`
		Memory  *float64 `json:"mem_used_peak_mib"`
		Own     *float64 `json:"job_mem_used_peak_mib"`
		Energy  float64  `json:"energy_j"`
		Seen    *float64 `json:"seen_energy_j"`
		Seconds float64  `json:"duration_s"`
		Shares  bool     `json:"shares_gpus"`
	}
	list := func() []row { return harness.JSON[[]row](lab, "gpureport", "ranks", "--format", "json") }
	lab.AwaitRows(1, "job_mem_used_mib = 400")
	lab.Await("each rank's own memory", func() bool {
		rows := list()
		return len(rows) == 3 && !slices.ContainsFunc(rows, func(r row) bool { return r.Own == nil || r.Seconds < 4 })
	})
	lab.Write("stop", "")
	harness.Contains(t, ranks[0].Wait().Stderr, "rank 0 of 3 had 2 GPUs", "80% utilization", " kJ")
	stopRanks(lab, ranks...)

	report, energy := lab.Show(), 0.0
	for number, r := range list() {
		harness.Near(t, "utilization", r.Util, 80, 1e-6)
		harness.Near(t, "the cards' memory", r.Memory, 1000, 0)
		harness.Near(t, "its own memory", r.Own, float64(100*(1+number)), 0)
		harness.Near(t, "its cards' energy", r.Seen, 600*r.Seconds, 0.4)
		if len(r.GPUs) != 2 || !r.Shares {
			t.Errorf("rank %d: %+v", number, r)
		}
		energy += r.Energy
	}
	if len(lab.Files(".parquet")) != 3 || !slices.Equal(report.GPUs[1].Ranks, []int{0, 1, 2}) ||
		lab.Number("count(DISTINCT task_rank) FROM host") != 3 {
		t.Errorf("%+v", report)
	}
	for _, finding := range report.Findings {
		if finding.Kind == "incomplete" {
			t.Errorf("%+v", finding)
		}
	}
	harness.Near(t, "the ranks' energy", &energy, *report.EnergyJ, 1e-6)
	harness.Near(t, "a plain sum", new(lab.Number("sum(energy_j) FROM samples")), energy, 1e-6)
	harness.Near(t, "the documented sum", new(documentedEnergy(lab, "format.md")), energy, 1e-3)
	wantNoTimeTwice(lab, 0)
}

func TestARankTakesOverFromOneThatExitsOrIsStopped(t *testing.T) {
	lab := sharingLab(t, twoCards)
	first := untilStopped(lab, 0)
	first.AwaitReads(1)
	second := untilStopped(lab, 1)
	second.AwaitSharing()
	recorder := lab.AwaitRecorder(first.PID)
	sendTo(syscall.SIGSTOP, recorder)
	second.AwaitReads(4)
	sendTo(syscall.SIGCONT, recorder)
	first.AwaitSharing()
	stopRanks(lab, second)
	first.AwaitReads(4)
	stopRanks(lab, first)
	wantNoTimeTwice(lab, 4)
	report := lab.Show()
	harness.Near(t, "energy", report.EnergyJ, 300*report.MeasuredGPUSeconds, 0.2)
}

func TestARankTakesOverFromOneWhoseDriverHangs(t *testing.T) {
	lab := sharingLab(t, twoCards)
	hanging := lab.With("NVMLSIM_SCENARIO=" + lab.Write("hangs.sim", twoCards+"call GetMemoryInfo_v2 all hang\n"))
	first := untilStopped(hanging, 0)
	lab.Await("the hang", func() bool { return strings.Contains(first.Calls(), "GetMemoryInfo_v2") })
	second := untilStopped(lab, 1)
	second.AwaitReads(4)
	first.AwaitSharing()
	stopRanks(lab, first, second)
	harness.Near(t, "utilization", lab.Show().GPUUtilPct, 80, 1e-6)
}

func TestKillingTheSamplingRank(t *testing.T) {
	lab := sharingLab(t, twoCards)
	lab.KillSamplers(4, 200*time.Millisecond)
	wantNoTimeTwice(lab, 4)
}

func TestRanksInSeparateContainersEachSampleAndCountOnce(t *testing.T) {
	harness.NeedRoot(t)
	lab := sharingLab(t, twoCards)
	contained := lab.With()
	contained.Prefix = []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs none /dev/shm && exec "$@"`, "sh"}
	ranks := []*harness.Rank{untilStopped(contained, 0), untilStopped(contained, 1)}
	for _, rank := range slices.Concat(ranks, ranks) {
		rank.AwaitReads(4)
	}
	stopRanks(lab, ranks...)
	report := lab.Show()
	if report.MeasuredGPUSeconds > report.GPUSeconds || lab.Continuity().TwiceS == 0 {
		t.Errorf("%+v", report)
	}
	share := 0.15 + harness.CounterError(2, report.DurationS)
	harness.Near(t, "the documented sum", new(documentedEnergy(lab, "format.md")), *report.EnergyJ, share)
	lab.Run("gpureport", "compact")
	harness.Near(t, "the same from packs", new(documentedEnergy(lab, "compact.md")), *report.EnergyJ, share)
}

func TestTheGuardAndWatchSeeCardsThroughTheSamplingRank(t *testing.T) {
	lab := sharingLab(t, guardIdle).With("GPUWRAP_WORLD_SIZE=3")
	flags := []string{"--on-idle", "2s:term"}
	sampler := untilStopped(lab, 1, flags...)
	sampler.AwaitReads(1)
	decider := untilStopped(lab, 0, flags...)
	decider.AwaitSharing()
	lab.Start("sh", "-c", "exec gpureport watch --refresh 200ms >out")
	lab.Await("a view", func() bool {
		return strings.Contains(lab.Read("out"), "2 of 3 ranks, 2 GPUs, 0% utilization")
	})
	// The guard has waited for this one.
	last := untilStopped(lab, 2, flags...)
	for _, rank := range []*harness.Rank{decider, sampler, last} {
		wantGuardStop(t, rank.Wait())
	}
}

func TestACardsFaultIsTheFailureOfItsUserAndNotOfItsSampler(t *testing.T) {
	lab := sharingLab(t, twoCards+xidEverySecond()).With("GPUWRAP_WORLD_SIZE=2")
	sampler := lab.StartRank(0, "--", "sh", "-c", harness.Until("stop-0")+"; exit 1")
	sampler.AwaitReads(1)
	user := lab.StartRank(1, "--", "sh", "-c", onCard(1, 700)+"; exit 1")
	user.AwaitSharing()
	sampler.AwaitReads(15)
	lab.Write("stop", "")
	harness.Contains(t, user.Wait().Stderr, "Xid 79")
	stopRanks(lab, sampler)
	if failure := lab.Show().Failure; failure.Cause != "hardware" || *failure.Rank != 1 {
		t.Errorf("%+v", failure)
	}
}

// xidEverySecond makes sure of one while both ranks run.
func xidEverySecond() (directives string) {
	for second := range 120 {
		directives += fmt.Sprintf("event xid 1 code=79 from=%d\n", second)
	}
	return directives
}
