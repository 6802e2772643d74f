package watch

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// ANSI styles.
const (
	plain  = ""
	bold   = "1"
	dim    = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

const (
	longestPlace, longestRanks = 24, 9
	longestHistory             = 60
	minRows                    = 4
)

var bars = []rune("▁▂▃▄▅▆▇█")

// canvas lays out lines of one width. All text passes through line, which makes it safe for a terminal.
type canvas struct {
	width int
	color bool
}

func (c canvas) paint(style, printable string) string {
	if !c.color || style == plain {
		return printable
	}
	return "\x1b[" + style + "m" + printable + "\x1b[0m"
}

func (c canvas) line(style, s string) string {
	return c.paint(style, text.Truncate(strings.TrimRight(text.Printable(s), " "), c.width))
}

// draw gives exactly height lines. Notes get up to a third of them;
// the map appears when the table cannot show every GPU.
func draw(v *view, width, height int, color bool) []string {
	c := canvas{width, color}
	lines := []string{c.line(bold, v.name), c.line(plain, v.summary())}
	if notes := c.notes(v, height/3); len(notes) > 0 {
		lines = append(append(lines, ""), notes...)
	}
	room := func() int { return height - len(lines) - 3 } // less a blank line, the titles and the foot
	if len(v.gpus) > room() && room() > minRows+1 {
		lines = append(append(lines, ""), c.gpuMap(v.gpus, room()-minRows-1)...)
	}
	foot := "q quits · " + v.clock()
	if v.since != 0 {
		foot += " · findings and history since " + clockOf(v.since)
	}
	if shown := min(len(v.gpus), room()); shown > 0 {
		lines = append(append(lines, ""), c.table(v.outliersFirst()[:shown])...)
		if shown < len(v.gpus) {
			foot = fmt.Sprintf("%d of %s · %s", shown, text.Plural(len(v.gpus), "GPU"), foot)
		}
	}
	lines = append(lines, make([]string, height)...)[:height-1]
	return append(lines, c.line(dim, foot))
}

// notes wraps each if all fit so, and otherwise gives each a line.
func (c canvas) notes(v *view, room int) (lines []string) {
	notes := slices.Clone(v.notes)
	for _, problem := range v.problems {
		notes = append(notes, note{label: "store", text: problem})
	}
	for _, n := range notes {
		for line := range strings.Lines(text.Hang(text.Printable(n.label)+": ", text.Printable(n.text), c.width)) {
			lines = append(lines, c.line(yellow, strings.TrimSuffix(line, "\n")))
		}
	}
	if len(lines) <= room {
		return lines
	}
	lines = nil
	for _, n := range notes[:min(room, len(notes))] {
		lines = append(lines, c.line(yellow, n.label+": "+n.text))
	}
	if len(notes) > room && room > 1 {
		lines[room-1] = c.line(dim, fmt.Sprintf("and %d more", len(notes)-room+1))
	}
	return lines
}

func bar(pct float64, unknown rune) rune {
	if !series.Known(pct) {
		return unknown
	}
	return bars[min(max(int(pct/100*float64(len(bars))), 0), len(bars)-1)]
}

// gpuMap has a bar for each GPU, with a space between nodes. Short of room it drops the spaces,
// and then lets a bar stand for several GPUs and show the oddest.
func (c canvas) gpuMap(gpus []gpu, room int) []string {
	each := (len(gpus) + room*c.width - 1) / (room * c.width)
	if lines := c.bars(gpus, 1, true); len(lines) <= room {
		return lines
	}
	return c.bars(gpus, each, false)
}

func (c canvas) bars(gpus []gpu, each int, spaced bool) (lines []string) {
	line, used := "", 0
	for i := 0; i < len(gpus); i += each {
		g, needed := gpus[i], 1
		for _, other := range gpus[i:min(i+each, len(gpus))] {
			if other.oddness > g.oddness {
				g = other
			}
		}
		if spaced && used > 0 && g.node != gpus[i-1].node {
			for line, used = line+" ", used+1; i+needed < len(gpus) && gpus[i+needed].node == g.node; {
				needed++
			}
		}
		if used+needed > c.width {
			lines, line, used = append(lines, strings.TrimRight(line, " ")), "", 0
		}
		style := green
		if g.oddness > 0 {
			style = red
		}
		line, used = line+c.paint(style, string(bar(g.util, '?'))), used+1
	}
	return append(lines, line)
}

func (c canvas) table(gpus []gpu) []string {
	rows := [][]string{{"GPU", "RANK", "UTIL", "MEMORY", "POWER", "TEMP", ""}}
	for _, g := range gpus {
		figure := func(metric record.Metric, format func(float64) string) string {
			if value, known := g.values.Get(metric); known {
				return format(value)
			}
			return text.Unknown
		}
		util := text.Unknown
		if series.Known(g.util) {
			util = text.Percent(g.util)
		}
		place := fmt.Sprintf("%s:%d", text.Truncate(text.Printable(g.node), longestPlace-3), g.number)
		rows = append(rows, []string{
			place, text.Truncate(text.Ranges(g.ranks), longestRanks), util, figure(record.MemUsed, text.Memory),
			figure(record.Power, text.Watts), figure(record.Temp, func(c float64) string {
				return fmt.Sprintf("%.0f°C", c)
			}), g.remark,
		})
	}
	lines := align(rows)
	room := min(c.width-text.Width(lines[0]), longestHistory)
	for i, line := range lines {
		style, history := dim, "HISTORY"
		if i > 0 {
			style, history = plain, historyOf(gpus[i-1].history, room)
			if gpus[i-1].oddness > 0 {
				style = red
			}
		}
		if room >= len("HISTORY") {
			line += history
		}
		lines[i] = c.line(style, line)
	}
	return lines
}

// align sets the first and the last column to the left, and the figures to the right.
func align(rows [][]string) []string {
	lines := make([]string, len(rows))
	for column := range rows[0] {
		width := 0
		for _, row := range rows {
			width = max(width, text.Width(row[column]))
		}
		for i, row := range rows {
			switch padding := strings.Repeat(" ", width-text.Width(row[column])); {
			case width == 0:
			case column == 0 || column == len(row)-1:
				lines[i] += row[column] + padding + "  "
			default:
				lines[i] += padding + row[column] + "  "
			}
		}
	}
	return lines
}

// historyOf squeezes utilization into a width. Time with no readings is blank.
func historyOf(values series.Values, width int) string {
	line := make([]rune, max(0, min(width, len(values))))
	for x := range line {
		sum, count := 0.0, 0.0
		for _, value := range values[x*len(values)/len(line) : (x+1)*len(values)/len(line)] {
			if !math.IsNaN(float64(value)) {
				sum, count = sum+float64(value), count+1
			}
		}
		line[x] = bar(sum/count, ' ')
	}
	return string(line)
}
