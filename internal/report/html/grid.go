package html

import (
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// The tones are classes in colours.css.
const good, warning, bad, active, muted = "good", "warn", "bad", "active", "muted"

// grid is a sortable table.
type grid struct {
	ID, Title string
	Columns   []string
	Rows      []row
	Footnote  string
}

type row struct {
	Cells []cell
	// Runs has the numbers of the charted runs that it is about, with spaces between. It is hidden when they all are.
	Runs string
}

// cell sorts by Key if it has one, and otherwise by its text.
type cell struct {
	Text, Tone, Key string
	// Aside follows the text in small print.
	Aside string
	// Bar, from 0 to 100, is drawn beside the text.
	Bar *float64
	// A click shows Target in the charts, or goes to the element whose id is Link.
	Target *target
	Link   string
	// joules has no text until tidy has chosen the table's unit.
	joules *float64
}

func (g *grid) add(cells ...cell) { g.Rows = append(g.Rows, row{Cells: cells}) }

// Numeric reports whether a column has figures.
func (g grid) Numeric(column int) bool {
	return slices.ContainsFunc(g.Rows, func(r row) bool { return r.Cells[column].Key != "" })
}

// tidy gives each table one unit of energy.
// It drops the columns in which nothing is known, and then the tables with no rows.
func tidy(grids ...grid) []grid {
	for i := range grids {
		g := &grids[i]
		g.writeEnergy()
		for column := len(g.Columns) - 1; column > 0; column-- {
			if slices.ContainsFunc(g.Rows, func(r row) bool { return r.Cells[column].Text != text.Unknown }) {
				continue
			}
			g.Columns = slices.Delete(g.Columns, column, column+1)
			for r := range g.Rows {
				g.Rows[r].Cells = slices.Delete(g.Rows[r].Cells, column, column+1)
			}
		}
	}
	return slices.DeleteFunc(grids, func(g grid) bool { return len(g.Rows) == 0 })
}

func (g *grid) writeEnergy() {
	var cells []*cell
	var values []*float64
	for _, r := range g.Rows {
		for i := range r.Cells {
			if c := &r.Cells[i]; c.joules != nil {
				cells, values = append(cells, c), append(values, c.joules)
			}
		}
	}
	format := report.EnergyFormat(values)
	for _, c := range cells {
		c.Text = format(*c.joules)
	}
}

// energy says what share of the time it covers, if that is not all.
func energy(joules, partialPct *float64) cell {
	c := figure(joules, text.Energy)
	if joules != nil {
		c.joules, c.Aside = joules, coverage(partialPct)
	}
	return c
}

func coverage(partialPct *float64) string {
	return phrase("covers ", partialPct, text.Percent, " of GPU time")
}

func say(s string) cell {
	if s == "" {
		return cell{Text: text.Unknown}
	}
	return cell{Text: s}
}

func figure(value *float64, format func(float64) string) cell {
	if value == nil {
		return say("")
	}
	return cell{Text: format(*value), Key: strconv.FormatFloat(*value, 'g', 7, 64)}
}

func whole(n int) cell { return cell{Text: text.Thousands(int64(n)), Key: strconv.Itoa(n)} }

func gauge(pct *float64) cell {
	c := figure(pct, text.Percent)
	c.Bar = pct
	return c
}

func outcome(state record.State, exitCode *int) cell {
	c := cell{Text: string(state), Tone: muted}
	switch state {
	case record.Completed:
		c.Tone = good
	case record.Running:
		c.Tone = active
	case record.Killed, record.Failed:
		c.Tone = bad
	}
	if valueOf(exitCode) != 0 {
		c.Text += ", status " + strconv.Itoa(*exitCode)
	}
	return c
}
