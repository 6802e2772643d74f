package html

import (
	"slices"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The tones are classes in page.css.
const good, warning, bad, active, muted = "good", "warn", "bad", "active", "muted"

// grid is a sortable table.
type grid struct {
	ID, Title string
	Columns   []string
	Rows      [][]cell
	Footnote  string
}

// cell sorts by Key if it has one, and otherwise by its text.
type cell struct {
	Text, Tone, Key string
	// Aside follows the text in small print.
	Aside string
	// Bar, from 0 to 100, is drawn beside the text.
	Bar *float64
	// GPU is a UUID, for a click to pick out in the charts.
	GPU string
}

func (g *grid) add(cells ...cell) { g.Rows = append(g.Rows, cells) }

// Numeric reports whether a column has figures.
func (g grid) Numeric(column int) bool {
	return slices.ContainsFunc(g.Rows, func(row []cell) bool { return row[column].Key != "" })
}

// tidy drops the columns in which nothing is known, and then the tables with no rows.
func tidy(grids ...grid) []grid {
	for i := range grids {
		g := &grids[i]
		for column := len(g.Columns) - 1; column > 0; column-- {
			if slices.ContainsFunc(g.Rows, func(row []cell) bool { return row[column].Text != text.Unknown }) {
				continue
			}
			g.Columns = slices.Delete(g.Columns, column, column+1)
			for row := range g.Rows {
				g.Rows[row] = slices.Delete(g.Rows[row], column, column+1)
			}
		}
	}
	return slices.DeleteFunc(grids, func(g grid) bool { return len(g.Rows) == 0 })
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
