package e2e

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// monthRuns are hour-long runs of 1 to 4 GPUs: three in March and one in April. b and c end idle, and c fails.
func monthRuns() (all []synth.Run) {
	for i, row := range [][4]string{
		{"a", "ada", "physics", "gpu"}, {"b", "bo", "physics", "debug"}, {"c", "ada", "biology", "gpu"},
		{"d", "ada", "", "gpu"},
	} {
		run := synth.Steady(row[0], i+1, time.Hour)
		run.User, run.Account, run.Partition, run.JobID = row[1], row[2], row[3], "10"+string(rune('0'+i))
		run.Start = run.Start.AddDate(0, 0, 12*i)
		all = append(all, run)
	}
	all[1].Load, all[2].Load = findingsBusy(0, 1800, synth.Idle), findingsBusy(0, 1200, synth.Idle)
	all[2].End = record.End{ExitCode: new(1)}
	return all
}

func listedIDs(lab *harness.Lab, args string) (ids string) {
	for _, run := range lab.List(strings.Fields(args)...) {
		ids += run.RunID
	}
	return ids
}

func TestFiltersAndOrderOfAMonth(t *testing.T) {
	lab := findingsLab(t, monthRuns()...)
	check := func(when string) {
		for args, want := range map[string]string{
			"--account Physics": "ba", "--account physics --account biology --partition gpu": "ca",
			"--partition debug,none": "b", "--since 2026-03 --until 2026-03": "cba", "--since 2026-04": "d",
			"--limit 2": "dc", "--reverse --limit 1": "a", "--sort gpu-hours --limit 3": "dcb",
			"--sort util --reverse --limit 2": "cb", "--sort account": "cbad", "--sort account --reverse": "bacd",
		} {
			if got := listedIDs(lab, args); got != want {
				t.Errorf("%s, list %s gives %q, want %q", when, args, got, want)
			}
		}
		type group struct {
			Key    string
			Keys   map[string]*string
			Failed float64 `json:"failed_gpu_seconds"`
		}
		for _, by := range []string{"--by account,user", "--by account --by user"} {
			args := append([]string{"gpureport", "fleet", "--format", "json"}, strings.Fields(by)...)
			groups := harness.JSON[struct{ Groups []group }](lab, args...).Groups
			if len(groups) != 4 || groups[0].Key != "biology,ada" || groups[0].Failed != 3*3600 ||
				*groups[1].Keys["user"] != "bo" || groups[1].Failed != 0 || groups[2].Keys["account"] != nil {
				t.Errorf("%s, fleet %s gives %+v", when, by, groups)
			}
		}
	}
	check("before compact")
	compact(lab)
	check("after compact")
	harness.Contains(t, findingsText(t, lab, "fleet"), "Failed 3.00 GPU-hours (30%) in 1 run")
	harness.Contains(t, lab.Run("gpureport", "fleet", "--by", "account,user", "--format", "csv").Stdout,
		",account,user\n", ",biology,ada\n")
	for _, bad := range []string{"list --sort colour", "list --limit 0", "fleet --by user,colour", "lst"} {
		if result := lab.Try(append([]string{"gpureport"}, strings.Fields(bad)...)...); result.Code != 2 {
			t.Errorf("%s: %v", bad, result)
		}
	}
	for _, args := range [][]string{{"101", "--format", "json"}, {"--format", "json", "b"}} {
		if got := harness.JSON[harness.Report](lab, append([]string{"gpureport"}, args...)...); got.RunID != "b" {
			t.Errorf("gpureport %q shows %s", args, got.RunID)
		}
	}
}

func TestFiltersOnAManifestThatLacksAccounts(t *testing.T) {
	lab := findingsLab(t, monthRuns()...)
	compact(lab)
	const manifest = "store/ada/_manifest.jsonl"
	_, body, _ := strings.Cut(lab.Read(manifest), "\n")
	body = regexp.MustCompile(`"(account|partition)":"\w+",`).ReplaceAllString(body, "")
	body = regexp.MustCompile(`"revision":\d+`).ReplaceAllString(body, `"revision":2`)
	lab.Write(manifest, fmt.Sprintf(`{"format_version":1,"crc32":%d}`+"\n%s", crc32.ChecksumIEEE([]byte(body)), body))
	for _, when := range []string{"as stored", "compacted again"} {
		if got := listedIDs(lab, "--account physics --partition gpu"); got != "a" {
			t.Errorf("%s, the filters find %q", when, got)
		}
		compact(lab)
	}
	harness.Contains(t, lab.Read(manifest), `"account":"physics"`)
}

func TestAPipeLosesNoColumnAndAllCutsNothing(t *testing.T) {
	run := synth.Steady("wide", 1, time.Hour)
	run.Nodes, run.JobName = []string{"a-node-with-a-long-name.cluster.example"}, strings.Repeat("long-", 30)
	lab := findingsLab(t, run)
	job := lab.With("SLURM_JOB_ID=1", "SLURM_STEP_ID=0", "SLURMD_NODENAME="+run.Nodes[0]).Start(
		"gpuwrap", "--interval", "50ms", "--", "sh", "-c", harness.Until("measured"))
	lab.Await("a reading of the job's CPU", func() bool {
		return lab.Number("count(job_cpu_pct) FROM host WHERE job_id = '1'") > 0
	})
	lab.Write("measured", "")
	if result := job.Wait(); result.Code != 0 {
		t.Fatal(result)
	}
	harness.Contains(t, lab.Run("gpureport", "ranks", "1").Stdout, "MEM PEAK", "CPU", "RSS")
	harness.Contains(t, lab.Run("gpureport", "list").Stdout, "GPU-H", "ENERGY")
	for _, command := range []string{"list", "show", "ranks"} {
		if text := lab.Run("gpureport", command, "--all").Stdout; strings.Contains(text, "…") {
			t.Errorf("%s --all cuts:\n%s", command, text)
		}
	}
}

func TestTheFindingsViewAgreesWithShowAndFleet(t *testing.T) {
	lab := findingsLab(t, monthRuns()...)
	for range 2 {
		got := lab.Numbers("SELECT sum(lost_gpu_seconds) FILTER (kind = 'idle_tail') AS lost, " +
			"count(*) FILTER (account = 'biology') AS of_c, (SELECT count(*) FROM runs) AS runs FROM findings")
		harness.Near(t, "lost", got["lost"], *fleetOf(lab).Total.LostByKind["idle_tail"], 1e-6)
		harness.Near(t, "findings", got["of_c"], float64(len(lab.Show("c").Findings)), 0)
		harness.Near(t, "runs", got["runs"], 4, 0)
		compact(lab)
	}
}
