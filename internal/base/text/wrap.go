package text

import (
	"strings"

	"github.com/rivo/uniseg"
)

// Width is the number of terminal cells that s takes.
func Width(s string) int {
	if isPlain(s) {
		return len(s)
	} else if kept, truncated := strings.CutSuffix(s, "…"); truncated && isPlain(kept) {
		return len(kept) + 1
	}
	return uniseg.StringWidth(s)
}

// Hang wraps s at spaces to a width, after a prefix and then under its end. A word that is too long stays whole.
func Hang(prefix, s string, width int) string {
	var out strings.Builder
	indent := Width(prefix)
	out.WriteString(prefix)
	column := indent
	for i, word := range strings.Split(s, " ") {
		if size := Width(word); i > 0 && column+1+size > width {
			out.WriteString("\n" + strings.Repeat(" ", indent))
			column = indent
		} else if i > 0 {
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		column += Width(word)
	}
	return out.String() + "\n"
}

// Truncate cuts s to a width, and marks the cut.
func Truncate(s string, width int) string {
	if Width(s) <= width {
		return s
	} else if isPlain(s) {
		return s[:max(0, width-1)] + "…"
	}
	var out strings.Builder
	for graphemes, used := uniseg.NewGraphemes(s),
		1; graphemes.Next() && used+graphemes.Width() <= width; used += graphemes.Width() {
		out.WriteString(graphemes.Str())
	}
	return out.String() + "…"
}
