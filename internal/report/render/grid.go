package render

import (
	"bytes"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	gutter = "  "
	// narrowest is how far a flexible column shrinks before optional ones go.
	narrowest = 8
	// widestPiped keeps one huge name from padding every row.
	widestPiped = 64
)

type cell struct {
	text string
	tone tone
}

func say(s string) cell { return cell{text: s} }

type column struct {
	title string
	right bool
	// flexible text is cut to fit. A column with a dropOrder above 0 may be left out, the highest first.
	flexible  bool
	dropOrder int
	// hideEmpty leaves the column out if it has nothing to tell.
	hideEmpty bool
	// spark columns hold sparklines, and get the room that is left.
	spark bool
}

// grid is a table that fits the page.
type grid struct {
	columns []column
	rows    [][]cell
	sparks  [][]*float64 // by row
	// inBlocks is a part of a table that was divided to fit the page, so it is fitted in a pipe too.
	inBlocks bool
}

func (g *grid) add(cells ...cell) { g.rows = append(g.rows, cells) }

// widths gives 0 for a column that is left out. Only a terminal is too narrow for a column.
func (g *grid) widths(out Output) []int {
	widths := make([]int, len(g.columns))
	for i, c := range g.columns {
		telling := !c.hideEmpty
		widths[i] = text.Width(c.title)
		for _, row := range g.rows {
			row[i].text = text.Printable(row[i].text)
			widths[i] = max(widths[i], text.Width(row[i].text))
			telling = telling || row[i].text != "" && row[i].text != text.Unknown
		}
		if !telling {
			widths[i] = 0
		}
	}
	excess := func() int {
		total := -len(gutter)
		for _, width := range widths {
			total += width + len(gutter)*min(width, 1)
		}
		return total - out.Width
	}
	narrow := func() bool {
		return g.shrink(widths, 2*narrowest) || g.drop(widths) || g.shrink(widths, narrowest/2)
	}
	if !out.Terminal && !g.inBlocks {
		floor := 2 * narrowest
		if excess() > g.slack(widths, floor) { // it will not fit, so cutting it gains nothing
			floor = widestPiped
		}
		narrow = func() bool { return g.shrink(widths, floor) }
	}
	for !out.All && excess() > 0 && narrow() {
	}
	if at := slices.IndexFunc(g.columns, func(c column) bool { return c.spark }); at >= 0 && widths[at] > 0 {
		widths[at] -= min(excess(), 0)
	}
	return widths
}

// slack is how much shrink can take in all.
func (g *grid) slack(widths []int, floor int) (cells int) {
	for i, c := range g.columns {
		if c.flexible {
			cells += max(0, widths[i]-floor)
		}
	}
	return cells
}

// shrink takes one cell from the widest flexible column.
func (g *grid) shrink(widths []int, floor int) bool {
	widest := -1
	for i, c := range g.columns {
		if c.flexible && widths[i] > floor && (widest < 0 || widths[i] > widths[widest]) {
			widest = i
		}
	}
	if widest >= 0 {
		widths[widest]--
	}
	return widest >= 0
}

func (g *grid) drop(widths []int) bool {
	first := -1
	for i, c := range g.columns {
		if c.dropOrder > 0 && widths[i] > 0 && (first < 0 || c.dropOrder > g.columns[first].dropOrder) {
			first = i
		}
	}
	if first >= 0 {
		widths[first] = 0
	}
	return first >= 0
}

func (g *grid) titles() []cell {
	titles := make([]cell, len(g.columns))
	for i, c := range g.columns {
		titles[i] = cell{text.Printable(c.title), dim}
	}
	return titles
}

func (p *page) grid(g *grid) {
	widths, titles := g.widths(p.Output), g.titles()
	if slices.ContainsFunc(titles, func(c cell) bool { return c.text != "" }) {
		p.gridRow(g, widths, titles)
	}
	for r, row := range g.rows {
		if at := slices.IndexFunc(g.columns, func(c column) bool { return c.spark }); at >= 0 {
			row[at] = cell{sparkline(g.sparks[r], widths[at]), cyan}
		}
		p.gridRow(g, widths, row)
	}
}

func (p *page) gridRow(g *grid, widths []int, row []cell) {
	p.body.Write(g.appendRow(nil, widths, row, p.Color))
}

func (g *grid) appendRow(out []byte, widths []int, row []cell, color bool) []byte {
	start, spaces := len(out), 0
	for i, c := range row {
		if widths[i] == 0 {
			continue
		}
		shown, width := c.text, text.Width(c.text)
		if width > widths[i] {
			shown = text.Truncate(shown, widths[i])
			width = text.Width(shown)
		}
		padding := widths[i] - width
		if g.columns[i].right {
			spaces, padding = spaces+padding, 0
		}
		for range spaces {
			out = append(out, ' ')
		}
		out, spaces = append(out, c.tone.paint(shown, color)...), padding+len(gutter)
	}
	return append(out[:start+len(bytes.TrimRight(out[start:], " "))], '\n')
}

// sparkline draws percentages at any width. Time with no readings is blank.
func sparkline(values []*float64, width int) string {
	if len(values) == 0 {
		return ""
	}
	bars := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, width)
	for x := range line {
		from := x * len(values) / width
		line[x] = ' '
		if mean := meanOf(values[from:max(from+1, (x+1)*len(values)/width)]); mean != nil {
			line[x] = bars[min(max(int(*mean/100*float64(len(bars))), 0), len(bars)-1)]
		}
	}
	return string(line)
}

func meanOf(values []*float64) *float64 {
	sum, count := 0.0, 0.0
	for _, value := range values {
		if value != nil {
			sum, count = sum+*value, count+1
		}
	}
	if count == 0 {
		return nil
	}
	return new(sum / count)
}
