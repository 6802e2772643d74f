package table

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Format spells a cell in full. NULL is empty.
func Format(cell Cell) string {
	switch value := cell.(type) {
	case nil:
		return ""
	case string:
		return value
	case float64:
		if size := math.Abs(value); size != 0 && (size < 1e-7 || size >= 1e21) {
			return strconv.FormatFloat(value, 'g', -1, 64)
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	case json.RawMessage:
		return string(value)
	default:
		return fmt.Sprint(value)
	}
}

// WriteCSV keeps text from being a spreadsheet's formula and, on a terminal, from being an escape sequence.
func (t Table) WriteCSV(out io.Writer, terminal bool) error {
	writer, fields := csv.NewWriter(out), make([]string, len(t.Columns))
	write := func(cell func(i int) Cell) error {
		for i := range fields {
			fields[i] = csvField(cell(i), terminal)
		}
		return writer.Write(fields)
	}
	if err := write(func(i int) Cell { return t.Columns[i].Name }); err != nil {
		return err
	}
	for row, err := range t.Rows {
		if err == nil {
			err = write(func(i int) Cell { return row[i] })
		}
		if err != nil {
			return err
		}
	}
	writer.Flush()
	return writer.Error()
}

func startsFormula(s string) bool {
	trimmed := strings.TrimLeft(s, " \n")
	return trimmed != "" && strings.ContainsRune("=+-@\t\r", rune(trimmed[0]))
}

// WriteJSON writes an array of objects, one to a line.
func (t Table) WriteJSON(out io.Writer) error {
	return t.writeObjects(out, "[\n", ",\n", "\n]\n", "[]\n")
}

// WriteNDJSON writes one object a line.
func (t Table) WriteNDJSON(out io.Writer) error { return t.writeObjects(out, "", "\n", "\n", "") }

func (t Table) writeObjects(out io.Writer, opening, between, closing, ifEmpty string) error {
	writer, keys := bufio.NewWriter(out), make([]string, len(t.Columns))
	for i, column := range t.Columns {
		keys[i] = jsonOf(column.Name) + ":"
	}
	before, end := opening, ifEmpty
	for row, err := range t.Rows {
		if err != nil {
			return err
		}
		members := make([]string, len(row))
		for i, cell := range row {
			members[i] = keys[i] + jsonOf(cell)
		}
		if _, err := writer.WriteString(before + "{" + strings.Join(members, ",") + "}"); err != nil {
			return err
		}
		before, end = between, closing
	}
	_, _ = writer.WriteString(end) // Flush reports a failure
	return writer.Flush()
}

func jsonOf(cell Cell) string {
	switch value := cell.(type) {
	case nil:
		return "null"
	case float64:
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return "null"
		}
	case clock.Time:
		return `"` + value.String() + `"`
	case string:
		if isBare(value) {
			return `"` + value + `"`
		}
		return EscapeHazards(Format(Nested(value)))
	}
	return EscapeHazards(Format(cell))
}

// EscapeHazards escapes, in encoded JSON, the characters that the encoder leaves but a terminal would act on.
func EscapeHazards(encoded string) string {
	hazard := func(r rune) bool { return r >= utf8.RuneSelf-1 && text.Hazardous(r) }
	if !strings.ContainsFunc(encoded, hazard) {
		return encoded
	}
	var out strings.Builder
	for _, r := range encoded {
		if hazard(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// isBare reports whether a text is printable ASCII with no quote, backslash or comma.
func isBare(s string) bool {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == ',' {
			return false
		}
	}
	return true
}

// csvField keeps text from being a spreadsheet's formula and, on a terminal, from being an escape sequence.
func csvField(cell Cell, terminal bool) string {
	field := Format(cell)
	if _, isText := cell.(string); isText && startsFormula(field) {
		field = "'" + field
	}
	if terminal {
		return text.Printable(field)
	}
	return field
}
