// Package parquetscan reads flat Parquet columns as float64s, for reports on tens of millions of rows.
// General readers spend time on every cell. Most of ours are NULL or never change, and this reads none of those.
package parquetscan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
)

const (
	magic = "PAR1"
	// tailBytes holds most footers, so that one read is enough.
	tailBytes = 16 << 10
	// These keep a damaged length from taking all memory. Writers stay far below them.
	mostGroupRows = 1 << 24
	mostPageBytes = 1 << 28
)

// File is a Parquet file whose footer has been read.
type File struct {
	in     io.ReaderAt
	size   int64
	footer []byte
	leaves []leaf
	groups []groupPlace
	keys   map[string][]byte
}

type groupPlace struct{ rows, chunksAt int }

// Open reads the footer.
func Open(in io.ReaderAt, size int64) (_ *File, err error) {
	defer catch(&err)
	f := &File{in: in, size: size, keys: map[string][]byte{}}
	tail := f.read(nil, max(0, size-tailBytes), min(size, tailBytes))
	end := len(tail) - 4 - len(magic)
	require(end >= 0 && string(tail[end+4:]) == magic, "it does not end as Parquet does")
	if length := int64(binary.LittleEndian.Uint32(tail[end:])); length <= int64(end) {
		f.footer = tail[int64(end)-length : end]
	} else {
		f.footer = f.read(nil, size-length-4-int64(len(magic)), length)
	}
	c := &cursor{data: f.footer}
	for id, kind := range c.fields() {
		switch id {
		case 2:
			f.readSchema(c)
		case 4:
			for range c.length() {
				f.groups = append(f.groups, placeGroup(c))
			}
		case 5:
			for range c.length() {
				f.readKey(c)
			}
		default:
			c.skip(kind)
		}
	}
	return f, nil
}

// KeyValue is a value in the footer, or nil.
func (f *File) KeyValue(key string) []byte { return f.keys[key] }

// Groups is the number of row groups.
func (f *File) Groups() int { return len(f.groups) }

// Rows is the number in all row groups.
func (f *File) Rows() (rows int64) {
	for _, group := range f.groups {
		rows += int64(group.rows)
	}
	return rows
}

func (f *File) read(buffer []byte, offset, length int64) []byte {
	require(offset >= 0 && length >= 0 && length <= f.size-offset, "a part lies outside it")
	buffer = resize(buffer, int(length))
	if count, err := f.in.ReadAt(buffer, offset); count < len(buffer) {
		panic(err)
	}
	return buffer
}

func placeGroup(c *cursor) (place groupPlace) {
	for id, kind := range c.fields() {
		switch id {
		case 1:
			place.chunksAt = c.at
			c.skip(kind)
		case 3:
			place.rows = c.signed()
		default:
			c.skip(kind)
		}
	}
	return place
}

func (f *File) readKey(c *cursor) {
	var key, value []byte
	for id, kind := range c.fields() {
		switch id {
		case 1:
			key = c.binary()
		case 2:
			value = c.binary()
		default:
			c.skip(kind)
		}
	}
	f.keys[string(key)] = value
}

// chunk is one column of a row group.
type chunk struct {
	leaf
	codec          int
	offset, length int64
	nulls          int    // negative if unknown
	least, most    []byte // nil if unknown
}

func (k *chunk) describe(c *cursor) {
	for id, kind := range c.fields() {
		switch id {
		case 4:
			k.codec = c.signed()
		case 7:
			k.length = int64(c.signed())
		case 9, 11: // of the first data page, and of the dictionary
			if offset := int64(c.signed()); offset > 0 && (k.offset == 0 || offset < k.offset) {
				k.offset = offset
			}
		case 12:
			k.readStatistics(c)
		default:
			c.skip(kind)
		}
	}
}

func (k *chunk) readStatistics(c *cursor) {
	for id, kind := range c.fields() {
		switch id {
		case 3:
			k.nulls = c.signed()
		case 5:
			k.most = c.binary()
		case 6:
			k.least = c.binary()
		default:
			c.skip(kind)
		}
	}
}

// resize keeps a buffer's memory where it can, but not its contents.
func resize[T any](buffer []T, length int) []T {
	if length > cap(buffer) {
		return make([]T, length, max(length, 2*cap(buffer)))
	}
	return buffer[:length]
}

func require(holds bool, otherwise string) {
	if !holds {
		panic(otherwise)
	}
}

// catch lets the decoders lean on Go's bounds checks, and not repeat them in their inner loops.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		*err = errors.New("a length or an index in it is out of range")
	case error:
		*err = cause
	default:
		*err = fmt.Errorf("%v", cause)
	}
}
