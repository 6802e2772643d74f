package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// htmlSection is the markup of the section with an id.
func htmlSection(page, id string) string {
	_, rest, _ := strings.Cut(page, `<section id="`+id+`"`)
	section, _, _ := strings.Cut(rest, "</section>")
	return section
}

// htmlRowNames is the text of the first cell in each row of a table.
func htmlRowNames(page, id string) (names []string) {
	for _, row := range regexp.MustCompile(`<tr[^>]*><td[^>]*><[^>]*>([^<]*)`).FindAllStringSubmatch(
		htmlSection(page, id), -1) {
		names = append(names, row[1])
	}
	return names
}

func TestHTMLOrdersGPUsAndNamesEachRowOnce(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	run := synth.Steady("moved", 1, 10*time.Minute)
	for attempt, node := range []string{"n10", "n2", "n10"} {
		run.Attempt, run.Nodes, run.Start = attempt, []string{node}, run.Start.Add(time.Hour)
		run.Describe = func(_ int, gpu *record.GPU) { gpu.UUID = fmt.Sprint("GPU-", attempt) }
		harness.Must(t, run.Write(lab.Store))
	}
	_, page := htmlCharts(lab)
	want := []string{"n2 GPU 0", "n10 GPU 0 GPU-0", "n10 GPU 0 GPU-2"}
	if got := htmlRowNames(page, "gpus"); !slices.Equal(got, want) {
		t.Errorf("the GPUs are %q, want %q", got, want)
	}

	run.User, run.StepID = "lin", "1" // a step of its own gives its recording another id
	harness.Must(t, run.Write(lab.Store))
	_, page = htmlCharts(lab, "ada/moved", "lin/moved", "lin/moved")
	want = []string{"train · ada/moved", "train · lin/moved", "train · lin/moved (2)"}
	if got := htmlRowNames(page, "figures"); !slices.Equal(got, want) {
		t.Errorf("the runs are %q, want %q", got, want)
	}
}

func TestComparisonGivesLargeChangesAndPartialEnergy(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "")
	for i, seconds := range []time.Duration{10000, 12000, 100, 120} {
		run := synth.Steady(fmt.Sprint("r", i), []int{16, 2}[i/2], seconds*time.Second)
		run.RunName, run.Start = []string{"slow", "fast"}[i/2], run.Start.Add(time.Duration(i)*24*time.Hour)
		if run.RunName == "fast" {
			run.Load = func(gpu int, _ float64) synth.Load { return []synth.Load{synth.Busy, {Unread: true}}[gpu] }
		}
		harness.Must(t, run.Write(lab.Store))
	}
	caveats := []string{"GPU count differed too: 2 in fast; 16 in slow.", "too low, in fast (r2), fast (r3)."}
	_, page := htmlCharts(lab, "--by", "name")
	harness.Contains(t, htmlSection(page, "verdict"), caveats...)
	harness.Contains(t, htmlSection(page, "verdict"), "fast took 99% less time (energy was only partly measured)<")
	harness.Contains(t, htmlSection(page, "figures"), "28.1 kWh", "0.018 kWh", "covers 50% of GPU time")

	table := strings.Join(strings.Fields(lab.Run("gpureport", "compare", "--by", "name").Stdout), " ")
	harness.Contains(t, table, caveats...)
	harness.Contains(t, table, "-99% *", "0.018 kWh", "50% of the time")

	_, page = htmlCharts(lab, "--fleet", "--by", "name")
	harness.Contains(t, htmlSection(page, "groups"), "0.035 kWh<small>covers 50% of GPU time")
}

func TestTextTablesMarkAnEnergyThatCoversPartOfTheTime(t *testing.T) {
	whole, half := synth.Steady("whole", 1, time.Hour), synth.Steady("half", 1, time.Hour)
	half.Start = half.Start.Add(2 * time.Hour)
	half.Load = func(_ int, t float64) synth.Load { return []synth.Load{synth.Busy, {Unread: true}}[int(t/1800)%2] }
	lab := findingsLab(t, whole, half)
	for _, command := range []string{"show", "ranks"} {
		for run, marked := range map[string]bool{"whole": false, "half": true} {
			if output := findingsText(t, lab, command, run); strings.Contains(output, " >0.") != marked {
				t.Errorf("%s %s gave %s", command, run, output)
			}
		}
	}
}
