package parquetscan

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

var columns = []Column{{Name: "double"}, {Name: "int64"}, {Name: "int32"}, {Name: "text", Kind: Text}, {Name: "absent"}}

const textColumn = 3

// shapes give a row's value, or NaN.
var shapes = map[string]func(row int, random *rand.Rand) float64{
	"null":     func(int, *rand.Rand) float64 { return math.NaN() },
	"constant": func(int, *rand.Rand) float64 { return 7 },
	"noisy":    func(_ int, random *rand.Rand) float64 { return float64(random.Int32()) - 1<<30 },
	"extreme":  func(row int, _ *rand.Rand) float64 { return float64(row%2*math.MaxUint32 + math.MinInt32) },
	"holes": func(row int, random *rand.Rand) float64 {
		if row < 40 || row < 300 && random.IntN(3) == 0 || row > 900 {
			return math.NaN()
		}
		return float64(row / 50)
	},
}

// write has Arrow store the same values in each column, in two row groups.
func write(t testing.TB, values []float64, options ...parquet.WriterProperty) []byte {
	optional := parquet.Repetitions.Optional
	root := schema.MustGroup(schema.NewGroupNode("schema", parquet.Repetitions.Required, schema.FieldList{schema.NewFloat64Node("double", optional, -1),
		schema.NewInt64Node("int64", optional, -1), schema.NewInt32Node("int32", optional, -1), schema.NewByteArrayNode("text", optional, -1)}, -1))
	var out bytes.Buffer
	writer := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(append(options, parquet.WithDataPageSize(500), parquet.WithBatchSize(150))...)))
	levels := make([]int16, len(values))
	var doubles []float64
	var longs []int64
	var ints []int32
	var texts []parquet.ByteArray
	for row, value := range values {
		if !math.IsNaN(value) {
			levels[row], doubles, longs, ints, texts = 1, append(doubles, value), append(longs, int64(value)<<31), append(ints, int32(value)), append(texts, fmt.Append(nil, value))
		}
	}
	must := func(_ int64, err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		group, err := writer.AppendRowGroupChecked()
		must(0, err)
		for range root.NumFields() {
			column, err := group.NextColumn()
			switch must(0, err); column := column.(type) {
			case *file.Float64ColumnChunkWriter:
				must(column.WriteBatch(doubles, levels, nil))
			case *file.Int64ColumnChunkWriter:
				must(column.WriteBatch(longs, levels, nil))
			case *file.Int32ColumnChunkWriter:
				must(column.WriteBatch(ints, levels, nil))
			case *file.ByteArrayColumnChunkWriter:
				must(column.WriteBatch(texts, levels, nil))
			}
		}
		must(0, group.Close())
	}
	must(0, writer.AppendKeyValueMetadata("key", string(bytes.Repeat([]byte("v"), tailBytes*(len(options)%2)+1))))
	must(0, writer.Close())
	return out.Bytes()
}

func valuesOf(shape string, rows int) []float64 {
	values, random := make([]float64, rows), rand.New(rand.NewPCG(1, 2))
	for row := range values {
		values[row] = shapes[shape](row, random)
	}
	return values
}

var layouts = map[string][]parquet.WriterProperty{
	"dictionary":      {parquet.WithCompression(compress.Codecs.Zstd)},
	"full dictionary": {parquet.WithDictionaryPageSizeLimit(600), parquet.WithCompression(compress.Codecs.Snappy)},
	"no statistics":   {parquet.WithStats(false), parquet.WithVersion(parquet.V1_0)},
	"second version":  {parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithCompression(compress.Codecs.Zstd), parquet.WithDictionaryDefault(false)},
	"deltas and streams": {parquet.WithDictionaryDefault(false), parquet.WithEncodingFor("double", parquet.Encodings.ByteStreamSplit), parquet.WithEncodingFor("int64", parquet.Encodings.DeltaBinaryPacked),
		parquet.WithEncodingFor("int32", parquet.Encodings.DeltaBinaryPacked), parquet.WithEncodingFor("text", parquet.Encodings.DeltaLengthByteArray)},
	"streams of integers": {parquet.WithDictionaryDefault(false), parquet.WithEncodingFor("int64", parquet.Encodings.ByteStreamSplit), parquet.WithEncodingFor("int32", parquet.Encodings.ByteStreamSplit)},
}

func TestReadsWhatArrowWrote(t *testing.T) {
	g := NewGroup(columns)
	for layout, options := range layouts {
		for shape := range shapes {
			t.Run(layout+"/"+shape, func(t *testing.T) {
				want := valuesOf(shape, 1001)
				data := write(t, want, options...)
				f, err := Open(bytes.NewReader(data), int64(len(data)))
				if err != nil || f.Groups() != 2 || !bytes.HasPrefix(f.KeyValue("key"), []byte("v")) {
					t.Fatal(f, err)
				}
				g.Load(f, 1)
				texts, codes := g.Texts(textColumn)
				peak := math.Inf(-1)
				for row, value := range want {
					text := "NaN"
					if code := codes.At(row); !math.IsNaN(code) {
						text, peak = texts[int(code)], max(peak, value)
					}
					got := fmt.Sprintln(g.Numbers(0).At(row), g.Numbers(1).At(row)/(1<<31), g.Numbers(2).At(row), text, g.Numbers(4).At(row))
					if got != fmt.Sprintln(value, value, value, value, math.NaN()) || g.Err() != nil {
						t.Fatalf("row %d is %s, want %g (%v)", row, got, value, g.Err())
					}
				}
				if stated, is := g.Peak(0); is && stated != peak || is != (layout != "no statistics" && shape != "null") {
					t.Errorf("the peak is %g (%t), want %g", stated, is, peak)
				}
			})
		}
	}
}

func readAll(data []byte) error {
	f, err := Open(bytes.NewReader(data), int64(len(data)))
	g := NewGroup(columns)
	for number := 0; err == nil && number < f.Groups(); number++ {
		g.Load(f, number)
		for column := range columns {
			g.Peak(column)
			if texts, codes := g.Texts(column); column == textColumn && g.Rows > 0 && !math.IsNaN(codes.At(g.Rows-1)) {
				_ = texts[int(codes.At(g.Rows-1))]
			}
		}
		err = g.Err()
	}
	return err
}

func TestDamageIsAnError(t *testing.T) {
	data := write(t, valuesOf("noisy", 100), layouts["second version"]...)
	pages := bytes.Clone(data)
	copy(pages[4:], bytes.Repeat([]byte{0xff}, 50))
	for name, damaged := range map[string][]byte{"empty": nil, "cut": data[:len(data)-1], "tail": data[len(data)-100:], "pages": pages} {
		if readAll(damaged) == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func FuzzNeverPanics(f *testing.F) {
	for _, options := range layouts {
		if len(options)%2 == 0 { // the others have long footers
			f.Add(write(f, valuesOf("holes", 80), options...))
		}
	}
	f.Fuzz(func(_ *testing.T, data []byte) { _ = readAll(data) })
}
