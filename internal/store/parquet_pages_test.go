package store

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The pages are ours, so Arrow's reader checks every cell:
// NULLs, constants, small and large dictionaries, and deltas of any width.
func TestSealedPagesReadBackCellForCell(t *testing.T) {
	for _, ticks := range []int{1, 2, 43, 25_000} {
		facts := &record.Facts{RecordingID: "r", Task: record.Task{User: "ada", RunID: "run", Node: "n1", TaskRank: 3},
			GPUs: []record.GPU{
				{UUID: "a", Name: "one"},
				{UUID: "b", Index: 1, ParentUUID: "p", Allocated: true, Sharing: record.SharedMIG},
				{UUID: "c", Index: 2},
			}}
		noise := rand.New(rand.NewPCG(1, uint64(ticks)))
		var want []record.Sample
		path, err := WriteSealed(t.TempDir(), facts, func(add func(*record.Tick) error) error {
			tick := record.Tick{At: 1.7e15}
			for range ticks {
				tick.At, tick.Rows = tick.At+record.Time(noise.Int64N(1<<noise.IntN(36))), nil
				for gpu := range facts.GPUs {
					row := record.Row{
						GPU: gpu, Duration: time.Duration(noise.IntN(1000)) * time.Millisecond,
						EnergyMethod: record.EnergyMethod(noise.IntN(3)),
					}
					row.Values.Set(record.MemTotal, 81559)
					row.Values.Set(record.Power, noise.Float64())
					if noise.IntN(2) == 0 {
						row.Values.Set(record.GPUUtil, float64(noise.IntN(101)))
						row.Values.Set(record.XidErrors, float64(noise.IntN(3)))
					}
					tick.Rows = append(tick.Rows, row)
				}
				if err := add(&tick); err != nil {
					return err
				}
				for _, row := range tick.Rows {
					want = append(want,
						record.Sample{Facts: facts, GPU: &facts.GPUs[row.GPU], Seq: tick.Seq, At: tick.At, Row: row})
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		reader, err := file.OpenParquetFile(path, false)
		if err != nil {
			t.Fatal(err)
		}
		for i, column := range record.Columns() {
			var got []cell
			for group := range reader.NumRowGroups() {
				got = append(got, cellsInChunk(t, reader.RowGroup(group), i)...)
			}
			if len(got) != len(want) {
				t.Fatalf("%s has %d rows, want %d", column.Name, len(got), len(want))
			}
			for row := range want {
				if expected := cellOf(column, &want[row]); got[row] != expected {
					t.Fatalf("%d ticks: %s in row %d is %v, want %v", ticks, column.Name, row, got[row], expected)
				}
			}
		}
		_ = reader.Close()
	}
}

func cellsInChunk(t *testing.T, group *file.RowGroupReader, column int) []cell {
	chunk, err := group.Column(column)
	if err != nil {
		t.Fatal(err)
	}
	number := func(v float64) cell { return cell{number: v, isNumber: true} }
	switch chunk := chunk.(type) {
	case *file.Float64ColumnChunkReader:
		return cellsInBatch(t, group.NumRows(), chunk.ReadBatch, number)
	case *file.Int64ColumnChunkReader:
		return cellsInBatch(t, group.NumRows(), chunk.ReadBatch, func(v int64) cell { return number(float64(v)) })
	case *file.Int32ColumnChunkReader:
		return cellsInBatch(t, group.NumRows(), chunk.ReadBatch, func(v int32) cell { return number(float64(v)) })
	case *file.BooleanColumnChunkReader:
		return cellsInBatch(t, group.NumRows(), chunk.ReadBatch, func(v bool) cell {
			return number(float64(compareBool(v, false)))
		})
	default:
		return cellsInBatch(t, group.NumRows(), chunk.(*file.ByteArrayColumnChunkReader).ReadBatch,
			func(v parquet.ByteArray) cell { return cell{text: string(v)} })
	}
}

func cellsInBatch[T any](
	t *testing.T, rows int64, read func(int64, []T, []int16, []int16) (int64, int, error), convert func(T) cell,
) []cell {
	values, levels, cells := make([]T, rows), make([]int16, rows), make([]cell, rows)
	if count, _, err := read(rows, values, levels, nil); err != nil || count != rows {
		t.Fatalf("read %d of %d rows: %v", count, rows, err)
	}
	for row, level := range levels {
		if level > 0 {
			cells[row], values = convert(values[0]), values[1:]
		}
	}
	return cells
}

func TestFailedBatchLeavesNoDirectory(t *testing.T) {
	parent, failure := t.TempDir(), errors.New("failed")
	batch := NewBatch(filepath.Join(parent, "new", "store"))
	for run, result := range map[string]error{"one": nil, "two": failure} {
		facts := &record.Facts{RecordingID: run, Task: record.Task{User: "ada", RunID: run}}
		if err := batch.Write(facts, func(func(*record.Tick) error) error { return result }); !errors.Is(err, result) {
			t.Fatalf("run %s: %v", run, err)
		}
	}
	batch.Close()
	if left, _ := os.ReadDir(parent); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
