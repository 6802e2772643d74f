package ingest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Every fixture is one job: two GPUs, polled four times, 2 s apart.
const theJob = "6s | 4 rows, 540 %s, 1680 J, 30720 MiB | 4 rows, 60 %s, 420 J, 2048 MiB"

var everyTwoSeconds = Options{Interval: 2 * time.Second, Zone: time.UTC}

func fixture(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(data)
}

func save(t testing.TB, dir, name, contents string) string {
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(contents), 0o644))
	return path
}

func runsIn(t testing.TB, dir string) []*runs.Run {
	runDirs, _ := store.ListRunDirs(dir)
	scanned := store.Scan(runDirs, time.Now())
	if len(scanned.Problems) > 0 {
		t.Fatal(scanned.Problems)
	}
	return runs.Group(scanned.Recordings)
}

// figures spells out each attempt's length and each of its GPUs' totals.
func figures(run *runs.Run) string {
	known := func(value *float64) string {
		if value == nil {
			return "no"
		}
		return fmt.Sprint(math.Round(*value*1e3) / 1e3)
	}
	var parts []string
	for _, attempt := range run.Attempts() {
		parts = append(parts, attempt.Span.Duration().String())
		for _, m := range attempt.Members {
			for _, gpu := range m.Totals.GPUs {
				parts = append(parts, fmt.Sprintf("%d rows, %s %%s, %s J, %s MiB", gpu.Samples, known(&gpu.UtilPctS),
					known(gpu.EnergyJ), known(gpu.MemUsedPeakMiB)))
			}
		}
	}
	return strings.Join(parts, " | ")
}

func importText(t *testing.T, contents string, options Options) (run *runs.Run, notes string, err error) {
	dir := t.TempDir()
	request := &Request{
		Options: options, Files: []string{save(t, dir, "log", contents)}, Dir: filepath.Join(dir, "store"),
		User: "ada", Temporary: true,
	}
	result, err := Import(t.Context(), request)
	if err != nil {
		if _, statErr := os.Stat(request.Dir); statErr == nil {
			t.Error("a failed import made the store")
		}
		return nil, "", err
	}
	all := runsIn(t, request.Dir)
	if len(all) != 1 {
		t.Fatalf("made %d runs", len(all))
	}
	return all[0], strings.Join(result.Files[0].Notes, "\n"), nil
}

func check(t *testing.T, contents string, options Options, want string, wantNotes ...string) *runs.Run {
	t.Helper()
	run, notes, err := importText(t, contents, options)
	must(t, err)
	if got := figures(run); got != want {
		t.Errorf("got  %s\nwant %s\n%s", got, want, notes)
	}
	for _, note := range wantNotes {
		if !strings.Contains(notes, note) {
			t.Errorf("the notes lack %q:\n%s", note, notes)
		}
	}
	return run
}

func columns(t *testing.T, list string) Options {
	parsed, err := ParseColumns(list)
	must(t, err)
	options := everyTwoSeconds
	options.Columns = parsed
	return options
}

func gzipped(contents string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(contents))
	_ = writer.Close()
	return out.String()
}

func TestEveryFormatHoweverItIsSaved(t *testing.T) {
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
		return func(s string) string {
			encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(s)
			return encoded
		}
	}
	ways := map[string]func(string) string{
		"clean": func(s string) string { return s }, "gzip": gzipped, "upper case": strings.ToUpper,
		"UTF-16":            utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE, no mark": utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"Windows":           func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":                strings.NewReplacer("\n", "\r").Replace,
		"no last line end":  strings.TrimSpace,
		"in a job's output": func(s string) string {
			return "GPU usage\n$ ./monitor.sh\nJos\xe9's job\n" + s + "slurmstepd: error: *** JOB 7 CANCELLED ***\n"
		},
	}
	entries, err := os.ReadDir("testdata")
	must(t, err)
	for _, entry := range slices.DeleteFunc(entries, os.DirEntry.IsDir) {
		for way, change := range ways {
			t.Run(entry.Name()+"/"+way, func(t *testing.T) {
				check(t, change(fixture(t, entry.Name())), everyTwoSeconds, theJob)
			})
		}
	}
}

func TestCSVAsPeopleKeepIt(t *testing.T) {
	clean := fixture(t, "smi.csv")
	lines := slices.Collect(strings.Lines(clean))
	header, rows := lines[0], lines[1:]
	reversed := slices.Clone(rows)
	slices.Reverse(reversed)
	dated := func(date string) string { return strings.ReplaceAll(clean, "2026/03/14", date) }
	for name, contents := range map[string]string{
		"semicolons and decimal commas": strings.NewReplacer(", ", ";", ".00 W", ",00 W", "0720 MiB",
			"0.720 MiB").Replace(clean),
		"decimal commas among commas": strings.ReplaceAll(clean, ".00 W", ",00 W"),
		"tabs and thousands":          strings.NewReplacer(", ", "\t", "30720", "30,720").Replace(clean),
		"other units": strings.NewReplacer("30720 MiB", "30 GiB", "320.00 W", "320000 mW").Replace(
			clean),
		"a header before each row":   header + strings.Join(rows, header),
		"shell output between rows":  header + strings.Join(rows, "epoch 1, loss 0.3, GPU memory ok\n"),
		"newest first":               header + strings.Join(reversed, ""),
		"written twice":              clean + clean,
		"a last column with no name": strings.Replace(strings.ReplaceAll(clean, "\n", ",7\n"), ",7", ",", 1),
		"a repeated column":          regexp.MustCompile(`(?m)(, [^,\n]+)$`).ReplaceAllString(clean, "$1$1"),
		"a line break in a name":     strings.Replace(clean, "NVIDIA Example 40GB", "\"NVIDIA\nExample 40GB\"", 1),
		"day first":                  dated("14/03/2026"), "month first": dated("3/14/26"),
		"a month's name": dated("14-Mar-2026"), "dots": dated("14.03.2026"),
	} {
		t.Run(name, func(t *testing.T) {
			if start := check(t, contents, Options{Zone: time.UTC}, theJob).Span().From.String(); start !=
				"2026-03-14T09:30:00.000000Z" {
				t.Errorf("began at %s", start)
			}
		})
	}
}

func TestALineCutAnywhereIsSkipped(t *testing.T) {
	for _, name := range []string{"smi.csv", "hand-made.csv", "gpu-metrics.ndjson"} {
		clean := fixture(t, name)
		lines := strings.Split(strings.TrimSpace(clean), "\n")
		last := strings.Replace(lines[len(lines)-1], ":06", ":08", 1)
		for cut := 1; cut < len(last); cut += 1 + len(last)/100*7 {
			check(t, clean+last[:cut], everyTwoSeconds, theJob, fmt.Sprintf("Skipped 1 line: line %d ", len(lines)+1))
		}
	}
	packed := gzipped(fixture(t, "smi.csv"))
	check(t, packed[:len(packed)-6], Options{}, theJob, "cut short")
}

func TestAppendedJobsAreAttempts(t *testing.T) {
	for _, name := range []string{"smi.csv", "smi-no-index.csv", "gpu-metrics.json", "smi-table.log"} {
		first := fixture(t, name)
		for _, later := range []*strings.Replacer{
			strings.NewReplacer("09:30:", "09:40:"),
			strings.NewReplacer("/14 ", "/28 ", "-14T", "-28T", "Mar 14", "Mar 28"),
		} {
			check(t, first+first[:12]+"\n"+later.Replace(first), Options{}, theJob+" | "+theJob, "several jobs")
		}
	}
	glued := fixture(t, "smi.csv")
	check(t, glued+"2026/03/14 09:3"+strings.ReplaceAll(glued, "09:30:", "11:30:"), Options{}, theJob+" | "+theJob,
		"line 10 (cut short)")
	check(t, fixture(t, "wide.csv")+fixture(t, "wide.csv"), Options{}, theJob+" | "+theJob, "starts again")
}

func rowsAt(seconds ...int) string {
	log := "timestamp,gpu,util,power\n"
	for _, second := range seconds {
		log += fmt.Sprintf("%d,0,1,1\n", 1773480600+second)
	}
	return log
}

func TestGaps(t *testing.T) {
	check(t, rowsAt(0, 1, 2, 3, 13, 14, 15, 16), Options{}, "16s | 8 rows, 6 %s, 6 J, no MiB")
	run := check(t, rowsAt(0, 1, 2, 3, 4, 5, 9000, 9060, 9120, 9180, 9240), Options{},
		"5s | 6 rows, 5 %s, 5 J, no MiB | 4m0s | 5 rows, 240 %s, 240 J, no MiB")
	if fast, slow := run.Members[0].IntervalS, run.Members[1].IntervalS; fast != 1 || slow != 60 {
		t.Errorf("intervals of %g and %g s", fast, slow)
	}
}

func TestCoarseStampsAreSpreadByTheInterval(t *testing.T) {
	check(t, regexp.MustCompile(`:\d\d\.\d+,`).ReplaceAllString(fixture(t, "smi.csv"), ","), everyTwoSeconds,
		theJob, "share a stamp")
}

func TestColumnsOfOtherNames(t *testing.T) {
	check(t, strings.Replace(fixture(t, "hand-made.csv"), "Time", "Zeit", 1), Options{}, theJob,
		`"Zeit" was read as the time`)
	check(t, regexp.MustCompile(`#.*\n`).ReplaceAllString(fixture(t, "dmon.log"), ""),
		columns(t, "date,time,gpu,pwr,gtemp,mtemp,sm,mem,fb,rxpci"), theJob)
}

func TestUnknownIsNotZero(t *testing.T) {
	for _, null := range []string{
		"[N/A]", "N/A", "[Not Supported]", "[Unknown Error]", "", "nan", "-", "2147483634", "9223372036854775794",
		"140737488355330.0", "ERR!",
	} {
		log := "timestamp, utilization.gpu [%], power.draw [W], index\n"
		for second := range 3 {
			log += fmt.Sprintf("2026/03/14 09:30:0%d.000, 50, %s, 0\n", second, null)
		}
		check(t, log, Options{}, "2s | 3 rows, 100 %s, no J, no MiB")
	}
	check(t, strings.Replace(rowsAt(0, 1, 2), "1,0,1,1", "1,0,250,1", 1), Options{}, "2s | 3 rows, 1 %s, 2 J, no MiB",
		`"250"`, "line 3")
}

func TestEnergyFollowsACounterExceptOverAReset(t *testing.T) {
	log := ""
	for _, millijoules := range []int{5e9, 5e9 + 150e3, 20e3, 270e3} {
		log += fmt.Sprintf(
			"DCGM_FI_DEV_POWER_USAGE{gpu=\"0\"} 100\nDCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{gpu=\"0\"} %d\n", millijoules)
	}
	check(t, log, everyTwoSeconds, "6s | 4 rows, 0 %s, 600 J, no MiB")
}

func TestACardsPowerCountsOnceAmongItsSlices(t *testing.T) {
	log := strings.Repeat(`DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",GPU_I_ID="1"} 100
DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="GPU-a",GPU_I_ID="2"} 100
DCGM_FI_PROF_GR_ENGINE_ACTIVE{gpu="0",UUID="GPU-a",GPU_I_ID="2"} 0.25
`, 2)
	gpu := check(t, log, everyTwoSeconds,
		"2s | 2 rows, 0 %s, 200 J, no MiB | 2 rows, 50 %s, no J, no MiB").First().GPUs[1]
	if gpu.ParentUUID != "GPU-a" || gpu.Sharing != record.SharedMIG {
		t.Errorf("%+v", gpu)
	}
}

func TestTheEnvironmentIsKept(t *testing.T) {
	for _, name := range []string{"gpu-metrics.json", "gpu-metrics.csv", "gpu-metrics-short.csv"} {
		m := check(t, fixture(t, name), everyTwoSeconds, theJob).First()
		if m.Orchestrator != record.Slurm || m.Node != "n7" || m.JobID != "4711" || m.TaskRank != 3 ||
			m.State != record.Imported || !m.GPUs[0].Allocated {
			t.Errorf("%s: %+v", name, m.Facts)
		}
	}
}

func TestARefusalNamesTheFlagThatSettlesIt(t *testing.T) {
	_, headerless, _ := strings.Cut(fixture(t, "smi-no-index.csv"), "\n")
	untimed := regexp.MustCompile(`(?m)^[^,]*, `).ReplaceAllString(fixture(t, "smi-no-index.csv"), "")
	unevenly := strings.NewReplacer(".004", ".000").Replace(fixture(t, "smi-no-index.csv"))
	for name, c := range map[string]struct {
		contents, names string
		without, with   Options
	}{
		"no header": {
			headerless, "--columns", Options{}, columns(t, "timestamp,power.draw,memory.used,utilization.gpu"),
		},
		"unknown names": {
			"Zeit,Leistung,Speicher,Last\n" + headerless, "--columns", Options{},
			columns(t, "Zeit=timestamp,Leistung=power_w,Speicher=mem_used_mib,4=gpu_util_pct"),
		},
		"no time": {fixture(t, "dcgmi.txt"), "--interval", Options{}, everyTwoSeconds},
		"day or month": {
			strings.ReplaceAll(unevenly, "2026/03/14", "03/04/2026"), "--start 2026-04-03 or --start 2026-03-04",
			Options{}, Options{Start: time.Date(2026, 4, 3, 0, 0, 0, 0, time.UTC)},
		},
		"which GPU": {untimed, "--gpus", everyTwoSeconds, Options{Interval: 2 * time.Second, GPUs: 2}},
	} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := importText(t, c.contents, c.without); err == nil ||
				!strings.Contains(err.Error(), c.names) {
				t.Errorf("want a refusal that names %s, got %v", c.names, err)
			}
			check(t, c.contents, c.with, theJob)
		})
	}
}

func TestLimits(t *testing.T) {
	for want, contents := range map[string]string{
		"line 10 is longer than the limit": fixture(t, "smi.csv") + strings.Repeat("1", 2<<20),
		"line 1 is longer than the limit":  strings.Repeat("x", 2<<20),
		"4,096 columns":                    "timestamp" + strings.Repeat(",power", 5000) + "\n",
		"nested deeper":                    strings.Repeat(`{"a":`, 100),
		"deeper than the limit":            strings.Repeat("[", 2<<20),
		"it is empty":                      "\n",
		"not text":                         "\x7fELF\x02\x01\x01,1,2",
		"not a GPU log":                    "Dear diary\n",
	} {
		if _, _, err := importText(t, contents, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %.200v", want, err)
		}
	}
}

func TestStamps(t *testing.T) {
	berlin, err := ParseZone("Europe/Berlin")
	must(t, err)
	for _, written := range []string{
		"2026/03/14 15:30:05.000", "2026-03-14T14:30:05Z", "2026-03-14 09:30:05-05:00", "2026-03-14T20:00:05+0530",
		"Sat Mar 14 15:30:05 2026",
		"Sat 14 Mar 2026 03:30:05 PM CET", "Sat Mar 14 07:30:05 AM PDT 2026", "March 14, 2026 3:30:05 pm",
		"14.03.2026 15:30:05,0", "20260314_153005", "20260314153005",
		"2026-03-14_15-30-05", "1773498605", "1773498605000", "1773498605000000000", "1.773498605e9",
		"Sat, 14 Mar 2026 10:30:05 -0400",
	} {
		l := &log{Options: Options{Zone: berlin}}
		if when, ok := l.timeOf([]byte(written), 1); !ok || when.at.String() != "2026-03-14T14:30:05.000000Z" {
			t.Errorf("%s gave %s, %t", written, when.at, ok)
		}
	}
	summerEnds := "time,gpu,util\n2026-10-25 02:59:58,0,1\n2026-10-25 02:59:59,0,1\n2026-10-25 02:00:00,0,1\n" +
		"2026-10-25 02:00:01,0,1\n"
	check(t, summerEnds, Options{Zone: berlin}, "3s | 4 rows, 3 %s, no J, no MiB")
	check(t, "time,gpu,util\n23:59:59,0,1\n00:00:00,0,1\n00:00:01,0,1\n", Options{Zone: time.UTC},
		"2s | 3 rows, 2 %s, no J, no MiB", "no dates")
}

func TestImportingAgain(t *testing.T) {
	dir, whole := t.TempDir(), fixture(t, "smi.csv")
	do := func(name string, files ...string) error {
		_, err := Import(t.Context(), &Request{Files: files, Dir: filepath.Join(dir, "store"), User: "ada", Name: name})
		return err
	}
	expect := func(want ...string) []*runs.Run {
		t.Helper()
		all, got := runsIn(t, filepath.Join(dir, "store")), []string{}
		for _, run := range all {
			got = append(got, figures(run))
		}
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Fatalf("got %q, want %q", got, want)
		}
		return all
	}
	must(t, do("", save(t, dir, "gpu.csv", whole[:strings.Index(whole, "2026/03/14 09:30:04")])))
	must(t, do("", save(t, dir, "gpu.csv", whole)))
	must(t, do("", save(t, dir, "copy.gz", gzipped(whole)), filepath.Join(dir, "gpu.csv")))
	expect(theJob)

	a, b := save(t, dir, "a/gpu.csv", whole), save(t, dir, "b/gpu.csv", whole+"done\n")
	twoNodes := theJob + strings.TrimPrefix(theJob, "6s")
	for _, files := range [][]string{{a}, {b}, {a, b}, {b}} {
		must(t, do("pair", files...))
	}
	for _, run := range expect(theJob, twoNodes) {
		if count := runs.MaxHeld(run.Members, nil); count != 2*len(run.Members) {
			t.Errorf("%d nodes hold %d GPUs", len(run.Members), count)
		}
	}
	if err := do("", save(t, dir, "good.csv", fixture(t, "hand-made.csv")),
		save(t, dir, "bad.csv", "1,2\n")); err == nil {
		t.Error("imported a log with no header")
	}
	if err := do("pair", save(t, dir, "early.csv", strings.ReplaceAll(whole, "/14", "/01"))); err == nil {
		t.Error("put an attempt before the first")
	}
	must(t, do("pair", save(t, dir, "late.csv", strings.ReplaceAll(whole, "/14", "/20"))))
	expect(theJob, twoNodes+" | "+theJob)
}

func TestTheSpoolSortsAcrossChunks(t *testing.T) {
	readings, err := newSpool()
	must(t, err)
	const count = 100_003
	var s series
	var v values
	for i := range count {
		v.set(record.Power, float64(i*7919%count))
		readings.add(&s, record.Time(i*7919%count), &v)
	}
	readings.flush()
	next := 0
	for c := readings.read(&s); !c.done(); c.advance() {
		c.decode(&v)
		if c.at() != record.Time(next) || v.of[record.Power] != float64(next) {
			t.Fatalf("entry %d is at %d", next, c.at())
		}
		next++
	}
	if next != count || len(s.chunks) < 2 {
		t.Errorf("%d entries from %d chunks", next, len(s.chunks))
	}
}
