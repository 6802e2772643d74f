package html

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const maxComparedFindings = 40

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

// compared is a comparison with the names by which the page knows its runs and groups.
type compared struct {
	report.Comparison
	charted    map[*report.Run]*Charted
	runNames   map[*report.Run]string
	groupNames []string
}

// ForComparison overlays runs on elapsed time. It fails where options.Compare does.
func ForComparison(all []*Charted, options report.CompareOptions) (*Page, error) {
	c := compared{charted: map[*report.Run]*Charted{}}
	var reports []*report.Run
	for _, run := range all {
		reports, c.charted[run.report] = append(reports, run.report), run
	}
	var err error
	c.Comparison, err = options.Compare(reports)
	if err != nil {
		return nil, err
	}
	c.name()
	p := &Page{
		Title: "Comparison of " + text.Plural(len(c.Runs), "run"), Subtitle: "Baseline: " + c.groupNames[0],
		Data: dataOf(c.chooseCharts()...),
	}
	if c.By != nil {
		p.Subtitle += ", by " + *c.By
	}
	for _, run := range c.Runs {
		p.Findings = append(p.Findings, c.charted[run].findings(c.runNames[run])...)
	}
	if more := len(p.Findings) - maxComparedFindings; more > 0 {
		p.Findings, p.Notes = p.Findings[:maxComparedFindings], []string{leftOut(more, "finding", "show RUN")}
	}
	c.addVerdict(p)
	c.addCaveats(p)
	p.Lead, p.Tables = tidy(c.figureGrid()), tidy(c.parameterGrid(), c.runGrid())
	p.Tables = append(slowerKernelGrids(&c.Comparison), p.Tables...)
	return p, nil
}

// name gives no two runs one name.
func (c *compared) name() {
	var choices [][]string
	for _, group := range c.Groups {
		for _, run := range group.Runs {
			name, short := run.Name(), cmp.Or(run.Name(), run.RunID)
			if c.By != nil {
				name, short = group.Key, list(group.Key, run.RunID)
			}
			choices = append(choices, []string{short, list(name, run.RunID), list(name, run.User+"/"+run.RunID)})
		}
	}
	c.runNames = map[*report.Run]string{}
	for i, name := range distinct(choices) {
		c.runNames[c.Runs[i]] = name
	}
	for _, group := range c.Groups {
		if c.By == nil {
			c.groupNames = append(c.groupNames, c.runNames[group.Runs[0]])
		} else {
			c.groupNames = append(c.groupNames, group.Key)
		}
	}
}

// chooseCharts shares the room in the charts among the groups, and drops the other runs' charts.
func (c *compared) chooseCharts() (charts []*chart) {
	for i, group := range c.Groups {
		for repeat, r := range group.Runs {
			run := c.charted[r]
			crowded := len(c.Runs) > maxCharted && repeat >= max(1, maxCharted/len(c.Groups))
			if crowded || len(charts) == maxCharted {
				run.chart = nil
				continue
			}
			run.chart.Name, run.chart.Colour, run.number = c.runNames[r], i, len(charts)
			charts = append(charts, run.chart)
		}
	}
	return charts
}

func (c *compared) numbersOf(runs ...*report.Run) string {
	var all []*Charted
	for _, run := range runs {
		all = append(all, c.charted[run])
	}
	return numbersOf(all...)
}

// parameterGrid has no rows if nothing differs.
func (c *compared) parameterGrid() grid {
	g := grid{ID: "parameters", Title: "Arguments and labels that differ", Columns: []string{"Run"}}
	if len(c.Parameters) == 0 {
		return g
	} else if c.By != nil {
		g.Columns[0] = "Group"
	}
	for _, parameter := range c.Parameters {
		g.Columns = append(g.Columns, parameter.Name)
	}
	for i, group := range c.Groups {
		cells := []cell{say(c.groupNames[i])}
		for _, parameter := range c.Parameters {
			cells = append(cells, say(c.Parameter(group, parameter)))
		}
		g.Rows = append(g.Rows, row{Runs: c.numbersOf(group.Runs...), Cells: cells})
	}
	return g
}

func (c *compared) runGrid() grid {
	g := grid{ID: "runs", Title: "Runs", Columns: []string{"Run", "ID", "State", "Started", "GPUs", "Verdict"}}
	for _, r := range c.Runs {
		g.Rows = append(g.Rows, row{Runs: c.numbersOf(r), Cells: []cell{
			say(c.runNames[r]), {Text: r.RunID, Tone: muted}, outcome(r.State, r.ExitCode), say(moment(r.StartedAt)),
			say(hardware(r)), verdict(r),
		}})
	}
	return g
}

func (c *compared) figureGrid() grid {
	g := grid{ID: "figures", Title: "Side by side", Columns: []string{"Run", "Runs"}}
	if c.By != nil {
		g.Columns[0] = "Group"
		g.Footnote = "Means, ± the standard deviation between repeats. A change marked * exceeds that noise, " +
			"with 95% confidence; one marked ~ may be noise."
	}
	for _, f := range c.Groups[0].Figures {
		g.Columns = append(g.Columns, columnOf(f.Metric).title)
	}
	energyFormat := c.EnergyFormat()
	for i, group := range c.Groups {
		cells := []cell{say(c.groupNames[i]), say("")}
		if c.By != nil {
			cells[1] = whole(len(group.Runs))
		}
		for _, f := range group.Figures {
			format, covered := columnOf(f.Metric).format, ""
			if f.Metric == "energy_j" {
				format, covered = energyFormat, coverage(group.PartialEnergyPct())
			}
			shown := figure(f.Mean, format)
			shown.Aside = list(phrase("± ", f.StdDev, format, ""), change(f), covered)
			cells = append(cells, shown)
		}
		g.Rows = append(g.Rows, row{cells, c.numbersOf(group.Runs...)})
	}
	return g
}

func change(f report.GroupFigure) string {
	by, unit, noise := f.ChangePct, "%", ""
	if f.ExceedsNoise != nil {
		noise = map[bool]string{true: " *", false: " ~"}[*f.ExceedsNoise]
	}
	if strings.HasSuffix(f.Metric, "_pct") {
		by, unit = f.Change, " pt"
	} else if valueOf(by) >= factorFromPct {
		return "×" + text.Number(1+*by/100) + noise
	}
	// cmp.Or turns -0 into 0.
	return phrase("", by, func(value float64) string {
		return fmt.Sprintf("%+.0f", cmp.Or(math.Round(value), 0))
	}, unit+noise)
}
