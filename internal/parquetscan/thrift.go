package parquetscan

import (
	"encoding/binary"
	"iter"
)

// The types of Thrift's compact protocol, in which Parquet describes itself.
const (
	kindTrue = iota + 1
	kindFalse
	kindByte
	kindInt16
	kindInt32
	kindInt64
	kindDouble
	kindBinary
	kindList
	kindSet
	kindMap
	kindStruct
)

const deepestNesting = 32

// cursor reads from the front of some bytes. It panics past their end, which the exported functions report as damage.
type cursor struct {
	data []byte
	at   int
}

func (c *cursor) byte() byte {
	c.at++
	return c.data[c.at-1]
}

func (c *cursor) take(count int) []byte {
	taken := c.rest()[:count]
	c.at += count
	return taken
}

func (c *cursor) rest() []byte { return c.data[c.at:len(c.data):len(c.data)] }

func (c *cursor) unsigned() int {
	value, size := binary.Uvarint(c.data[c.at:])
	require(size > 0, "a number is cut short")
	c.at += size
	return int(value)
}

func (c *cursor) signed() int {
	value := uint64(c.unsigned())
	return int(value>>1) ^ -int(value&1)
}

func (c *cursor) binary() []byte { return c.take(c.unsigned()) }

// fields yields the id and type of each field of a struct. The caller reads its value, or skips it.
func (c *cursor) fields() iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		for id, head := 0, c.byte(); head != 0; head = c.byte() {
			if id += int(head >> 4); head>>4 == 0 {
				id = c.signed()
			}
			if !yield(id, head&0xf) {
				return
			}
		}
	}
}

func (c *cursor) list() (length int, kind byte) {
	head := c.byte()
	if length = int(head >> 4); length == 0xf {
		length = c.unsigned()
	}
	return length, head & 0xf
}

func (c *cursor) length() int {
	length, _ := c.list()
	return length
}

func (c *cursor) skip(kind byte) { c.skipNested(kind, 0) }

func (c *cursor) skipNested(kind byte, depth int) {
	switch kind {
	case kindTrue, kindFalse:
	case kindByte:
		c.byte()
	case kindInt16, kindInt32, kindInt64:
		for c.byte() >= 0x80 {
		}
	case kindDouble:
		c.take(8)
	case kindBinary:
		c.binary()
	case kindList, kindSet:
		require(depth < deepestNesting, "its metadata nests too deeply")
		length, element := c.list()
		for range length {
			c.skipNested(max(element, kindByte), depth+1) // in a list, a boolean takes a byte
		}
	case kindStruct:
		require(depth < deepestNesting, "its metadata nests too deeply")
		for _, field := range c.fields() {
			c.skipNested(field, depth+1)
		}
	default: // Parquet has no maps
		panic("its metadata is malformed")
	}
}
