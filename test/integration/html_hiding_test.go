//go:build integration

package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

func htmlHidingAmongMany(t *testing.T, browser context.Context, lab *harness.Lab) {
	var ids []string
	for i, name := range []string{"first", "second", "third", "fourth", "fifth"} {
		run := synth.Steady(fmt.Sprint("r", i), []int{1, 1, 1, 2, 2}[i], time.Duration(i+1)*10*time.Minute)
		run.RunName, run.Start = name, run.Start.Add(time.Duration(i)*time.Hour)
		if i%2 == 0 {
			run.End.ExitCode = new(1)
		}
		harness.Must(t, run.Write(lab.Store))
		ids = append(ids, fmt.Sprint("r", i))
	}
	tab := htmlOpen(browser, lab, ids...)
	verdict := func() string { return htmlEval[string](tab.htmlPage, `$('#verdict').innerText`) }
	toggle := func(run int) { tab.click(fmt.Sprintf("#legend button:nth-child(%d)", run)) }
	whole := verdict()
	harness.Contains(t, whole, "to 50m00s (fifth)", "; 2 in fourth (r3), fifth (r4).", "third (r2), fifth (r4).")

	toggle(5)
	htmlLacks(t, htmlEval[string](tab.htmlPage, `$$('section:not(#timelines)').map(e => e.innerText).join()`), "fifth")
	harness.Contains(t, verdict(), "to 40m00s (fourth)", "; 2 in fourth (r3).", "less work: first (r0), third (r2).")
	toggle(4)
	toggle(1)
	htmlLacks(t, verdict(), "differed too", "first", "fourth")
	harness.Contains(t, verdict(), "from 20m00s (second) to 30m00s (third)", "less work: the baseline, third (r2).")

	for _, run := range []int{1, 4, 5} {
		toggle(run)
	}
	if got := verdict(); got != whole {
		t.Errorf("with every run shown again, the verdict is\n%s\nwant\n%s", got, whole)
	}
}

func htmlFailedHours(t *testing.T, browser context.Context, lab *harness.Lab) {
	for i, name := range []string{"sound", "broken"} {
		run := synth.Steady(name, 2, time.Duration(3-2*i)*time.Hour)
		run.RunName, run.Start, run.End.ExitCode = name, run.Start.Add(time.Duration(i)*24*time.Hour), new(i)
		harness.Must(t, run.Write(lab.Store))
	}
	tab := htmlOpen(browser, lab, "--fleet", "--by", "name")
	tab.want(".tiles div:last-child dt", "Failed")
	harness.Contains(t, htmlEval[string](tab.htmlPage, `$('.tiles').textContent`), "Failed2.00GPU-hours (25%) in 1 run")
	column := htmlEval[string](tab.htmlPage,
		`$$('#groups tr').map(r => r.firstElementChild.innerText + ' ' + r.lastElementChild.innerText).join()`)
	harness.Contains(t, column, "Failed", "broken 2.00", "sound 0")
}
