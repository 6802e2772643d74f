package store

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// cell is a text, a number or NULL.
type cell struct {
	text     string
	number   float64
	isNumber bool
}

func cellOf(column record.Column, sample *record.Sample) (c cell) {
	if column.Text != nil {
		c.text = column.Text(sample)
	} else {
		c.number, c.isNumber = column.Number(sample)
	}
	return c
}

// columnBuffer is one column of a row group. It holds only the cells that are not NULL.
type columnBuffer struct {
	record.Column
	ofGPU bool // the same in all of a GPU's rows

	numbers []float64 // one alone may stand for all
	texts   []string  // the dictionary
	indexes []uint16  // into it; not needed if it has one entry
	known   int

	levels       []byte // which rows have a value, as Parquet's runs
	runFrom, end int    // the rows of the run of values that levels does not have yet
}

func (c *columnBuffer) reset() {
	c.numbers = c.numbers[:0]
	c.texts = c.texts[:0]
	c.indexes = c.indexes[:0]
	c.levels = c.levels[:0]
	c.known = 0
	c.runFrom = 0
	c.end = 0
}

func appendRun(runs []byte, length int, value byte) []byte {
	if length == 0 {
		return runs
	}
	return append(binary.AppendUvarint(runs, uint64(length)<<1), value)
}

// nullsUntil ends the run of values.
func (c *columnBuffer) nullsUntil(row int) {
	c.levels, c.runFrom = appendRun(appendRun(c.levels, c.end-c.runFrom, 1), row-c.end, 0), row
}

func (c *columnBuffer) mark(row int) {
	if row != c.end {
		c.nullsUntil(row)
	}
	c.end, c.known = row+1, c.known+1
}

func (c *columnBuffer) addNumber(row int, number float64) {
	c.mark(row)
	c.numbers = append(c.numbers, number)
}

// addReading keeps one number for as long as the readings are all the same. It returns how many more are kept.
func (c *columnBuffer) addReading(row int, number float64) int {
	before := len(c.numbers)
	if before == 1 && c.numbers[0] == number {
		c.mark(row)
		return 0
	}
	for len(c.numbers) < c.known {
		c.numbers = append(c.numbers, c.numbers[0])
	}
	c.addNumber(row, number)
	return len(c.numbers) - before
}

func (c *columnBuffer) addIndex(row int, index uint16) {
	c.mark(row)
	c.indexes = append(c.indexes, index)
}

func (c *columnBuffer) add(row int, value cell) {
	if value.isNumber {
		c.addNumber(row, value.number)
	} else if value.text != "" {
		at := slices.Index(c.texts, value.text)
		if at < 0 {
			at, c.texts = len(c.texts), append(c.texts, value.text)
		}
		c.addIndex(row, uint16(at))
	}
}

// fill gives every row the same value.
func (c *columnBuffer) fill(rows int, value cell) {
	c.add(0, value)
	if c.known > 0 {
		c.known, c.end = rows, rows
	}
}

// appendPlain spells numbers as Parquet's PLAIN encoding does. Of booleans it suits only one.
func (c *columnBuffer) appendPlain(out []byte, numbers ...float64) []byte {
	physical, _ := parquetType(c.Type)
	for _, number := range numbers {
		switch physical {
		case parquet.Types.Double:
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(number))
		case parquet.Types.Int64:
			out = binary.LittleEndian.AppendUint64(out, uint64(int64(number)))
		case parquet.Types.Int32:
			out = binary.LittleEndian.AppendUint32(out, uint32(int32(number)))
		default:
			out = append(out, byte(number))
		}
	}
	return out
}

func (c *columnBuffer) statistics(rows int) metadata.EncodedStatistics {
	statistics := metadata.EncodedStatistics{Signed: c.Type != record.Varchar}
	statistics.SetNullCount(int64(rows - c.known))
	if len(c.texts) > 0 {
		statistics.SetMin([]byte(slices.Min(c.texts))).SetMax([]byte(slices.Max(c.texts)))
	} else if len(c.numbers) > 0 {
		least, most := c.numbers[0], c.numbers[0]
		for _, number := range c.numbers {
			if number < least {
				least = number
			} else if number > most {
				most = number
			}
		}
		statistics.SetMin(c.appendPlain(nil, least)).SetMax(c.appendPlain(nil, most))
	}
	return statistics
}

type countingWriter struct {
	*bufio.Writer
	written  int64
	checksum uint32 // of all that was written
}

func (w *countingWriter) Tell() int64 { return w.written }

func (w *countingWriter) Write(p []byte) (int, error) {
	w.written += int64(len(p))
	w.checksum = crc32.Update(w.checksum, crc32.IEEETable, p)
	return w.Writer.Write(p)
}

// pageWriter writes a column of a row group as one data page, after a dictionary page where that is smaller.
type pageWriter struct {
	out        *countingWriter
	properties *parquet.WriterProperties

	// Reused from column to column.
	page, dictionary []byte
	compressed       bytes.Buffer
	distinct         []float64
	indexes          []uint16
	slots            [1 << slotBits]uint16
}

const (
	slotBits = 14
	// maxDistinct is where a dictionary of numbers stops paying.
	maxDistinct = 1 << (slotBits - 1)
)

func (w *pageWriter) writeChunk(chunk *metadata.ColumnChunkMetaDataBuilder, c *columnBuffer, rows int) error {
	pager, err := file.NewPageWriter(w.out, compress.Codecs.Zstd, 1, chunk, -1, -1,
		memory.DefaultAllocator, false, nil, nil)
	if err != nil {
		return err
	}
	c.nullsUntil(rows)
	w.page = append(binary.LittleEndian.AppendUint32(w.page[:0], uint32(len(c.levels))), c.levels...)
	encoding, entries := w.encode(c)
	if entries > 0 {
		if _, err := pager.WriteDictionaryPage(file.NewDictionaryPage(memory.NewBufferBytes(w.dictionary),
			int32(entries), parquet.Encodings.Plain)); err != nil {
			return err
		}
	}
	data := memory.NewBufferBytes(pager.Compress(&w.compressed, w.page))
	if _, err := pager.WriteDataPage(file.NewDataPageV1(data, int32(rows), encoding, parquet.Encodings.RLE,
		parquet.Encodings.RLE, int32(len(w.page)))); err != nil {
		return err
	}
	chunk.SetStats(c.statistics(rows))
	return pager.Close(entries > 0, false)
}

// encode appends a column's values to the page, and fills the dictionary if they need one.
func (w *pageWriter) encode(c *columnBuffer) (_ parquet.Encoding, entries int) {
	w.dictionary = w.dictionary[:0]
	switch {
	case c.known == 0:
	case c.Type == record.Varchar:
		for _, text := range c.texts {
			w.dictionary = append(binary.LittleEndian.AppendUint32(w.dictionary, uint32(len(text))), text...)
		}
		w.page = appendIndexes(w.page, c.indexes, len(c.texts), c.known)
		return parquet.Encodings.RLEDict, len(c.texts)
	case c.Type == record.Boolean:
		packer := bitPacker{out: w.page}
		for i := range c.known {
			packer.put(uint64(c.numbers[min(i, len(c.numbers)-1)]), 1)
		}
		w.page = packer.finish()
	case !c.ofGPU && (c.Name == "collected_at" || c.Name == "seq"):
		w.page = appendDeltas(w.page, c.numbers)
		return parquet.Encodings.DeltaBinaryPacked, 0
	case w.index(c.numbers):
		w.dictionary = c.appendPlain(w.dictionary, w.distinct...)
		w.page = appendIndexes(w.page, w.indexes, len(w.distinct), c.known)
		return parquet.Encodings.RLEDict, len(w.distinct)
	default:
		w.page = c.appendPlain(w.page, c.numbers...)
	}
	return parquet.Encodings.Plain, 0
}

// index finds the distinct numbers, unless there are too many. A map would take most of the time of sealing.
func (w *pageWriter) index(numbers []float64) bool {
	w.distinct, w.indexes = w.distinct[:0], w.indexes[:0]
	clear(w.slots[:])
	for _, number := range numbers {
		key := math.Float64bits(number)
		slot := (key ^ key>>32) * 0x9e3779b97f4a7c15 >> (64 - slotBits)
		for w.slots[slot] != 0 && math.Float64bits(w.distinct[w.slots[slot]-1]) != key {
			slot = (slot + 1) % uint64(len(w.slots))
		}
		if w.slots[slot] == 0 {
			w.distinct = append(w.distinct, number)
			if len(w.distinct) > maxDistinct {
				return false
			}
			w.slots[slot] = uint16(len(w.distinct))
		}
		w.indexes = append(w.indexes, w.slots[slot]-1)
	}
	return true
}

// appendIndexes uses whole bytes, which compress better than the fewest bits.
func appendIndexes(out []byte, indexes []uint16, entries, count int) []byte {
	if entries == 1 {
		return appendRun(append(out, 8), count, 0)
	}
	size, groups := 1+min(1, (entries-1)>>8), (count+7)/8
	out = binary.AppendUvarint(append(out, byte(8*size)), uint64(groups)<<1|1)
	for _, index := range indexes {
		out = append(out, byte(index))
		if size == 2 {
			out = append(out, byte(index>>8))
		}
	}
	return append(out, make([]byte, (groups*8-count)*size)...)
}

// appendDeltas is DELTA_BINARY_PACKED.
func appendDeltas(out []byte, numbers []float64) []byte {
	const block, parts = 128, 4
	out = binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(out, block), parts), uint64(len(numbers)))
	out = binary.AppendVarint(out, int64(numbers[0]))
	for ; len(numbers) > 1; numbers = numbers[min(block, len(numbers)-1):] {
		var deltas [block]int64
		used := deltas[:min(block, len(numbers)-1)]
		for i := range used {
			used[i] = int64(numbers[i+1]) - int64(numbers[i])
		}
		least := slices.Min(used)
		width := bits.Len64(uint64(slices.Max(used) - least))
		packer := bitPacker{out: append(binary.AppendVarint(out, least), bytes.Repeat([]byte{byte(width)}, parts)...)}
		for _, delta := range used {
			packer.put(uint64(delta-least), width)
		}
		for i := len(used); i%(block/parts) != 0; i++ {
			packer.put(0, width)
		}
		out = packer.finish()
	}
	return out
}

// bitPacker appends numbers of any width, lowest bit first.
type bitPacker struct {
	out     []byte
	pending uint64
	count   int
}

func (p *bitPacker) put(value uint64, width int) {
	p.pending |= value << p.count
	p.count += width
	if p.count >= 64 {
		p.count -= 64
		p.out, p.pending = binary.LittleEndian.AppendUint64(p.out, p.pending), value>>(width-p.count)
	}
}

func (p *bitPacker) finish() []byte {
	return binary.LittleEndian.AppendUint64(p.out, p.pending)[:len(p.out)+(p.count+7)/8]
}
