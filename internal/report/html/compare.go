package html

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const maxComparedFindings, maxNamedGroups = 40, 4

type column struct {
	title  string
	format func(float64) string
}

// columnOf has a fallback, so that a new compared figure shows up.
func columnOf(metric string) column {
	switch metric {
	case "duration_s":
		return column{"Time", text.Duration}
	case "gpu_seconds":
		return column{"GPU-hours", text.Hours}
	case "gpu_util_pct":
		return column{"Utilization", text.Percent}
	case "sm_active_pct":
		return column{"SM", text.Percent}
	case "mem_used_peak_mib":
		return column{"Peak memory", text.Memory}
	case "power_w":
		return column{"Power", text.Watts}
	case "energy_j":
		return column{"Energy", text.Energy}
	default:
		return column{sentence(strings.NewReplacer("_per_j", "/J", "_per_", "/").Replace(metric)), text.Number}
	}
}

// ForComparison overlays runs on elapsed time. It fails where options.Compare does.
func ForComparison(all []*Charted, options report.CompareOptions) (*Page, error) {
	var reports []*report.Run
	chartedOf, uses := map[*report.Run]*Charted{}, map[string]int{}
	for _, c := range all {
		reports, chartedOf[c.report] = append(reports, c.report), c
		uses[c.chart.Name]++
	}
	comparison, err := options.Compare(reports)
	if err != nil {
		return nil, err
	}
	p := &Page{Title: "Comparison of " + text.Plural(len(comparison.Runs), "run")}
	runGrid := grid{ID: "runs", Title: "Runs", Columns: []string{"Run", "ID", "State", "GPUs", "Verdict"}}
	var charts []*chart
	var names []string
	for i, group := range comparison.Groups {
		for repeat, r := range group.Runs {
			c := chartedOf[r]
			if comparison.By != nil {
				c.chart.Name = text.Printable(list(group.Key, r.RunID))
			} else if uses[c.chart.Name] > 1 {
				c.chart.Name = list(c.chart.Name, text.Printable(r.RunID))
			}
			if len(charts) < maxCharted &&
				(len(comparison.Runs) <= maxCharted || repeat < max(1, maxCharted/len(comparison.Groups))) {
				c.chart.Colour, charts = i, append(charts, c.chart)
			}
			p.Findings = append(p.Findings, c.findings(c.chart.Name)...)
			runGrid.add(say(c.chart.Name), cell{Text: r.RunID, Tone: muted}, outcome(r.State, r.ExitCode),
				say(hardware(r)), verdict(r))
		}
		names = append(names, group.Key)
		if comparison.By == nil {
			names[i] = chartedOf[group.Runs[0]].chart.Name
		}
	}
	if more := len(p.Findings) - maxComparedFindings; more > 0 {
		p.Findings, p.Notes = p.Findings[:maxComparedFindings], []string{leftOut(more, "finding", "show RUN")}
	}
	p.Subtitle = "Baseline: " + names[0]
	if comparison.By != nil {
		p.Subtitle += ", by " + *comparison.By
	}
	p.Verdict, p.Remarks = comparedVerdict(comparison, names), caveats(comparison)
	if len(charts) < len(comparison.Runs) {
		p.Remarks = append(p.Remarks,
			fmt.Sprintf("The charts have %d of the runs, and the tables have all.", len(charts)))
	}
	p.Lead, p.Tables, p.Data = tidy(figureGrid(comparison, names)), tidy(runGrid), dataOf(charts...)
	return p, nil
}

// comparedVerdict gives the changes in time and energy or, among many, the extremes of time.
func comparedVerdict(c report.Comparison, names []string) cell {
	find := func(group int, metric string) report.GroupFigure {
		figures := c.Groups[group].Figures
		return figures[slices.IndexFunc(figures, func(f report.GroupFigure) bool { return f.Metric == metric })]
	}
	var parts []string
	shortest, longest := 0, 0
	for i := range c.Groups {
		took := valueOf(find(i, "duration_s").Mean)
		if took < valueOf(find(shortest, "duration_s").Mean) {
			shortest = i
		} else if took > valueOf(find(longest, "duration_s").Mean) {
			longest = i
		}
		if i > 0 {
			parts = append(parts, fmt.Sprintf("%s took %s and %s", names[i], amount(find(i, "duration_s"), "time"),
				amount(find(i, "energy_j"), "energy")))
		}
	}
	if len(c.Groups) > maxNamedGroups {
		took := func(i int) string {
			return orUnknown(find(i, "duration_s").Mean, text.Duration) + " (" + names[i] + ")"
		}
		return cell{Text: "Times range from " + took(shortest) + " to " + took(longest), Tone: active}
	}
	return cell{Text: "Against " + names[0] + ", " + strings.Join(parts, "; "), Tone: active}
}

func amount(f report.GroupFigure, what string) string {
	switch pct := valueOf(f.ChangePct); {
	case f.ChangePct == nil:
		return "an unknown share of the " + what
	case math.Abs(pct) < 0.5:
		return "the same " + what
	case f.ExceedsNoise != nil && !*f.ExceedsNoise:
		return "the same " + what + " within noise"
	case pct < 0:
		return text.Percent(-pct) + " less " + what
	default:
		return text.Percent(pct) + " more " + what
	}
}

func caveats(c report.Comparison) (all []string) {
	if c.Steady {
		all = append(all, "The figures leave out start-up and the idle tail. The charts show the whole runs.")
	}
	if len(c.Groups) == len(c.Runs) {
		all = append(all, "With no repeats, a change may be noise. Repeat the runs, and group them with --by.")
	}
	for _, setting := range c.Setup {
		values := slices.Concat(setting.Values...)
		slices.Sort(values)
		all = append(all, fmt.Sprintf("The %s differed too: %s.", strings.ReplaceAll(words(setting.Name), "gpu", "GPU"),
			strings.Join(slices.Compact(values), ", ")))
	}
	return append(all, c.Notes...)
}

func figureGrid(c report.Comparison, names []string) grid {
	g := grid{ID: "figures", Title: "Side by side", Columns: []string{"Run", "Runs"}}
	if c.By != nil {
		g.Columns[0] = "Group"
		g.Footnote = "Means, ± the standard deviation between repeats. A change marked * exceeds that noise, " +
			"with 95% confidence; one marked ~ does not."
	}
	for _, f := range c.Groups[0].Figures {
		g.Columns = append(g.Columns, columnOf(f.Metric).title)
	}
	for i, group := range c.Groups {
		row := []cell{say(names[i]), say("")}
		if c.By != nil {
			row[1] = whole(len(group.Runs))
		}
		for _, f := range group.Figures {
			shown := figure(f.Mean, columnOf(f.Metric).format)
			shown.Aside = list(phrase("± ", f.StdDev, columnOf(f.Metric).format, ""), change(f))
			row = append(row, shown)
		}
		g.add(row...)
	}
	return g
}

func change(f report.GroupFigure) string {
	by, unit := f.ChangePct, "%"
	if strings.HasSuffix(f.Metric, "_pct") {
		by, unit = f.Change, " pt"
	}
	if f.ExceedsNoise != nil {
		unit += map[bool]string{true: " *", false: " ~"}[*f.ExceedsNoise]
	}
	// cmp.Or turns -0 into 0.
	return phrase("", by, func(value float64) string {
		return fmt.Sprintf("%+.0f", cmp.Or(math.Round(value), 0))
	}, unit)
}
