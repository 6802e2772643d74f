package render

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

var (
	markup = regexp.MustCompile("[\\\\`*\\[\\]|~$!#@]|\\b_|_\\b")
	tags   = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
)

// asMarkdown keeps text from being a link, a tag, emphasis or the end of a cell.
func asMarkdown(s string) string {
	return tags.Replace(markup.ReplaceAllString(strings.Join(strings.Fields(text.Printable(s)), " "), `\$0`))
}

func (p *page) markdownComparison(c report.Comparison) {
	for i, row := range sideBySide(c, c.Groups) {
		for _, c := range row {
			p.body.WriteString("| " + asMarkdown(c.text) + " ")
		}
		p.body.WriteString("|\n")
		if i == 0 {
			p.body.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	p.blank()
	for _, remark := range remarks(c) {
		p.body.WriteString("- " + asMarkdown(remark) + "\n")
	}
	p.markdownKernels(c)
	for _, check := range c.Checks {
		fmt.Fprintf(&p.body, "- **%s** `%s`: %s\n", checkOutcome(check).text,
			strings.Join(strings.Fields(check.Condition), ""), asMarkdown(check.Message))
	}
}

func comparisonTable(c report.Comparison) table.Table {
	if c.By != nil || c.Steady {
		type row struct {
			Group string `json:"group"`
			report.GroupFigure
		}
		var rows []row
		for _, group := range c.Groups {
			for _, figure := range group.Figures {
				rows = append(rows, row{group.Key, figure})
			}
		}
		return table.Of(rows)
	}
	runs := make([]report.Run, len(c.Runs))
	for i, run := range c.Runs {
		runs[i] = *run
	}
	var names []string
	for _, figure := range report.ComparedFigures {
		names = append(names, figure.Key+"_change_pct")
	}
	return widened(table.Of(runs), names, func(row, column int) *float64 {
		return report.ComparedFigures[column].Difference(c.Runs[0], c.Runs[row]).ChangePct
	})
}

// widened adds columns to a table.
func widened[T float64 | string](t table.Table, names []string, valueAt func(row, column int) *T) table.Table {
	rows := t.Rows
	for _, name := range names {
		t.Columns = append(t.Columns, table.Column{Name: name})
	}
	t.Rows = func(yield func([]table.Cell, error) bool) {
		i := 0
		for row, err := range rows {
			for column := range names {
				var added table.Cell
				if value := valueAt(i, column); value != nil {
					added = *value
				}
				row = append(row, added)
			}
			i++
			if !yield(row, err) {
				return
			}
		}
	}
	return t
}
