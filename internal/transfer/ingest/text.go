package ingest

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// blockBytes is how much is read at once.
const blockBytes = 256 << 10

// lineEnds makes every line end one LF, and drops the NULs that a crash or a PowerShell append leaves.
type lineEnds struct {
	in      io.Reader
	afterCR bool
}

func (e *lineEnds) Read(p []byte) (int, error) {
	n, err := e.in.Read(p)
	if !e.afterCR && bytes.IndexByte(p[:n], '\r') < 0 && bytes.IndexByte(p[:n], 0) < 0 {
		return n, err
	}
	kept := 0
	for _, c := range p[:n] {
		switch {
		case c == 0, c == '\r' && e.afterCR:
		case c == '\n' && e.afterCR:
			e.afterCR = false
		case c == '\r':
			p[kept], e.afterCR = '\n', true
			kept++
		default:
			p[kept], e.afterCR = c, false
			kept++
		}
	}
	return kept, err
}

var (
	terminalCodes = regexp.MustCompile(`\x1b(\[[0-9;?]*[ -/]*[@-~]|[()][0-9A-B]|[=>])`)
	typography    = strings.NewReplacer("\uFEFF", "", "\u200b", "", "\u2212", "-", "\u2013", "-", "\u2014", "-")
)

// tidy gives a line as valid UTF-8, without colours, byte-order marks, or wide and no-break forms.
func tidy(line []byte) []byte {
	if bytes.IndexByte(line, 0x1b) >= 0 {
		line = terminalCodes.ReplaceAll(line, nil)
	}
	var bits byte
	for _, c := range line {
		bits |= c
	}
	if bits < utf8.RuneSelf {
		return line
	}
	line = bytes.ToValidUTF8(line, []byte(" "))
	return []byte(typography.Replace(norm.NFKC.String(string(line))))
}

func trim(s []byte) []byte {
	for len(s) > 0 && s[0] <= ' ' {
		s = s[1:]
	}
	for len(s) > 0 && s[len(s)-1] <= ' ' {
		s = s[:len(s)-1]
	}
	return s
}

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func hasPrefixFold(s []byte, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(string(s[:len(prefix)]), prefix)
}

// isRule reports whether a line is only layout: empty, a row of separators, a ruler or a Markdown fence.
func isRule(line []byte) bool {
	return len(bytes.TrimLeft(line, " \t,;|\"-=+_*:#.")) == 0 || bytes.HasPrefix(line, []byte("```"))
}

// blanks stands for any run of spaces and tabs as a separator.
const blanks = ' '

// split appends a line's cells, trimmed and unquoted. It stops once there are more than maxColumns.
func split(cells [][]byte, line []byte, separator byte) [][]byte {
	if separator == blanks {
		return splitBlanks(cells, line)
	}
	for at := 0; at <= len(line) && len(cells) <= maxColumns; at++ {
		for at < len(line) && line[at] == ' ' {
			at++
		}
		start, quoted := at, at < len(line) && line[at] == '"'
		if quoted {
			at = closingQuote(line, at)
		}
		for at < len(line) && line[at] != separator {
			at++
		}
		cell := trim(line[start:at])
		if quoted {
			cell = unquote(cell)
		}
		cells = append(cells, cell)
	}
	return cells
}

func splitBlanks(cells [][]byte, line []byte) [][]byte {
	for at := 0; at < len(line) && len(cells) <= maxColumns; at++ {
		if line[at] <= ' ' {
			continue
		}
		start := at
		if line[at] == '"' {
			at = closingQuote(line, at)
		}
		for at < len(line) && line[at] > ' ' {
			at++
		}
		cells = append(cells, unquote(line[start:at]))
	}
	return cells
}

func closingQuote(line []byte, opening int) int {
	for at := opening + 1; at < len(line); at++ {
		if line[at] == '"' {
			if at+1 == len(line) || line[at+1] != '"' {
				return at
			}
			at++
		}
	}
	return len(line)
}

func unquote(cell []byte) []byte {
	if len(cell) < 2 || cell[0] != '"' || cell[len(cell)-1] != '"' {
		return cell
	}
	cell = trim(cell[1 : len(cell)-1])
	if bytes.IndexByte(cell, '"') >= 0 {
		return bytes.ReplaceAll(cell, []byte(`""`), []byte(`"`))
	}
	return cell
}
