package sacct

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	threeJobs = `JobID|JobName|State|Start|End|Elapsed|ReqTRES|AllocTRES|NodeList
7_1|a,c|CANCELLED by 5|2026-02-14T08:00:00|2026-02-14T09:00:00|01:00:00|cpu=1,gres/gpu=1|cpu=8,gres/gpu=2,node=2|n[1,3]
8|x|RUNNING|2026-02-14T09:00:00|Unknown|00:30:00|cpu=1,gres/gpu=4|cpu=8,gres/gpu:a100=4,node=1|n2
9|y|COMPLETED|2026-02-14T10:00:00|2026-02-15T12:00:00|1-02:00:00|cpu=1|cpu=8,gres/gpu=1,node=1|n2
10|z|PENDING|Unknown|Unknown|00:00:00|cpu=1,gres/gpu=4||None
`
	threeJobsAsJSON = `{"meta": {"jobs": []}, "jobs": [
{"job_id": 6, "array": {"job_id": 7, "task_id": {"set": true, "number": 1}}, "steps": [{"tres": {}}],
 "time": {"start": 1771050000, "end": 1771059600, "elapsed": 3600},
 "tres": {"allocated": [{"type": "cpu", "name": null, "count": 8}, {"type": "gres", "name": "gpu", "count": 2}]}},
{"job_id": 8, "array": {"job_id": 0, "task_id": null}, "time": {"start": 1771059600, "end": 0, "elapsed": 1800},
 "tres": {"allocated": [{"type": "gres", "name": "gpu:a100", "count": 4}]}},
{"job_id": 9, "time": {"start": 1771063200, "end": 1771156800, "elapsed": 93600},
 "tres": {"allocated": [{"type": "gres", "name": "gpu", "count": 1}, {"type": "gres", "name": "gpumem", "count": 9}]}}
]}
`
	theirFigures = "7_1 08:00 2×1h0m0s, 8 09:00 4×30m0s, 9 10:00 1×26h0m0s"
)

func check(t *testing.T, output, want, wantNote string) {
	t.Helper()
	all, notes, err := read(output)
	var got []string
	for _, a := range all {
		got = append(got, fmt.Sprintf("%s %s %d×%s", cmp.Or(a.JobID, a.RawID),
			a.From.UTC().Format("15:04"), a.GPUs, a.Duration()))
	}
	if err != nil || strings.Join(got, ", ") != want || !strings.Contains(notes, wantNote) ||
		wantNote == "" && notes != "" {
		t.Errorf("%.200q\ngot %v, %v, with notes %q\nwant %s, with %q", output, got, err, notes, want, wantNote)
	}
}

func gzipped(contents string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(contents))
	_ = writer.Close()
	return out.String()
}

func TestSpreadsheetDateNumbers(t *testing.T) {
	const dump = `JobID;Start;End;AllocTRES
1;46067.3333333333;46067.375;gres/gpu=2
2;46067;46067.25;gres/gpu=1
3;46067.75;46068;gres/gpu=1
`
	for _, mark := range []string{".", ","} {
		check(t, strings.ReplaceAll(dump, ".", mark), "2 00:00 1×6h0m0s, 1 08:00 2×1h0m0s, 3 18:00 1×6h0m0s", "")
	}
}

func TestEveryForm(t *testing.T) {
	for _, delimiter := range []string{"|", ",", ";", "\t", "^", "@@", "|||", ":", "§", " | ", "=", "/"} {
		check(t, strings.ReplaceAll(threeJobs, "|", delimiter), theirFigures, "")
	}
	quoted := `"` + strings.NewReplacer("|", `","`, "\n", "\"\n\"").Replace(strings.TrimSpace(threeJobs)) + `"`
	for _, output := range []string{
		gzipped(threeJobs), threeJobsAsJSON, gzipped(threeJobsAsJSON), "sacct: warning\n" + threeJobsAsJSON, quoted,
		strings.NewReplacer(`: 8,`, `: "8",`, `: 4}`, `: 4.0}`).Replace(threeJobsAsJSON),
		threeJobsAsJSON + threeJobsAsJSON, "$ sacct -P -o JobID,Start\n\nGPU jobs\n" + threeJobs,
		strings.ReplaceAll(threeJobs, "\n", "\r"), strings.ToUpper(threeJobs),
		strings.NewReplacer("JobID", "Job ID", "JobName", "job_name", "AllocTRES", "Alloc TRES").Replace(threeJobs),
		strings.NewReplacer("2026-02-14T", "14/02/2026 ", "2026-02-15T", "15/02/2026 ").Replace(threeJobs),
		strings.Replace(threeJobs, "00:30:00", "00:10:00", 1) + threeJobs,
	} {
		check(t, output, theirFigures, "")
	}
}

func TestAnOddRowCostsOnlyItself(t *testing.T) {
	for _, odd := range []string{
		"11|x|FAILED|2026-02-1", "sacct: error: slurmdbd: timeout", "11|x|FAILED|soon|Unknown|00:00:01||gres/gpu=1|n",
	} {
		check(t, strings.Replace(threeJobs, "\n9|", "\n\n"+odd+"\n9|", 1), theirFigures, "line 5: ")
	}
	check(t, strings.Replace(threeJobsAsJSON, `{"job_id": 8,`, `{"job_id": []}, {"job_id": 8,`, 1), theirFigures,
		"job 2: ")
	check(t, strings.TrimSuffix(threeJobsAsJSON, "]}\n")+`,{"job_id"`, theirFigures, "cut short")
}

func TestARunningJobEndsWithTheDump(t *testing.T) {
	check(t, "JobID|Start|End|AllocTRES\n1|2026-01-05T08:00:00|Unknown|gres/gpu=1\n"+
		"2|2026-01-05T09:00:00|2026-01-05T11:00:00|cpu=1\n", "1 08:00 1×3h0m0s", "running until 2026-01-05 11:00:00")
}

func TestASuspensionIsNamed(t *testing.T) {
	for _, column := range [][2]string{{"Elapsed", "01:00:00"}, {"Suspended", "03:00:00"}, {"ElapsedRaw", "3600"}} {
		check(t, "JobID|Start|End|AllocTRES|"+column[0]+"\n1|2026-01-05T08:00:00|2026-01-05T12:00:00|gres/gpu=2|"+
			column[1], "1 08:00 2×1h0m0s", "6.00 GPU-hours of 1 job spent suspended")
	}
}

func TestCutIDs(t *testing.T) {
	const table = "JobID  JobIDRaw               Start  Elapsed  AllocTRES\n" +
		"------ -------- ------------------- -------- ----------\n" +
		"123_1+      124 2026-01-05T08:00:00 01:00:00 gres/gpu=1\n" +
		"123_1+      125 2026-01-05T08:00:00 01:00:00 gres/gpu=1\n" +
		"123_1+ 125.bat+ 2026-01-05T08:00:00 01:00:00 gres/gpu=1\n"
	check(t, table, "124 08:00 1×1h0m0s, 125 08:00 1×1h0m0s", "")
	if _, _, err := read(strings.Replace(table, "JobIDRaw", "Priority", 1)); err == nil ||
		!strings.Contains(err.Error(), "JobID is cut") {
		t.Errorf("got %v", err)
	}
}

func TestOtherColumnsForGPUsAndTimes(t *testing.T) {
	check(t, "JobID|Start|Elapsed|AllocTRES\n1|2026-01-05T08:00:00|30:00|gres/gpu:a100=4,gres/gpu=+\n",
		"1 08:00 4×30m0s", "")
	check(t, "JobID|End|Elapsed|AllocGRES\n1|2026-01-05T09:00:00|01:00:00|gpu:v100:2,gpu:1\n", "1 08:00 3×1h0m0s", "")
	check(t, "JobID|Start|Elapsed|ReqTRES\n1|2026-01-05T08:00:00|01:00:00|gres/gpu=2\n",
		"1 08:00 2×1h0m0s", "asked for")
}

func TestLimits(t *testing.T) {
	for want, output := range map[string]string{
		"limit of 1 MiB":       threeJobs + strings.Repeat("x", 2<<20),
		"limit of 512 columns": "JobID" + strings.Repeat("|Start", 600),
		"max depth":            `{"jobs":` + strings.Repeat("[", 20_000),
	} {
		if _, _, err := read(output); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %.200v", want, err)
		}
	}
}

func fuzzRead(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		all, _, _ := read(output)
		for _, a := range all {
			if a.GPUs <= 0 || a.From == 0 || a.To < a.From {
				t.Fatalf("%+v", a)
			}
		}
	})
}

func FuzzText(f *testing.F) {
	fuzzRead(f, threeJobs, strings.ReplaceAll(threeJobs, "|", ","),
		"JobID Start ElapsedRaw  AllocTRES\n----- ----- ---------- ----------\n7       100       3600 gres/gpu=4\n")
}

func FuzzJSON(f *testing.F) { fuzzRead(f, threeJobsAsJSON) }

// BenchmarkRead reads a busy cluster's month, and ten times that.
func BenchmarkRead(b *testing.B) {
	for _, jobs := range []int{50_000, 500_000} {
		var dump strings.Builder
		dump.WriteString("JobID|Start|End|Elapsed|AllocTRES\n")
		for id := range jobs {
			start := now.Add(time.Duration(id) * time.Second)
			fmt.Fprintf(&dump, "%d|%s|%s|01:00:00|billing=8,cpu=8,gres/gpu=2,mem=64G,node=1\n", id+1,
				start.Format("2006-01-02T15:04:05"), start.Add(time.Hour).Format("2006-01-02T15:04:05"))
		}
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if all, _, err := read(dump.String()); len(all) != jobs {
					b.Fatal(len(all), err)
				}
			}
		})
	}
}
