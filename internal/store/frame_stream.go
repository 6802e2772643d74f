package store

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// storedStream is a stream as a journal's header names it.
type storedStream struct {
	Name    string         `json:"name"`
	Columns []storedColumn `json:"columns"`
}

type storedColumn struct {
	Name     string            `json:"name"`
	Type     record.ColumnType `json:"type"`
	Decimals int               `json:"decimals"`
}

func currentStreams() []storedStream {
	streams := make([]storedStream, len(record.Streams))
	for i, stream := range record.Streams {
		streams[i].Name = stream.Name
		for _, column := range stream.Columns {
			streams[i].Columns = append(streams[i].Columns, storedColumn{column.Name, column.Type, column.Decimals})
		}
	}
	return streams
}

// appendStreamFrame appends one row of a stream, as a whole frame.
func appendStreamFrame(out []byte, row *record.StreamRow) []byte {
	start := len(out)
	out = beginFrame(out, frameStream)
	out = binary.AppendVarint(out, int64(slices.Index(record.Streams, row.Stream)))
	out = binary.AppendVarint(out, int64(row.At))
	out = binary.AppendVarint(out, row.Duration.Microseconds())
	bitmap := len(out)
	out = append(out, make([]byte, (len(row.Stream.Columns)+7)/8)...)
	for i, column := range row.Stream.Columns {
		before := len(out)
		out = appendCell(out, row, record.Field(i), column)
		if len(out) > before {
			out[bitmap+i/8] |= 1 << (i % 8)
		}
	}
	endFrame(out[start:])
	return out
}

// appendCell appends nothing for NULL.
func appendCell(out []byte, row *record.StreamRow, field record.Field, column record.StreamColumn) []byte {
	if !column.IsText() {
		if value, known := row.Scaled(field); known {
			out = binary.AppendVarint(out, value)
		}
		return out
	}
	texts := row.List(field)
	if len(texts) > 0 {
		out = binary.AppendVarint(out, int64(len(texts)))
	}
	for _, text := range texts {
		out = append(binary.AppendVarint(out, int64(len(text))), text...)
	}
	return out
}

// decodedStream maps a journal's stream onto this release's.
type decodedStream struct {
	stream  *record.Stream // nil for one that a later release added
	columns []decodedColumn
}

type decodedColumn struct {
	field  record.Field // -1 for one that a later release added
	isText bool
	scale  float64
}

func decodeStreams(stored []storedStream) []decodedStream {
	streams := make([]decodedStream, len(stored))
	for i, s := range stored {
		stream := record.StreamNamed(s.Name)
		if stream == nil {
			continue
		}
		streams[i].stream = stream
		for _, column := range s.Columns {
			same := func(c record.StreamColumn) bool { return c.Name == column.Name && c.Type == column.Type }
			streams[i].columns = append(streams[i].columns, decodedColumn{
				field:  record.Field(slices.IndexFunc(stream.Columns, same)),
				isText: record.StreamColumn{Type: column.Type}.IsText(),
				scale:  math.Pow10(column.Decimals),
			})
		}
	}
	return streams
}

// takeStreamRow keeps a row for the tick that follows it.
func (d *tickDecoder) takeStreamRow(payload []byte) error {
	d.rest, d.failed = payload, false
	number, at, micros := d.varint(), d.varint(), d.varint()
	if d.failed || number < 0 || number >= int64(len(d.streams)) || micros < 0 {
		return errBadTick
	}
	stored := d.streams[number]
	if stored.stream == nil {
		return nil
	}
	row := stored.stream.NewRow(record.Time(at), time.Duration(micros)*time.Microsecond)
	known := d.bytes(int64(len(stored.columns)+7) / 8)
	for i, column := range stored.columns {
		if !d.failed && known[i/8]&(1<<(i%8)) != 0 {
			d.cell(&row, column)
		}
	}
	if d.failed {
		return errBadTick
	}
	d.pending = append(d.pending, row)
	return nil
}

func (d *tickDecoder) cell(row *record.StreamRow, column decodedColumn) {
	number := d.varint()
	if !column.isText {
		if column.field >= 0 {
			row.Set(column.field, float64(number)/column.scale)
		}
		return
	}
	var texts []string
	for ; number > 0 && !d.failed; number-- {
		texts = append(texts, string(d.bytes(d.varint())))
	}
	if column.field >= 0 {
		row.SetList(column.field, texts)
	}
}

// dropStreamRows forgets rows whose tick was never written. A restarted recorder begins with its facts.
func (d *tickDecoder) dropStreamRows() { d.pending = nil }

func (d *tickDecoder) bytes(count int64) []byte {
	if count < 0 || count > int64(len(d.rest)) {
		d.failed = true
		return nil
	}
	taken := d.rest[:count]
	d.rest = d.rest[count:]
	return taken
}
