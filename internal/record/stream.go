package record

import (
	"math"
	"slices"
	"strings"
	"time"
)

// Streams are what a recording holds besides its GPU rows. This table drives the journal, Parquet,
// the SQL views and docs/format.md. Files name their streams and columns, so the order is free to change.
var Streams = []*Stream{
	HostStream,
	StacksStream,
	KernelsStream,
}

// Stream describes one kind of row.
type Stream struct {
	// Name is also that of its SQL view.
	Name string
	// Columns follow those that every stream has: the time, its length, the tick and the recording's identity.
	Columns []StreamColumn
}

// Field is a position in a stream's Columns.
type Field int

// StreamColumn describes one column. Its type is Double, BigInt, Varchar or VarcharList.
type StreamColumn struct {
	Name     string
	Type     ColumnType
	Unit     string
	Decimals int // of a Double, the precision kept in storage
	Meaning  string
}

// VarcharList is a list of texts. Only streams have it.
const VarcharList ColumnType = "VARCHAR[]"

// IsText reports whether the column holds a text or a list of them.
func (c StreamColumn) IsText() bool { return c.Type == Varchar || c.Type == VarcharList }

// StreamNamed is nil for a stream that this release does not know.
func StreamNamed(name string) *Stream {
	at := slices.IndexFunc(Streams, func(s *Stream) bool { return s.Name == name })
	if at < 0 {
		return nil
	}
	return Streams[at]
}

// StreamKeys are the columns that are stored with every stream's own.
var StreamKeys = []StreamColumn{
	{Name: "collected_at", Type: Timestamp},
	{Name: "duration_s", Type: Double, Decimals: 6},
	{Name: "recording_id", Type: Varchar},
	{Name: "seq", Type: BigInt},
}

// StoredColumns are the keys, and then the stream's own columns.
func (s *Stream) StoredColumns() []StreamColumn { return slices.Concat(StreamKeys, s.Columns) }

// RecordingColumns are the columns of Columns that come from a recording's facts alone, apart from its id.
// A stream's view takes them from the footer.
func RecordingColumns() []Column {
	columns := identityColumns()
	position := func(name string) int {
		return slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
	}
	return columns[position("source"):position("index")]
}

// What is past these limits is cut off, so that a row always fits in a journal's frame.
const (
	MaxTextBytes = 4 << 10
	MaxListTexts = 512
)

// maxExact is the largest whole number that a float64 holds exactly.
const maxExact = 1 << 53

// StreamRow is a row of a stream. Make one with NewRow.
type StreamRow struct {
	Stream *Stream
	// The row stands for the Duration that ends At.
	At       Time
	Duration time.Duration

	numbers []float64  // NaN is NULL
	texts   [][]string // nil until one is set
}

// NewRow makes a row in which every column is NULL.
func (s *Stream) NewRow(at Time, duration time.Duration) StreamRow {
	numbers := slices.Repeat([]float64{math.NaN()}, len(s.Columns))
	return StreamRow{Stream: s, At: at, Duration: duration, numbers: numbers}
}

// Set stores a number. NaN, and a number too large to store exactly, are NULL.
func (r *StreamRow) Set(f Field, value float64) {
	if math.Abs(value)*math.Pow10(r.Stream.Columns[f].Decimals) >= maxExact {
		value = math.NaN()
	}
	r.numbers[f] = value
}

// Get returns a number and whether it is known.
func (r *StreamRow) Get(f Field) (float64, bool) { return r.numbers[f], !math.IsNaN(r.numbers[f]) }

// Scaled returns a number as it is stored: times 10^Decimals, and whole.
func (r *StreamRow) Scaled(f Field) (int64, bool) {
	value, known := r.Get(f)
	if !known {
		return 0, false
	}
	return int64(math.Round(value * math.Pow10(r.Stream.Columns[f].Decimals))), true
}

// SetText stores a text. An empty one is NULL.
func (r *StreamRow) SetText(f Field, text string) {
	if text == "" {
		r.SetList(f, nil)
	} else {
		r.SetList(f, []string{text})
	}
}

// Text returns a text, or "" for NULL.
func (r *StreamRow) Text(f Field) string {
	if list := r.List(f); len(list) > 0 {
		return list[0]
	}
	return ""
}

// SetList stores a copy of a list. An empty one is NULL.
func (r *StreamRow) SetList(f Field, list []string) {
	if r.texts == nil {
		r.texts = make([][]string, len(r.numbers))
	}
	r.texts[f] = nil
	for _, text := range list[:min(len(list), MaxListTexts)] {
		r.texts[f] = append(r.texts[f], storable(text))
	}
}

// List returns a list, or nil for NULL. The list of a Varchar column has its one text.
func (r *StreamRow) List(f Field) []string {
	if r.texts == nil {
		return nil
	}
	return r.texts[f]
}

// storable makes a text short, and valid UTF-8, without which DuckDB refuses the whole file.
func storable(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= MaxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:MaxTextBytes], "")
}
