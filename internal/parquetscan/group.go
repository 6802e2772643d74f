package parquetscan

import (
	"bytes"
	"math"

	"github.com/klauspost/compress/zstd"
)

// Numbers is a column of a row group, with NaN for NULL. One alone stands for every row.
type Numbers []float64

// At is a row's value.
func (n Numbers) At(row int) float64 { return n[min(row, len(n)-1)] }

// Group is one row group at a time. It decodes a column when first asked, and reuses its memory for the next group.
// A column that the file lacks is NULL, and so is a damaged one: check Err afterwards.
type Group struct {
	Rows int

	names   map[string]int
	file    *File
	wanted  []int // for each of the file's leaves, its place in columns, or -1
	columns []column
	err     error

	zstd         *zstd.Decoder
	stored, page []byte
	dictionary   []float64
	known        []stretch
}

type column struct {
	chunk
	present, decoded bool
	numbers          Numbers
	texts            []string
	codes            map[string]int
}

// NewGroup makes a reader of some columns, which are then known by their positions in names.
func NewGroup(names []string) *Group {
	g := &Group{names: map[string]int{}, columns: make([]column, len(names))}
	for position, name := range names {
		g.names[name] = position
	}
	return g
}

// Err is the first failure since Load.
func (g *Group) Err() error { return g.err }

// Load turns to one of a file's row groups. What was read of the last is no longer valid.
func (g *Group) Load(f *File, number int) {
	g.Rows, g.err = 0, nil
	defer catch(&g.err)
	if f != g.file {
		g.file, g.wanted = f, g.wanted[:0]
		for _, l := range f.leaves {
			position, wanted := g.names[string(l.name)]
			if !wanted {
				position = -1
			}
			g.wanted = append(g.wanted, position)
		}
	}
	for i := range g.columns {
		g.columns[i].present, g.columns[i].decoded = false, false
	}
	place := f.groups[number]
	c := &cursor{data: f.footer, at: place.chunksAt}
	require(c.length() == len(f.leaves) && place.rows >= 0 && place.rows <= mostGroupRows, "a row group is malformed")
	for i, position := range g.wanted {
		for id, kind := range c.fields() {
			if id != 3 || position < 0 {
				c.skip(kind)
				continue
			}
			k := &g.columns[position]
			k.chunk, k.present = chunk{leaf: f.leaves[i], nulls: -1}, true
			k.describe(c)
		}
	}
	g.Rows = place.rows
}

// Numbers reads a numeric column. Integers are exact up to 2^53.
func (g *Group) Numbers(position int) Numbers {
	k := &g.columns[position]
	if !k.decoded {
		k.decoded, k.texts = true, k.texts[:0]
		clear(k.codes)
		if err := g.decode(k); err != nil {
			k.numbers = append(k.numbers[:0], math.NaN())
			if g.err == nil {
				g.err = err
			}
		}
	}
	return k.numbers
}

// Texts reads a column of text, as its distinct values and each row's position among them.
func (g *Group) Texts(position int) (distinct []string, codes Numbers) {
	codes = g.Numbers(position)
	k := &g.columns[position]
	if k.physical != typeByteArray {
		return nil, Numbers{math.NaN()}
	}
	return k.texts, codes
}

// Peak is a numeric column's highest value, if the footer has it.
func (g *Group) Peak(position int) (peak float64, stated bool) {
	k := &g.columns[position]
	if size := sizeOf(k.physical); !k.present || size == 0 || len(k.most) != size {
		return 0, false
	}
	var values [1]float64
	readPlain(values[:], k.most, k.physical)
	return values[0] + 0, true // writers may give -0 for 0
}

func (g *Group) decode(k *column) (err error) {
	defer catch(&err)
	switch {
	case !k.present || g.Rows == 0 || k.nulls == g.Rows:
		k.numbers = append(k.numbers[:0], math.NaN())
	case k.nulls == 0 && k.least != nil && bytes.Equal(k.least, k.most):
		k.numbers = resize(k.numbers, 1)
		if k.physical == typeByteArray {
			k.numbers[0] = k.code(k.least)
		} else {
			readPlain(k.numbers, k.least, k.physical)
		}
	default:
		k.numbers = resize(k.numbers, g.Rows)
		g.readPages(k)
	}
	return nil
}

func (k *column) code(text []byte) float64 {
	code, seen := k.codes[string(text)]
	if !seen {
		if k.codes == nil {
			k.codes = map[string]int{}
		}
		code, k.texts = len(k.texts), append(k.texts, string(text))
		k.codes[k.texts[code]] = code
	}
	return float64(code)
}
