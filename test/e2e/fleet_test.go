package e2e

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

type fleetUsage struct {
	Key        string
	RunID      string              `json:"run_id"`
	GPUSeconds *float64            `json:"gpu_seconds"`
	LostByKind map[string]*float64 `json:"lost_by_kind"`
	KWh        *float64            `json:"energy_kwh"`
	Cost       *float64
	CO2        *float64 `json:"co2_kg"`
}

type fleetReport struct {
	Total         fleetUsage
	Groups, Trend []fleetUsage
	WorstRuns     []fleetUsage `json:"worst_runs"`
	Cards         []struct{ UUID string }
	Accounting    map[string]*float64
}

const fleetBusyKW, fleetIdleKW = 0.574, 0.070

func fleetOf(lab *harness.Lab, args ...string) fleetReport {
	return harness.JSON[fleetReport](lab, append([]string{"gpureport", "fleet", "--format", "json"}, args...)...)
}

func TestFleetClipsToThePeriod(t *testing.T) {
	// From 09:00 for 30 hours, of which the last 10 are idle.
	long, other := synth.Steady("long", 2, 30*time.Hour), synth.Steady("other", 1, time.Hour)
	long.Nodes = []string{"n1", "n2"}
	long.Interval = time.Minute
	long.Load = findingsBusy(0, 20*3600, synth.Idle)
	long.Account = "physics"
	other.User = "bo"
	other.JobID = "9"
	other.Nodes = []string{"n3"}
	other.Card = synth.Cards[5]
	other.Start = other.Start.Add(20 * time.Hour)
	lab := findingsLab(t, long, other)
	config := lab.Write("report.conf", "rate.H100 = 2\ncurrency = EUR\nco2_g_per_kwh = 400\n")
	day := fleetOf(lab, "--since", "2026-03-03", "--until", "2026-03-03T12:00", "--user", "ada", "--by", "node",
		"--report-config", config)
	kWh := 4 * (5*fleetBusyKW + 7*fleetIdleKW)
	harness.Near(t, "held", day.Total.GPUSeconds, 4*12*3600, 1e-9)
	harness.Near(t, "lost", day.Total.LostByKind["idle_tail"], 4*7*3600, 1e-3)
	harness.Near(t, "kWh", day.Total.KWh, kWh, 1e-3)
	harness.Near(t, "cost", day.Total.Cost, 4*12*2, 1e-9)
	harness.Near(t, "CO2", day.Total.CO2, kWh*0.4, 1e-3)
	if len(day.Groups) != 2 || len(day.Trend) != 12 || day.WorstRuns[0].RunID != "long" {
		t.Fatalf("%+v", day)
	}
	harness.Near(t, "a node", day.Groups[1].GPUSeconds, 2*12*3600, 1e-9)
	harness.Near(t, "an hour", day.Trend[11].LostByKind["idle_tail"], 4*3600, 1e-3)
	if all := fleetOf(lab); all.Total.Cost != nil || all.Total.CO2 != nil || all.Groups[1].Key != "bo" {
		t.Errorf("with no rates: %+v", all)
	}
	sacct := lab.Write("sacct.txt", "JobID|Start|End|AllocTRES\n"+
		"4711|2026-03-02T08:00:00|2026-03-03T15:00:00|gres/gpu=4\n"+
		"5|2026-03-02T08:00:00|2026-03-02T10:00:00|gres/gpu=8\n")
	harness.Near(t, "unmeasured", fleetOf(lab, "--sacct", sacct).Accounting["unmeasured_pct"],
		100*(4+16)/(4*31+16.0), 1e-9)
	harness.Contains(t, findingsText(t, lab, "fleet", "--by", "account", "--sacct", sacct, "--report-config", config),
		"121 held", "240.00 EUR, of which 80.00 EUR was lost", "14% of the 140 GPU-hours", "1 of 2 jobs", "(none)",
		"no rate: Simulated Tesla T4")
	harness.Contains(t, lab.Run("gpureport", "fleet", "--format", "csv", "--rate", "3").Stdout,
		"key,run_count,gpu_seconds,", "lost_idle_tail_gpu_seconds", "bo,1,3600,")
}

func TestFleetChargesASharedGPUOnce(t *testing.T) {
	a, b := synth.Steady("a", 1, 2*time.Hour), synth.Steady("b", 1, 2*time.Hour)
	b.User, b.Start = "bo", a.Start.Add(time.Hour)
	slices := []synth.Run{synth.Steady("c", 1, time.Hour), synth.Steady("d", 1, time.Hour)}
	for i := range slices {
		slices[i].User, slices[i].Describe = "cy",
			func(_ int, gpu *record.GPU) { gpu.UUID, gpu.ParentUUID = "MIG-"+slices[i].RunID, "GPU-parent" }
	}
	lab := findingsLab(t, append(slices, a, b)...)
	all, one, sliced := fleetOf(lab).Total, fleetOf(lab, "--user", "bo").Total, fleetOf(lab, "--user", "cy").Total
	harness.Near(t, "held", all.GPUSeconds, (3+2)*3600, 1e-9)
	harness.Near(t, "kWh", all.KWh, (3+1)*fleetBusyKW, 1e-4)
	harness.Near(t, "one user's time", one.GPUSeconds, 1.5*3600, 1e-9)
	harness.Near(t, "one user's kWh", one.KWh, 1.5*fleetBusyKW, 1e-4)
	harness.Near(t, "two slices' kWh", sliced.KWh, fleetBusyKW, 1e-4)
}

func TestFleetFindsBadCards(t *testing.T) {
	var all []synth.Run
	for i, id := range []string{"a", "b", "c"} {
		run := synth.Steady(id, 4, time.Hour)
		run.Start, run.Load = run.Start.Add(time.Duration(i)*2*time.Hour), func(gpu int, _ float64) synth.Load {
			load := synth.Busy
			if gpu == 1 && i < 2 || gpu == 2 && i == 2 {
				load.Mask, load.ClockDrop = 0x20, 0.4
			} else if gpu == 0 { // the job's own doing
				load.Util, load.SM = 60, 50
			}
			return load
		}
		all = append(all, run)
	}
	all[0].Events = []record.Event{
		{At: record.TimeOf(all[0].Start), Kind: record.EventXid, UUID: synth.UUID("n1", 3), Code: 79},
	}
	lab := findingsLab(t, all...)
	if cards := fleetOf(lab).Cards; len(cards) != 2 || cards[0].UUID != synth.UUID("n1", 3) ||
		cards[1].UUID != synth.UUID("n1", 1) {
		t.Errorf("cards: %+v", cards)
	}
	harness.Contains(t, findingsText(t, lab, "fleet"), "Xid 79", "in 2 of 3 runs")
	for _, bad := range [][]string{
		{"--by", "colour"}, {"--rate", "H100=cheap"}, {"--co2", "-1"}, {"--since", "1d", "--until", "2d"}, {"run"},
	} {
		if result := lab.Try(append([]string{"gpureport", "fleet"}, bad...)...); result.Code != 2 {
			t.Errorf("%q: %v", bad, result)
		}
	}
	harness.Contains(t, lab.Run("gpureport", "fleet", "--until", "2020-01-01").Stderr, "no run")
}
