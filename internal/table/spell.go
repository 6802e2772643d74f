package table

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// Speller writes structs as Of and WriteCSV do, or as encoding/json does in an indented array, but allocates nothing
// for the usual values. It is for listings of a hundred thousand rows.
type Speller[T any] struct {
	fields []reflect.StructField
	keys   []string
}

// NewSpeller takes the fields that Of does. They may be texts, numbers and times, pointers to those, and lists and maps of texts.
func NewSpeller[T any]() Speller[T] {
	fields, columns := fieldsOf[T]()
	s := Speller[T]{fields: fields}
	for _, column := range columns {
		s.keys = append(s.keys, "\n    "+jsonOf(column.Name)+": ")
	}
	return s
}

// AppendJSON adds an element of an array, with no comma.
func (s Speller[T]) AppendJSON(out []byte, item *T) []byte {
	value := reflect.ValueOf(item).Elem()
	out = append(out, "  {"...)
	for i := range s.fields {
		out = append(appendJSON(append(out, s.keys[i]...), reflect.Indirect(value.FieldByIndex(s.fields[i].Index))), ',')
	}
	return append(out[:len(out)-1], "\n  }"...)
}

// AppendCSV adds a line.
func (s Speller[T]) AppendCSV(out []byte, item *T, terminal bool) []byte {
	value := reflect.ValueOf(item).Elem()
	for i := range s.fields {
		out = append(appendCSV(out, reflect.Indirect(value.FieldByIndex(s.fields[i].Index)), terminal), ',')
	}
	return append(out[:len(out)-1], '\n')
}

// appendNumber is false for what JSON and CSV spell differently.
func appendNumber(out []byte, v reflect.Value) ([]byte, bool) {
	if v.CanInt() {
		return strconv.AppendInt(out, v.Int(), 10), true
	}
	if size := math.Abs(v.Float()); size == 0 || size >= 1e-6 && size < 1e21 {
		return strconv.AppendFloat(out, v.Float(), 'f', -1, 64), true
	}
	return out, false
}

// appendTime uses the one layout that package time has a quick way for.
func appendTime(out []byte, t record.Time) []byte {
	out = t.UTC().AppendFormat(out, time.RFC3339)
	point := len(out) - 1
	out = strconv.AppendInt(out[:point], int64(1e6+t.UTC().Nanosecond()/1e3), 10)
	out[point] = '.'
	return append(out, 'Z')
}

func appendJSON(out []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case kind == reflect.Invalid:
		return append(out, "null"...)
	case kind == reflect.String:
		return appendJSONText(out, v.String())
	case kind == reflect.Slice || kind == reflect.Map:
		return indented.append(out, v)
	case kind == reflect.Int64 && v.Type() == timeType:
		return append(appendTime(append(out, '"'), record.Time(v.Int())), '"')
	}
	if out, usual := appendNumber(out, v); usual {
		return out
	}
	encoded, err := json.Marshal(v.Float())
	if err != nil {
		return append(out, "null"...)
	}
	return append(out, encoded...)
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

func appendJSONText(out []byte, s string) []byte {
	if !isBare(s) {
		return append(out, jsonOf(s)...)
	}
	return append(append(append(out, '"'), s...), '"')
}

// nesting is a way to write a list or a map of texts.
type nesting struct {
	beforeEach, afterKey, afterAll string
	text                           func([]byte, string) []byte
}

var (
	indented = nesting{"\n      ", ": ", "\n    ", appendJSONText}
	inQuotes = nesting{"", ":", "", func(out []byte, s string) []byte { return append(append(append(out, `""`...), s...), `""`...) }}
)

func (n *nesting) append(out []byte, v reflect.Value) []byte {
	brackets := "[]"
	if v.Kind() == reflect.Map {
		brackets = "{}"
	}
	switch {
	case v.IsNil():
		return append(out, "null"...)
	case v.Len() == 0:
		return append(out, brackets...)
	}
	out = append(out, brackets[0])
	if pairs, isMap := reflect.TypeAssert[map[string]string](v); isMap {
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			out = append(n.text(append(n.text(append(out, n.beforeEach...), key), n.afterKey...), pairs[key]), ',')
		}
	} else {
		for i := range v.Len() {
			out = append(n.text(append(out, n.beforeEach...), v.Index(i).String()), ',')
		}
	}
	return append(append(out[:len(out)-1], n.afterAll...), brackets[1])
}

func allBare(v reflect.Value) bool {
	if pairs, isMap := reflect.TypeAssert[map[string]string](v); isMap {
		for key, value := range pairs {
			if !isBare(key) || !isBare(value) {
				return false
			}
		}
		return true
	}
	for i := range v.Len() {
		if !isBare(v.Index(i).String()) {
			return false
		}
	}
	return true
}

func appendCSV(out []byte, v reflect.Value, terminal bool) []byte {
	switch kind := v.Kind(); {
	case kind == reflect.Invalid:
		return out
	case kind == reflect.String:
		if s := v.String(); s == "" || isBare(s) && s[0] != ' ' && !startsFormula(s) {
			return append(out, s...)
		}
	case kind == reflect.Slice || kind == reflect.Map:
		if v.Len() == 0 {
			return inQuotes.append(out, v)
		} else if allBare(v) {
			return append(inQuotes.append(append(out, '"'), v), '"')
		}
	case kind == reflect.Int64 && v.Type() == timeType:
		return appendTime(out, record.Time(v.Int()))
	default:
		if out, usual := appendNumber(out, v); usual {
			return out
		}
	}
	var line bytes.Buffer
	_ = csv.NewWriter(&line).WriteAll([][]string{{csvField(cellOf(v), terminal)}})
	return append(out, line.Bytes()[:line.Len()-1]...)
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
