package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/table"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// comparedWidth fits a run id and its gutter.
const comparedWidth = 17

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
}

// Compare prints runs side by side. As CSV, each is a row, with its changes from the first.
func Compare(out Output, c report.Comparison) error {
	return write(out, c, func() table.Table { return comparisonTable(c) }, func(p *page) {
		perBlock := (p.Width - len("GPU-hours")) / comparedWidth
		for i, block := range slices.Collect(slices.Chunk(c.Runs[1:], perBlock-1)) {
			if i > 0 {
				p.blank()
			}
			p.sideBySide(slices.Concat(c.Runs[:1], block))
		}
		p.blank()
		p.line(cell{"Changes are against the first run.", dim})
	})
}

func (p *page) sideBySide(runs []*report.Run) {
	g := &grid{columns: []column{{}}}
	for range runs {
		g.columns = append(g.columns, column{flexible: true})
	}
	row := func(label string, of func(*report.Run) cell) {
		cells := []cell{{label, dim}}
		for _, run := range runs {
			cells = append(cells, of(run))
		}
		if slices.ContainsFunc(cells[1:], func(c cell) bool { return c.text != text.Unknown }) {
			g.add(cells...)
		}
	}
	row("Run", func(r *report.Run) cell { return cell{r.RunID, bold} })
	row("Name", func(r *report.Run) cell { return say(cmp.Or(nameOf(r.Summary), text.Unknown)) })
	row("System", func(r *report.Run) cell { return say(string(r.Orchestrator)) })
	row("State", func(r *report.Run) cell { return outcomeOf(r.State, r.ExitCode) })
	row("Card", func(r *report.Run) cell { return say(cmp.Or(shortModels(r.GPUModels), text.Unknown)) })
	row("GPUs", func(r *report.Run) cell { return knownCount(r.GPUCount) })
	for _, figure := range report.ComparedFigures {
		look := comparedLooks[figure.Key]
		row(look.label, func(r *report.Run) cell {
			value := text.Known(figure.Of(r), look.format)
			if change := changeOf(figure.Difference(runs[0], r)); r != runs[0] && change != "" {
				value = fmt.Sprintf("%-8s %s", value, change)
			}
			return say(value)
		})
	}
	row("Measured", func(r *report.Run) cell { return known(measuredShare(r.Usage), text.Percent) })
	p.grid(g)
}

// changeOf gives percentages in points, and large changes as factors.
func changeOf(d report.Difference) string {
	switch {
	case d.Change != nil && strings.HasSuffix(d.Metric, "_pct"):
		return signed(*d.Change) + " pt"
	case d.ChangePct == nil:
		return ""
	case *d.ChangePct >= 900:
		return "×" + text.Number(*d.Value / *d.Baseline)
	default:
		return signed(*d.ChangePct) + "%"
	}
}

func signed(value float64) string {
	if s := fmt.Sprintf("%+.0f", value); s[1:] != "0" {
		return s
	}
	return "±0"
}

func shortModels(models []string) string {
	return strings.NewReplacer("NVIDIA ", "", "AMD Instinct ", "", "Simulated ", "Sim. ").Replace(strings.Join(models, ", "))
}

func comparisonTable(c report.Comparison) table.Table {
	runs := make([]report.Run, len(c.Runs))
	for i, run := range c.Runs {
		runs[i] = *run
	}
	t := table.Of(runs)
	rows := t.Rows
	for _, figure := range report.ComparedFigures {
		t.Columns = append(t.Columns, table.Column{Name: figure.Key + "_change_pct"})
	}
	t.Rows = func(yield func([]table.Cell, error) bool) {
		i := 0
		for row, err := range rows {
			for _, figure := range report.ComparedFigures {
				var change table.Cell
				if pct := figure.Difference(c.Runs[0], c.Runs[i]).ChangePct; pct != nil {
					change = *pct
				}
				row = append(row, change)
			}
			if i++; !yield(row, err) {
				return
			}
		}
	}
	return t
}
