package parquetscan

import (
	"bytes"
	"fmt"
	"math"

	"github.com/klauspost/compress/zstd"
)

// Numbers is a column of a row group, with NaN for NULL. One alone stands for every row.
type Numbers []float64

// At is a row's value.
func (n Numbers) At(row int) float64 { return n[min(row, len(n)-1)] }

// Group is one row group at a time. It decodes a column when first asked, and reuses its memory for the next group.
// A column that the file lacks is NULL, and so is one that is damaged or of another kind: check Err afterwards.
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
	want             Column
	present, decoded bool
	numbers          Numbers
	texts            []string
	codes            map[string]int
}

// NewGroup makes a reader of some columns, which are then known by their positions.
func NewGroup(columns []Column) *Group {
	g := &Group{names: map[string]int{}, columns: make([]column, len(columns))}
	for position, want := range columns {
		g.names[want.Name], g.columns[position].want = position, want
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
	for i := range g.columns {
		if k := &g.columns[i]; k.want.Required && place.rows > 0 && (!k.present || k.nulls > 0) {
			panic(fmt.Sprintf("column %s is missing, or has NULLs", k.want.Name))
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
				g.err = fmt.Errorf("column %s: %w", k.want.Name, err)
			}
		}
	}
	return k.numbers
}

// Texts reads a column of text, as its distinct values and each row's position among them.
func (g *Group) Texts(position int) (distinct []string, codes Numbers) {
	codes = g.Numbers(position)
	return g.columns[position].texts, codes
}

// Peak is a numeric column's highest value, if the footer has it.
func (g *Group) Peak(position int) (peak float64, stated bool) {
	k := &g.columns[position]
	if !k.present || k.kind != Number || k.want.Kind != Number {
		return 0, false
	}
	peak, stated = k.peak()
	return peak + 0, stated // writers may give -0 for 0
}

// largest is far above any reading or time, and far below where a sum of products would overflow.
const largest = 1e30

// peak is the footer's highest value of a column of numbers or times, if its bounds are credible.
func (k *chunk) peak() (most float64, stated bool) {
	if size := sizeOf(k.physical); size == 0 || len(k.least) != size || len(k.most) != size {
		return 0, false
	}
	var values [2]float64
	readPlain(values[:1], k.least, k.physical)
	readPlain(values[1:], k.most, k.physical)
	return values[1], -largest < values[0] && values[0] <= values[1] && values[1] < largest
}

func (g *Group) decode(k *column) (err error) {
	defer catch(&err)
	switch {
	case !k.present || g.Rows == 0 || k.nulls == g.Rows:
		k.numbers = append(k.numbers[:0], math.NaN())
		return nil
	case k.kind != k.want.Kind:
		return fmt.Errorf("it does not hold %v", k.want.Kind)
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
	if k.kind == Time && k.micros != 1 {
		for i, time := range k.numbers {
			k.numbers[i] = math.Round(time * k.micros)
		}
	}
	if _, bounded := k.peak(); !bounded && k.kind != Text || k.want.Required && k.nulls < 0 {
		for _, value := range k.numbers {
			require(!(math.Abs(value) >= largest), "it has an infinite or absurd value")
			require(!k.want.Required || !math.IsNaN(value), "it has NULLs")
		}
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
