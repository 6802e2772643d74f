package ingest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	listedLines    = 20
	maxAssumptions = 30
)

// notes are what a user must know to trust an import.
type notes struct {
	assumptions []string
	skipped     []*tally
	badCells    tally
}

// tally counts lines, and remembers the first of them.
type tally struct {
	what        string
	count, last int
	lines       []int
}

func (t *tally) add(line int) {
	if t.count > 0 && line == t.last {
		return
	}
	t.count, t.last = t.count+1, line
	if len(t.lines) < listedLines {
		t.lines = append(t.lines, line)
	}
}

func (t *tally) where() string {
	where := "line"
	if t.count > 1 {
		where += "s"
	}
	where += " " + strings.ReplaceAll(text.Ranges(t.lines), ",", ", ")
	if t.count > len(t.lines) {
		where += fmt.Sprintf(", … %d", t.last)
	}
	return where
}

func (n *notes) assume(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); len(n.assumptions) < maxAssumptions &&
		!slices.Contains(n.assumptions, note) {
		n.assumptions = append(n.assumptions, note)
	}
}

func (l *log) skip(why string) { l.skipLine(l.line, why) }

func (n *notes) skipLine(line int, why string) {
	at := slices.IndexFunc(n.skipped, func(t *tally) bool { return t.what == why })
	if at < 0 {
		at, n.skipped = len(n.skipped), append(n.skipped, &tally{what: why})
	}
	n.skipped[at].add(line)
}

func (l *log) badCell(cell []byte) {
	if l.badCells.count == 0 {
		l.badCells.what = excerpt(cell)
	}
	l.badCells.add(l.line)
}

func excerpt(line []byte) string {
	return `"` + text.Truncate(text.Printable(string(line[:min(len(line), 400)])), 100) + `"`
}

func (n *notes) skips() string {
	total, reasons := 0, []string{}
	for _, t := range n.skipped {
		total, reasons = total+t.count, append(reasons, t.where()+" ("+t.what+")")
	}
	return "Skipped " + text.Plural(total, "line") + ": " + strings.Join(reasons, "; ") + "."
}

func (n *notes) all() []string {
	all := slices.Clone(n.assumptions)
	if len(n.skipped) > 0 {
		all = append(all, n.skips())
	}
	if t := n.badCells; t.count > 0 {
		all = append(all, fmt.Sprintf("Values that are not possible readings, such as %s, were left unknown on %s: %s.",
			t.what, text.Plural(t.count, "line"), t.where()))
	}
	return all
}
