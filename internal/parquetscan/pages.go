package parquetscan

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
)

// The types of page.
const (
	dataPage       = 0
	dictionaryPage = 2
	dataPageV2     = 3
)

type pageHeader struct {
	kind, size, storedSize, values int
	encoding                       parquet.Encoding
	// In a second-version page, the levels come first and are not compressed.
	levelBytes   int
	uncompressed bool
}

func readPageHeader(c *cursor) (h pageHeader) {
	for id, kind := range c.fields() {
		switch id {
		case 1:
			h.kind = c.signed()
		case 2:
			h.size = c.signed()
		case 3:
			h.storedSize = c.signed()
		case 5, 7, 8:
			h.readDetail(c, id == 8)
		default:
			c.skip(kind)
		}
	}
	require(h.size >= 0 && h.size <= mostPageBytes && h.values >= 0 && h.values <= mostGroupRows, "a page is too large")
	return h
}

func (h *pageHeader) readDetail(c *cursor, v2 bool) {
	for id, kind := range c.fields() {
		switch {
		case id == 1:
			h.values = c.signed()
		case id == 2 && !v2, id == 4 && v2:
			h.encoding = parquet.Encoding(c.signed())
		case id == 5 && v2:
			h.levelBytes = c.signed()
		case id == 7 && v2:
			h.uncompressed = kind == kindFalse
		default:
			c.skip(kind)
		}
	}
}

func (g *Group) readPages(k *column) {
	g.stored, g.dictionary = g.file.read(g.stored, k.offset, k.length), g.dictionary[:0]
	c := &cursor{data: g.stored}
	for left := k.numbers[:g.Rows:g.Rows]; len(left) > 0; {
		h := readPageHeader(c)
		body := &cursor{data: c.take(h.storedSize)}
		levels := body.take(h.levelBytes)
		if !h.uncompressed {
			body = &cursor{data: g.decompress(k.codec, body.rest(), h.size-h.levelBytes)}
		}
		switch h.kind {
		case dictionaryPage:
			g.dictionary = resize(g.dictionary, h.values)
			g.readValues(g.dictionary, k, parquet.Encodings.Plain, body)
		case dataPage, dataPageV2:
			if h.kind == dataPage && k.optional {
				levels = body.take(int(binary.LittleEndian.Uint32(body.take(4))))
			}
			out, known := left[:h.values], h.values
			if k.optional {
				g.known, known = readLevels(g.known[:0], &cursor{data: levels}, len(out))
			}
			if known > 0 {
				g.readValues(out[len(out)-known:], k, h.encoding, body)
			}
			if known < len(out) {
				spaceOut(out, g.known, known)
			}
			left = left[len(out):]
		}
	}
}

func (g *Group) decompress(codec int, stored []byte, size int) []byte {
	var err error
	switch g.page = resize(g.page, size+zstdSlack); compress.Compression(codec) {
	case compress.Codecs.Uncompressed:
		return stored
	case compress.Codecs.Zstd: // Arrow's decoder is slower to borrow than a small page is to decode
		if g.zstd == nil {
			g.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(mostPageBytes))
		}
		if err == nil {
			g.page, err = g.zstd.DecodeAll(stored, g.page[:0])
		}
	default:
		var other compress.Codec
		if other, err = compress.GetCodec(compress.Compression(codec)); err == nil {
			g.page = other.Decode(g.page[:size], stored)
		}
	}
	if err != nil {
		panic(err)
	}
	require(len(g.page) == size, "a page has the wrong size")
	return g.page
}

// zstdSlack is room to overshoot, without which the decoder copies byte by byte.
const zstdSlack = 64

func (g *Group) readValues(out []float64, k *column, encoding parquet.Encoding, c *cursor) {
	switch text := k.physical == typeByteArray; {
	case encoding == parquet.Encodings.RLEDict || encoding == parquet.Encodings.PlainDict:
		readIndexes(out, c, g.dictionary)
	case encoding == parquet.Encodings.Plain && text:
		for i := range out {
			out[i] = k.code(c.take(int(binary.LittleEndian.Uint32(c.take(4)))))
		}
	case encoding == parquet.Encodings.DeltaLengthByteArray && text:
		readDeltas(out, c, typeInt32)
		for i, length := range out {
			out[i] = k.code(c.take(int(length)))
		}
	case encoding == parquet.Encodings.Plain:
		readPlain(out, c.rest(), k.physical)
	case encoding == parquet.Encodings.DeltaBinaryPacked && !text:
		readDeltas(out, c, k.physical)
	case encoding == parquet.Encodings.ByteStreamSplit && !text:
		readStreams(out, c.rest(), k.physical)
	default:
		panic(fmt.Sprintf("its encoding, %v, is not one that gpureport reads", encoding))
	}
}

// stretch is the rows from one up to another.
type stretch struct{ from, to int }

// readLevels finds the rows that are not NULL, and counts them.
func readLevels(known []stretch, c *cursor, rows int) (_ []stretch, count int) {
	add := func(from, to int) {
		if last := len(known) - 1; last >= 0 && known[last].to == from {
			known[last].to = to
		} else {
			known = append(known, stretch{from, to})
		}
		count += to - from
	}
	for row := 0; row < rows; {
		length, repeated, packed := nextRun(c, 1, rows-row)
		if packed == nil && repeated != 0 {
			add(row, row+length)
		}
		for i := 0; packed != nil && i < length; i++ {
			if packed[i/8]>>(i%8)&1 != 0 {
				add(row+i, row+i+1)
			}
		}
		row += length
	}
	return known, count
}

// spaceOut moves the values at the end of out to their rows, and makes the rest NaN.
func spaceOut(out []float64, known []stretch, count int) {
	values, row := out[len(out)-count:], 0
	for _, s := range known {
		fill(out[row:s.from], math.NaN())
		values, row = values[copy(out[s.from:s.to], values):], s.to
	}
	fill(out[row:], math.NaN())
}

func fill(out []float64, value float64) {
	if len(out) > 0 {
		out[0] = value
	}
	for done := 1; done < len(out); done *= 2 {
		copy(out[done:], out[:done])
	}
}
