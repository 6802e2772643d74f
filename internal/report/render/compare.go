package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// comparedWidth fits a run id and its gutter.
const comparedWidth = 17

// widestParameter leaves room for two runs beside an argument's name.
const widestParameter = 32

var comparedLooks = map[string]struct {
	label  string
	format func(float64) string
}{
	"duration_s":        {"Time", text.Duration},
	"gpu_seconds":       {"GPU-hours", text.Hours},
	"gpu_util_pct":      {"Util", text.Percent},
	"sm_active_pct":     {"SM active", text.Percent},
	"mem_used_peak_mib": {"Mem peak", text.Memory},
	"power_w":           {"Power/GPU", text.Watts},
	"energy_j":          {"Energy", text.Energy},
	"work_per_s":        {"Work/s", text.Number},
	"work_per_j":        {"Work/J", text.Number},
}

// Compare prints runs or groups side by side. As CSV, each run is a row, with its changes from the first;
// with groups or the steady state, each figure of each group is.
func Compare(out Output, c report.Comparison) error {
	return write(out, c, func() table.Table { return comparisonTable(c) }, func(p *page) {
		if out.Format == Markdown {
			p.markdownComparison(c)
			return
		}
		width := comparedWidth
		if c.By != nil {
			width += len(" ±10% ~")
		}
		titles := len("GPU-hours")
		for _, parameter := range c.Parameters {
			titles = max(titles, min(text.Width(parameter.Name), widestParameter))
		}
		perBlock := max(2, (p.Width-titles)/width)
		for block := range slices.Chunk(c.Groups[1:], perBlock-1) {
			g := &grid{inBlocks: true, columns: []column{{}}, rows: sideBySide(c, slices.Concat(c.Groups[:1], block))}
			for _, row := range g.rows {
				row[0].text = p.cut(text.Printable(row[0].text), widestParameter)
			}
			for range len(block) + 1 {
				g.columns = append(g.columns, column{flexible: true})
			}
			p.grid(g)
			p.blank()
		}
		p.slowerKernels(c)
		for _, remark := range remarks(c) {
			p.paragraph("", dim, remark)
		}
		for _, check := range c.Checks {
			outcome := checkOutcome(check)
			p.paragraph(outcome.text+" ", outcome.tone, check.Condition+": "+check.Message)
		}
	})
}

func checkOutcome(check report.Check) cell {
	if check.Failed {
		return cell{"FAIL", red}
	}
	return cell{"pass", green}
}

// sideBySide has a column for each group, of which the first is the baseline.
func sideBySide(c report.Comparison, groups []report.Group) (rows [][]cell) {
	row := func(label string, of func(report.Group) cell) {
		cells := []cell{{label, dim}}
		for _, group := range groups {
			cells = append(cells, of(group))
		}
		if slices.ContainsFunc(cells[1:], func(c cell) bool { return c.text != text.Unknown }) {
			rows = append(rows, cells)
		}
	}
	// listed gives each value that the group's runs have.
	listed := func(label string, of func(*report.Run) cell) {
		row(label, func(g report.Group) cell {
			var values []string
			for _, run := range g.Runs {
				if value := of(run).text; value != "" && !slices.Contains(values, value) {
					values = append(values, value)
				}
			}
			return cell{cmp.Or(joined(values...), text.Unknown), of(g.Runs[0]).tone}
		})
	}
	if c.By == nil {
		listed("Run", func(r *report.Run) cell { return cell{r.RunID, bold} })
	} else {
		rows = append(rows, []cell{{"Group", dim}})
		for _, g := range groups {
			rows[0] = append(rows[0], cell{g.Key, bold})
		}
		row("Runs", func(g report.Group) cell { return count(len(g.Runs)) })
	}
	listed("Name", func(r *report.Run) cell { return say(r.Name()) })
	listed("Element", func(r *report.Run) cell { return say(orEmpty(r.ArrayTaskID)) })
	listed("System", func(r *report.Run) cell { return say(string(r.Orchestrator)) })
	listed("State", func(r *report.Run) cell { return outcomeOf(r.State, r.ExitCode) })
	listed("Card", func(r *report.Run) cell { return say(shortModels(r.GPUModels)) })
	listed("GPUs", func(r *report.Run) cell { return knownCount(r.GPUCount) })
	for _, parameter := range c.Parameters {
		row(parameter.Name, func(g report.Group) cell { return say(c.Parameter(g, parameter)) })
	}
	for i, figure := range report.ComparedFigures {
		look := comparedLooks[figure.Key]
		if figure.Key == "energy_j" {
			look.format = c.EnergyFormat()
		}
		row(look.label, func(g report.Group) cell { return figureCell(g.Figures[i], look.format) })
	}
	row("Energy of", func(g report.Group) cell {
		return say(cmp.Or(when(g.PartialEnergyPct(), text.Percent, "%s of the time"), text.Unknown))
	})
	row("Measured", func(g report.Group) cell {
		var all report.Usage
		for _, run := range g.Runs {
			all.GPUSeconds = record.AddKnown(all.GPUSeconds, run.GPUSeconds)
			all.MeasuredGPUSeconds = all.MeasuredGPUSeconds + run.MeasuredGPUSeconds
		}
		return known(measuredShare(all), text.Percent)
	})
	return rows
}

func figureCell(f report.GroupFigure, format func(float64) string) cell {
	value, width := text.Known(f.Mean, format), 8
	if f.StdDev != nil && *f.Mean != 0 {
		value, width = fmt.Sprintf("%-8s ±%.0f%%", value, 100**f.StdDev/math.Abs(*f.Mean)), 13
	}
	if change := changeOf(f); change != "" {
		value = fmt.Sprintf("%-*s %s", width, value, change)
	}
	switch {
	case f.ExceedsNoise == nil:
		return say(value)
	case *f.ExceedsNoise:
		return cell{value + " *", bold}
	default:
		return say(value + " ~")
	}
}

// remarks say how to read the table, and what else differed.
func remarks(c report.Comparison) []string {
	against, repeated, single := "Changes are against the first run.", false, false
	if c.By != nil {
		against = fmt.Sprintf("Changes are between means, by %s, against %s.", *c.By, c.Groups[0].Key)
	}
	for _, group := range c.Groups[1:] {
		lone := len(group.Runs) == 1 && len(c.Groups[0].Runs) == 1
		repeated, single = repeated || !lone, single || lone
	}
	all := []string{against}
	if c.Steady {
		all[0] += " Figures are for the steady state, without start-up and idle tail."
	}
	if repeated {
		all = append(all, "± is the standard deviation between repeats. A change marked * exceeds that noise, "+
			"with 95% confidence; one marked ~ may be noise.")
	}
	if single {
		all = append(all, "One run each cannot tell a change from noise: repeat the runs, and group them with --by.")
	}
	for _, caveat := range c.SetupCaveats() {
		all = append(all, caveat.String())
	}
	return slices.Concat(all, c.Notes)
}

// changeOf gives percentages in points, and large changes as factors.
func changeOf(f report.GroupFigure) string {
	switch {
	case f.Change != nil && strings.HasSuffix(f.Metric, "_pct"):
		return signed(*f.Change) + " pt"
	case f.ChangePct == nil:
		return ""
	case *f.ChangePct >= 900:
		return "×" + text.Number(1+*f.ChangePct/100)
	default:
		return signed(*f.ChangePct) + "%"
	}
}

func signed(value float64) string {
	if s := fmt.Sprintf("%+.0f", value); s[1:] != "0" {
		return s
	}
	return "±0"
}

func shortModels(models []string) string {
	return strings.NewReplacer("NVIDIA ", "", "AMD Instinct ", "", "Simulated ", "Sim. ").Replace(
		strings.Join(models, ", "))
}
