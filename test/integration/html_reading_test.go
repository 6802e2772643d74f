//go:build integration

package integration

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// written is the text that the charts draw on their canvases after a change of one of their controls.
func (page htmlPage) written(chart, control string, option int) string {
	page.T.Helper()
	htmlEval[bool](page, `{
		const { prototype } = CanvasRenderingContext2D;
		window.fill ??= prototype.fillText;
		window.drawn = [];
		prototype.fillText = function (...args) {
			if (this.canvas.closest(%[1]q)) drawn.push(args[0]);
			fill.apply(this, args);
		};
		$(%[2]q).selectedIndex = %[3]d;
		$(%[2]q).dispatchEvent(new Event('change', { bubbles: true })) }`, chart, control, option)
	return htmlEval[string](page, `drawn.join('|')`)
}

func htmlLacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q has %q", text, part)
		}
	}
}

// Berlin's clocks go back an hour into the first attempt of two hours. The second attempt is a day later.
func htmlClock(t *testing.T, browser context.Context, lab *harness.Lab) {
	run := synth.Steady("requeued", 1, 2*time.Hour)
	run.Start = time.Date(2026, 10, 25, 0, 0, 0, 0, time.UTC)
	for _, after := range []time.Duration{40 * time.Minute, 70 * time.Minute} {
		run.Events = append(run.Events,
			record.Event{At: record.TimeOf(run.Start.Add(after)), Kind: record.EventGap, Message: after.String()})
	}
	harness.Must(t, run.Write(lab.Store))
	run.Attempt, run.Start, run.Events = 1, run.Start.Add(34*time.Hour), nil
	harness.Must(t, run.Write(lab.Store))
	tab := htmlOpen(browser, lab.With("TZ=Europe/Berlin"))

	tab.want("#clock-window", "2026-10-25 02:00:00 CEST to 2026-10-26 13:00:00 CET")
	for across, want := range map[float64][]string{
		30.5 / 240: {"2026-10-25 02:30:", "CEST, attempt 0"}, 90.5 / 240: {"2026-10-25 02:30:", " CET, attempt 0"},
		150.5 / 240: {"2026-10-26 11:30:", " CET, attempt 1"},
	} {
		harness.Contains(t, tab.hover(htmlFirst, across, 0.5), want...)
		harness.Contains(t, tab.hover(htmlHeat, across, 0.5), want...)
	}
	tab.click("#events th")
	tab.want("#events td:first-child", "2026-10-25 02:40:00 CEST|2026-10-25 02:10:00 CET")
	tab.click("#events tr:last-child td button")
	harness.Contains(t, tab.tip(), "at 1h 10m|2026-10-25 02:10:00 CET")

	harness.Contains(t, tab.written(htmlFirst, "#time-axis", 1),
		"02:00|Oct 25 CEST|02:30|02:00|Oct 25 CET|02:30|11:00|Oct 26 CET|11:30|12:00|12:30")
	harness.Contains(t, tab.written(htmlHeat, "#time-axis", 2), "00:00|Oct 25 UTC|00:30|01:00|01:30|10:00|Oct 26 UTC")
	harness.Contains(t, tab.written(htmlFirst, "#time-axis", 0), "0s|30m|1h|1h 30m|2h")
}

func htmlDips(t *testing.T, browser context.Context, lab *harness.Lab) {
	run := synth.Steady("dips", 4, 100*time.Minute)
	run.Nodes, run.Noise = []string{"n1", "n2"}, 0.01
	dips := map[float64][]int{1200: {5}, 2400: {1, 6}, 3600: {0, 1, 2, 3, 4, 5, 6, 7}}
	run.Load = func(gpu int, t float64) synth.Load {
		for at, gpus := range dips {
			for _, dipped := range gpus {
				if gpu == dipped && math.Abs(t-at) < 1 {
					return synth.Idle
				}
			}
		}
		return synth.Busy
	}
	harness.Must(t, run.Write(lab.Store))
	tab := htmlOpen(browser, lab, "dips")
	for at, want := range map[float64]string{
		1200: "lowest: n2 GPU 1", 2400: "lowest: n1 GPU 1, n2 GPU 2", 3600: "lowest: all 8 GPUs", 4800: "",
	} {
		_, named, _ := strings.Cut(tab.hover(htmlFirst, (at-5)/6000, 0.5), ")|")
		if named != want {
			t.Errorf("at %g s the tooltip names %q, want %q", at, named, want)
		}
	}

	run.RunID = "unused"
	run.Load = func(gpu int, t float64) synth.Load {
		if gpu == 2 && math.Abs(t-1200) < 1 {
			return synth.Load{Util: 30}
		}
		return map[bool]synth.Load{false: synth.Busy}[gpu%3 == 1]
	}
	harness.Must(t, run.Write(lab.Store))
	tab = htmlOpen(browser, lab, "unused")
	harness.Contains(t, tab.hover(htmlFirst, 1195.0/6000, 0.5), "dipped: n1 GPU 2|lowest: n1 GPU 1, ")
	unmarked := tab.pixel(1.0 / 8)
	tab.click("#findings button")
	harness.Contains(t, tab.hover(htmlFirst, 0.5, 0.5), "n1 GPU 1: 0%|n2 GPU 0: 0%|n2 GPU 3: 0%")
	// The frame is along the top of each row.
	frame := tab.pixel(1.0/8 - 0.004)
	if frame == unmarked || frame != tab.pixel(4.0/8-0.004) || frame != tab.pixel(7.0/8-0.004) ||
		frame == tab.pixel(6.0/8-0.004) {
		t.Errorf("the heat map does not frame just the finding's rows, in %v", frame)
	}
}

func htmlHiding(t *testing.T, browser context.Context, lab *harness.Lab) {
	for i, name := range []string{"base", "quick", "wasteful"} {
		run := synth.Steady(fmt.Sprint("run-", i), 2, time.Hour/time.Duration(i+1))
		if name == "wasteful" {
			run = htmlUneven("run-2")
			run.End.ExitCode = new(1)
		}
		run.RunName, run.Start = name, run.Start.Add(time.Duration(i)*24*time.Hour)
		harness.Must(t, run.Write(lab.Store))
	}
	tab := htmlOpen(browser, lab, "run-0", "run-1", "run-2")
	harness.Contains(t, tab.hover(htmlFirst, 0.105, 0.5), "2026-03-02 09:10:", "2026-03-03 09:10:")
	harness.Contains(t, tab.written(htmlHeat, "#heat-order", 0), "#1 n1 GPU 1|#2 n1 GPU 0", "#3 n1 GPU 3")
	tab.click("#findings button")
	harness.Contains(t, tab.hover(htmlFirst, 0.5, 0.5), "#3 n1 GPU ")
	mentions := func() string {
		return htmlEval[string](tab.htmlPage, `$$('#verdict h2, #verdict p, [data-runs], #time-axis, #unpick')
			.filter(e => e.checkVisibility()).map(e => e.textContent).join('|')`)
	}
	before := mentions()
	harness.Contains(t, before, "; wasteful took", "less work: wasteful (run-2).", "Unused GPU", "clock of wasteful")

	tab.click("#legend button:last-child")
	tab.want("#window", "0s to 1h")
	htmlLacks(t, mentions()+tab.hover(htmlFirst, 0.2, 0.5)+tab.hover(htmlHeat, 0.2, 0.95), "wasteful", "Unused GPU")
	htmlLacks(t, tab.written(htmlHeat, "#heat-order", 0), "#3")
	tab.click("#legend button:last-child")
	tab.want("#window", htmlWhole)
	harness.Contains(t, mentions(), "; wasteful took", "Unused GPU")
}

func htmlYears(t *testing.T, browser context.Context, lab *harness.Lab) {
	for year := range 4 {
		run := synth.Steady(fmt.Sprint("year-", year), 1, time.Hour)
		run.Start = run.Start.AddDate(-year, 0, 0)
		harness.Must(t, run.Write(lab.Store))
	}
	tab := htmlOpen(browser, lab, "--fleet")
	tab.want("#trend h2", "GPU-hours in each year")
	harness.Contains(t, tab.hover("#trend", 0.1, 0.5), "Part of the year: 2023-03-02 09:00 UTC to 2024-01-01 00:00 UTC")
	htmlEval[bool](tab.htmlPage, `$('#trend .u-over').focus()`)
	tab.press("ArrowRight", false)
	if tip := tab.tip(); tip != "2024|1 GPU-hours held|0 lost" {
		t.Errorf("the second bar's tooltip is %q", tip)
	}
}
