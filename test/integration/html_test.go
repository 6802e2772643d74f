//go:build integration

package integration

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

const htmlFirst, htmlHeat = "#first-chart", "#heat-chart"

// The cases take turns, since only the tab in front is sure to be drawn.
func TestHTMLInChromium(t *testing.T) {
	t.Parallel()
	browser := htmlBrowser(t)
	for name, test := range map[string]func(*testing.T, context.Context, *harness.Lab){
		"run": htmlRun, "comparison": htmlComparison, "fleet": htmlFleet, "hostile text": htmlHostileText,
		"little to show": htmlLittleToShow, "a day of 1024 GPUs": htmlLarge, "clock": htmlClock,
		"dips and findings": htmlDips, "hiding": htmlHiding, "years": htmlYears,
		"hiding among many": htmlHidingAmongMany, "failed hours": htmlFailedHours,
		"touch and keys": func(_ *testing.T, browser context.Context, lab *harness.Lab) {
			htmlWriteForInput(lab)
			htmlTouchAndKeys(htmlOpen(browser, lab).htmlPage)
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, browser, harness.New(t, "cards 2 h100\nphase all 100 util=90 mem=1000 power=500\n"))
		})
	}
}

// htmlUneven lasts 100 minutes. Its GPUs work at 9%, 100% and 0%, and the last is never read.
func htmlUneven(id string) synth.Run {
	run := synth.Steady(id, 4, 100*time.Minute)
	run.Load = func(gpu int, _ float64) synth.Load {
		return []synth.Load{
			{Util: 9, Draw: 0.1, Memory: 0.5}, {Util: 100, SM: 90, MemUtil: 50, Draw: 0.9, Memory: 0.5},
			{}, {Unread: true},
		}[gpu]
	}
	return run
}

func htmlRun(t *testing.T, browser context.Context, lab *harness.Lab) {
	run := htmlUneven("uneven")
	run.Events = []record.Event{
		{At: record.TimeOf(run.Start.Add(25 * time.Minute)), Kind: record.EventGap, Message: "the driver was slow"},
	}
	harness.Must(t, run.Write(lab.Store))
	tab := htmlOpen(browser, lab, "uneven")
	harness.Contains(t, tab.text("#verdict h2"), "GPU-hours lost")
	harness.Contains(t, tab.text("#findings h3"), "Unused GPU")
	harness.Contains(t, tab.hover(htmlFirst, 0.25, 0.5), "36% (0% to 100%)", "highest: n1 GPU 1", "the driver was slow")

	for _, want := range []string{"0%|9%|100%|-", "100%|9%|0%|-"} {
		tab.click("#gpus th:nth-child(3)")
		tab.want("#gpus td:nth-child(3)", want)
	}

	tab.drag(htmlFirst, 0.505, 0.705)
	harness.Contains(t, tab.text("#window"), "50m ", " to 1h 10m ")
	for _, chart := range []string{htmlFirst, htmlHeat, "#other-charts"} {
		harness.Contains(t, tab.hover(chart, 0.25, 0.1), " at 55m ")
	}
	tab.click("#reset")
	tab.want("#window", "0s to 1h 40m")
	tab.click("#zoom-in")
	tab.want("#window", "25m to 1h 15m")
	x, y := tab.point(htmlFirst+" .u-over", 0.5, 0.5)
	tab.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	tab.want("#window", "0s to 1h 40m")
	tab.drag(htmlHeat, 0.105, 0.305)
	harness.Contains(t, tab.text("#window"), "10m ", " to 30m ")

	tab.do(chromedp.MouseClickXY(tab.point(htmlHeat+" .u-over", 0.5, 0.1)))
	harness.Contains(t, tab.hover(htmlFirst, 0.5, 0.5), "n1 GPU 0: 9%")
	harness.Contains(t, tab.hover(htmlHeat, 0.5, 0.85), "n1 GPU 3", "no reading")

	tab.prefer("light")
	busy, idle, unread := tab.pixel(0.35), tab.pixel(0.6), tab.pixel(0.85)
	if busy[1] >= idle[1] || idle[3] != 255 || unread[3] != 0 {
		t.Errorf("the heat map has %v for busy, %v for idle and %v for unread", busy, idle, unread)
	}
	tab.prefer("dark")
	lab.Await("the dark heat map", func() bool { return tab.pixel(0.35)[1] > tab.pixel(0.6)[1] })
	tab.wantFitsAPhone()
}

func htmlComparison(t *testing.T, browser context.Context, lab *harness.Lab) {
	later := synth.Steady("later", 2, 50*time.Minute)
	later.RunName, later.Start = "tuned", later.Start.Add(72*time.Hour)
	harness.Must(t, later.Write(lab.Store))
	harness.Must(t, htmlUneven("earlier").Write(lab.Store))
	tab := htmlOpen(browser, lab, "earlier", "later")
	harness.Contains(t, tab.text("#verdict h2"), "tuned took 50% less time")
	harness.Contains(t, tab.hover(htmlFirst, 0.25, 0.5), "train: 36%", "tuned: 96%")
	harness.Contains(t, tab.hover(htmlFirst, 0.75, 0.5), "train: 36%", "tuned: ended")
	tab.click("#legend button")
	if tip := tab.hover(htmlFirst, 0.25, 0.5); strings.Contains(tip, "train") || !strings.Contains(tip, "tuned") {
		t.Errorf("with the first run hidden, the tooltip is %q", tip)
	}
	tab.click("#figures th:nth-child(2)")
	tab.want("#figures td:first-child", "tuned|train")
	tab.wantFitsAPhone()
}

func htmlFleet(t *testing.T, browser context.Context, lab *harness.Lab) {
	wasteful := synth.Steady("wasteful", 2, 2*time.Hour)
	wasteful.User, wasteful.Start = "lin", wasteful.Start.Add(96*time.Hour)
	wasteful.Load = func(gpu int, _ float64) synth.Load { return []synth.Load{synth.Busy, {}}[gpu] }
	harness.Must(t, wasteful.Write(lab.Store))
	harness.Must(t, synth.Steady("thrifty", 4, time.Hour).Write(lab.Store))
	tab := htmlOpen(browser, lab, "--fleet", "--rate", "3")
	harness.Contains(t, tab.text("#verdict"), "2.00 of 8.00 GPU-hours lost (25%)", "unused GPU", "6.00 lost")
	harness.Contains(t, tab.hover("#trend", 0.97, 0.5), "2026-03-06|4 GPU-hours held|2 lost")
	tab.want("#groups td:first-child", "lin|ada")
	tab.click("#groups th")
	tab.want("#groups td:first-child", "ada|lin")
	tab.click("#worst td a")
	harness.Contains(t, tab.text("details[open]"), "gpureport show lin/wasteful", "Unused GPU", "--gres=gpu:1")
	harness.Contains(t, lab.Run(strings.Fields(tab.text("details[open] code:first-of-type"))...).Stdout, "wasteful")
	tab.wantFitsAPhone()
}

func htmlHostileText(t *testing.T, browser context.Context, lab *harness.Lab) {
	const hostile = `"'></script></title><em id=x>{{.}}&lt;<!--<script>`
	run := htmlUneven("generated")
	run.RunName = hostile
	run.Nodes = []string{hostile}
	run.Card.Name = hostile
	run.Labels = map[string]string{"k": hostile + "\u202e\xff" + strings.Repeat("w", 300)}
	run.Events = []record.Event{{At: record.TimeOf(run.Start), Kind: hostile, Message: hostile}}
	harness.Must(t, run.Write(lab.Store))
	lab.Run("gpuwrap", "--interval", "50ms", "--run", hostile+"2", "--label", "k="+hostile, "--", "sh", "-c",
		`gpuwrap mark "$0" && sleep 0.5`, hostile)
	for name, page := range map[string]struct{ args, places []string }{
		"generated": {
			[]string{"generated"}, []string{"title", "h1", "header p", "#findings", "#gpus", "#events", "#details"},
		},
		"recorded":   {[]string{hostile + "2"}, []string{"h1", "#phases", "#legend", "#details"}},
		"comparison": {[]string{"generated", hostile + "2"}, []string{"#verdict", "#figures", "#legend", "#runs"}},
		"fleet":      {[]string{"--fleet", "--by", "label:k"}, []string{"#groups", "#worst"}},
	} {
		t.Run(name, func(t *testing.T) {
			own := lab.With()
			own.T = t
			tab := htmlOpen(browser, own, page.args...)
			for _, place := range page.places {
				harness.Contains(t, tab.text(place), hostile)
			}
			if name == "generated" {
				tab.click("#gpus td button")
				harness.Contains(t, tab.hover(htmlFirst, 0.002, 0.5), hostile+" GPU 0: 9%", "rank 0: "+hostile)
				harness.Contains(t, tab.text("#details"), `\u202e`)
			}
			if made := htmlEval[int](tab.htmlPage, `$$('em, script').length`); made != 2 {
				t.Errorf("%d elements, want only the page's two scripts", made)
			}
			tab.wantFitsAPhone()
		})
	}
}

func htmlLittleToShow(t *testing.T, browser context.Context, lab *harness.Lab) {
	harness.Must(t, synth.Steady("instant", 1, 0).Write(lab.Store))
	lab.With("CUDA_VISIBLE_DEVICES=").Run("gpuwrap", "--run", "no-gpus", "--", "true")
	htmlOpen(browser, lab, "no-gpus").want("#verdict h2", "No GPUs were recorded")
	lab.With("CUDA_VISIBLE_DEVICES=").Try("gpuwrap", "--run", "failed", "--interval", "50ms", "--", "sh", "-c",
		"sleep 2; exit 3")
	failed := htmlOpen(browser, lab, "failed")
	harness.Contains(t, failed.text("#verdict.bad"), "status 3", "Failed at 20")
	harness.Contains(t, failed.text("figcaption"), "CPU per rank", "Host memory")
	harness.Contains(t, htmlOpen(browser, lab, "instant").hover(htmlFirst, 0.5, 0.5), "96%")
	harness.Contains(t, htmlOpen(browser, lab, "no-gpus", "instant").text("#runs"), "No GPUs were recorded", "instant")
	htmlOpen(browser, lab, "--fleet", "--user", "nobody").want("#verdict h2", "No run held a GPU in this period")
}

// A day of 1,024 GPUs at a fine interval is too slow to make. So one run has all the GPUs, which fill the heat maps,
// and another has a fine interval, which fills the timelines.
func htmlLarge(t *testing.T, browser context.Context, lab *harness.Lab) {
	const day, spikeAt, dipAt = 24 * time.Hour, 6 * 3600, 18 * 3600
	size := 0
	for _, shape := range []struct {
		nodes, gpus int
		interval    time.Duration
	}{{32, 32, 5 * time.Minute}, {1, 2, 5 * time.Second}} {
		run := synth.Steady(fmt.Sprint("day-", shape.nodes), shape.gpus, day)
		run.Interval, run.Noise, run.Nodes = shape.interval, 0.02, nil
		for node := range shape.nodes {
			run.Nodes = append(run.Nodes, fmt.Sprintf("node%03d", node))
		}
		run.Describe = func(gpu int, facts *record.GPU) {
			facts.UUID = fmt.Sprintf("GPU-%08x-0000-0000-0000-000000000000", gpu)
		}
		last := shape.nodes*shape.gpus - 1
		run.Load = func(gpu int, t float64) synth.Load {
			load := synth.Busy
			load.Util = 50
			if gpu == last && math.Abs(t-spikeAt) < 1 {
				load.Util = 100
			} else if gpu == 0 && math.Abs(t-dipAt) < 1 {
				load.Util = 0
			}
			return load
		}
		harness.Must(t, run.Write(lab.Store))
		tab := htmlOpen(browser, lab, run.RunID)
		before := shape.interval.Seconds() / 2 // a reading stands for the time before it
		harness.Contains(t, tab.hover(htmlFirst, (spikeAt-before)/day.Seconds(), 0.5), " to 100%)",
			fmt.Sprintf("highest: %s GPU %d", run.Nodes[shape.nodes-1], shape.gpus-1))
		harness.Contains(t, tab.hover(htmlFirst, (dipAt-before)/day.Seconds(), 0.5), "(0% to ", "lowest: node000 GPU 0")
		if rows := htmlEval[int](tab.htmlPage, `$$('#gpus tbody tr').length`); rows != last+1 {
			t.Errorf("%d rows, want %d", rows, last+1)
		}
		size += len(lab.Read("page.html"))
	}
	t.Logf("the two pages have %d bytes", size)
	if size >= 5e6 {
		t.Error("that is not under 5 MB")
	}
}
