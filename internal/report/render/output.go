// Package render prints reports as text, JSON and CSV.
package render

import (
	"encoding/json"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	plainWidth  = 80
	widestWidth = 120
)

// Format is a value of --format.
type Format string

// The formats that every report has.
const (
	Text Format = "text"
	JSON Format = "json"
	CSV  Format = "csv"
)

// Markdown is a format that only compare has.
const Markdown Format = "markdown"

// Output is where a report goes, and how it may look.
type Output struct {
	io.Writer
	Format   Format
	Width    int
	Terminal bool
	Color    bool
	// All gives every row and column in text, and cuts none of them short.
	All bool
}

// For suits an output to a file.
func For(file *os.File, format Format) Output {
	out := Output{Writer: file, Format: format, Width: plainWidth, Terminal: term.IsTerminal(int(file.Fd()))}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil {
		out.Width = min(max(width, plainWidth), widestWidth)
	}
	out.Color = out.Terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return out
}

// write picks the format. Text and JSON come from the same result.
func write[T any](out Output, result T, asTable func() table.Table, asText func(*page)) error {
	switch out.Format {
	case JSON:
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(result); err != nil {
			return err
		}
		_, err := io.WriteString(out, table.EscapeHazards(encoded.String()))
		return err
	case CSV:
		return asTable().WriteCSV(out, out.Terminal)
	default:
		p := &page{Output: out}
		asText(p)
		return p.flush()
	}
}

// tone is an ANSI style.
type tone string

const (
	plain  tone = ""
	bold   tone = "1"
	dim    tone = "2"
	red    tone = "31"
	green  tone = "32"
	yellow tone = "33"
	cyan   tone = "36"
)

// page is text being laid out. All text passes through text.Printable before any style is put on it.
type page struct {
	Output
	body strings.Builder
}

func (p *page) flush() error {
	_, err := io.WriteString(p.Writer, p.body.String())
	return err
}

func (p *page) paint(t tone, printable string) string { return t.paint(printable, p.Color) }

func (t tone) paint(printable string, color bool) string {
	if !color || t == plain || printable == "" {
		return printable
	}
	return "\x1b[" + string(t) + "m" + printable + "\x1b[0m"
}

// cut shortens a text to a width, unless all was asked for.
func (p *page) cut(s string, width int) string {
	if p.All {
		return s
	}
	return text.Truncate(s, width)
}

func (p *page) blank() { p.body.WriteByte('\n') }

func (p *page) heading(title string) {
	p.blank()
	p.line(cell{text: title, tone: bold})
}

// line joins cells with two spaces, and starts a new line sooner than overflow.
func (p *page) line(cells ...cell) {
	used := 0
	for _, c := range cells {
		shown := p.cut(text.Printable(c.text), p.Width)
		switch size := text.Width(shown); {
		case size == 0:
			continue
		case used > 0 && used+2+size > p.Width:
			p.blank()
			used = size
		case used > 0:
			p.body.WriteString("  ")
			used += 2 + size
		default:
			used = size
		}
		p.body.WriteString(p.paint(c.tone, shown))
	}
	p.blank()
}

// paragraph wraps a text under a label of ours.
func (p *page) paragraph(label string, labelTone tone, body string) {
	words := strings.Split(text.Printable(body), " ")
	for i, word := range words {
		words[i] = p.cut(word, p.Width-text.Width(label))
	}
	wrapped := text.Hang(label, strings.Join(words, " "), p.Width)
	p.body.WriteString(p.paint(labelTone, label) + wrapped[len(label):])
}
