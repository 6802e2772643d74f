// Package wire spells values as bytes, for the index of compacted runs. Reading allocates nothing,
// since a listing reads a few million values.
package wire

import (
	"encoding/binary"
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Writer appends values.
type Writer []byte

// Int is a zigzag varint.
func (w *Writer) Int(value int64) { *w = binary.AppendVarint(*w, value) }

// Count is the length of a list, each of whose elements takes at least a byte.
func (w *Writer) Count(count int) { w.Int(int64(count)) }

// Bool takes a byte, and returns its value.
func (w *Writer) Bool(value bool) bool {
	if *w = append(*w, 0); value {
		(*w)[len(*w)-1] = 1
	}
	return value
}

// Float is exact.
func (w *Writer) Float(value float64) {
	*w = binary.LittleEndian.AppendUint64(*w, math.Float64bits(value))
}

// Text may be any bytes.
func (w *Writer) Text(text string) {
	w.Count(len(text))
	*w = append(*w, text...)
}

// Texts is a list.
func (w *Writer) Texts(texts []string) {
	w.Count(len(texts))
	for _, text := range texts {
		w.Text(text)
	}
}

// Span is its start and its length.
func (w *Writer) Span(span record.Span) {
	*w = binary.LittleEndian.AppendUint64(*w, uint64(span.From))
	w.Int(int64(span.To - span.From))
}

// Reader takes values in the order that they were written. Past the end, or after nonsense, it gives zeros.
type Reader struct {
	data   string
	at     int
	failed bool
}

// NewReader gives texts that are parts of data.
func NewReader(data string) Reader { return Reader{data: data} }

// Failed reports whether the data ran out.
func (r *Reader) Failed() bool { return r.failed }

// More reports whether anything is left.
func (r *Reader) More() bool { return r.at < len(r.data) }

func (r *Reader) fail() { r.at, r.failed = len(r.data), true }

// Int reads what Writer.Int wrote, and so on.
func (r *Reader) Int() int64 {
	var value uint64
	for at, shift := r.at, 0; at < len(r.data); at, shift = at+1, shift+7 {
		next := r.data[at]
		if value |= uint64(next&0x7f) << (shift & 63); next < 0x80 {
			r.at = at + 1
			return int64(value>>1) ^ -int64(value&1)
		}
	}
	r.fail()
	return 0
}

// Count is never more than the bytes that are left.
func (r *Reader) Count() int {
	count := r.Int()
	if count < 0 || count > int64(len(r.data)-r.at) {
		r.fail()
		return 0
	}
	return int(count)
}

// Bool reads a byte.
func (r *Reader) Bool() bool {
	if r.at >= len(r.data) {
		r.fail()
		return false
	}
	r.at++
	return r.data[r.at-1] != 0
}

func (r *Reader) fixed() uint64 {
	s := r.data[r.at:]
	if len(s) < 8 {
		r.fail()
		return 0
	}
	r.at += 8
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 | uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// Float reads eight bytes.
func (r *Reader) Float() float64 { return math.Float64frombits(r.fixed()) }

// Text does not copy.
func (r *Reader) Text() string {
	size := r.Count()
	r.at += size
	return r.data[r.at-size : r.at]
}

// AppendTexts reads a list.
func (r *Reader) AppendTexts(texts []string) []string {
	for range r.Count() {
		texts = append(texts, r.Text())
	}
	return texts
}

// Span reads a start and a length.
func (r *Reader) Span() record.Span {
	from := record.Time(r.fixed())
	return record.Span{From: from, To: from + record.Time(r.Int())}
}
