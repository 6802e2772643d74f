package kernels

import (
	"fmt"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func nanoseconds(rows []record.StreamRow, class record.KernelClass, field record.Field) (sum int) {
	for _, row := range rows {
		if value, _ := row.Get(field); row.Text(record.KernelClassName) == string(class) {
			sum += int(math.Round(value * 1e9))
		}
	}
	return sum
}

func TestSumsEqualACountOfEachNanosecond(t *testing.T) {
	names := []string{"gemm", "ncclKernel_AllReduce", "Memcpy HtoD", "relu", "ncclKernel_Send", "Memset"}
	rapid.Check(t, func(t *rapid.T) {
		window := NewWindow(0)
		var ran [300][3]bool
		for range rapid.IntRange(0, 30).Draw(t, "count") {
			name := rapid.IntRange(0, 5).Draw(t, "name")
			start := rapid.IntRange(0, 200).Draw(t, "start")
			end := start + rapid.IntRange(0, 60).Draw(t, "length")
			window.Add(names[name], int64(start), int64(end))
			for at := start; at < end; at++ {
				ran[at][name%3] = true
			}
		}
		var union, wall [3]int
		for _, moment := range ran {
			hidden := false
			for class, running := range moment {
				if running {
					union[class]++
				}
				if running && !hidden {
					wall[class]++
					hidden = true
				}
			}
		}
		rows := window.Rows(GPU{}, 300)
		for i, class := range classes {
			got := [2]int{
				nanoseconds(rows, class, record.KernelClassTime), nanoseconds(rows, class, record.KernelWallTime),
			}
			if got != [2]int{union[i], wall[i]} {
				t.Fatalf("%s: got %v, want %d and %d", class, got, union[i], wall[i])
			}
		}
	})
}

func TestALongWindowWithManyNamesIsBounded(t *testing.T) {
	window := NewWindow(0)
	const count = 5 * MaxDisorder
	for i := range int64(count) {
		at := (i ^ 1023) * 10
		window.Add(fmt.Sprint("kernel", i), at, at+4)
	}
	rows := window.Rows(GPU{}, 0)
	wall := nanoseconds(rows, record.ClassCompute, record.KernelWallTime)
	gaps := nanoseconds(rows, record.ClassCompute, record.KernelGap)
	if len(rows) != MaxNames+1 || wall != 4*count || gaps != 6*(count-1) || cap(window.pending) > 3*MaxDisorder {
		t.Errorf("%d rows, %d ns busy, %d ns of gaps, room for %d", len(rows), wall, gaps, cap(window.pending))
	}
}

func TestClassify(t *testing.T) {
	for name, want := range map[string]record.KernelClass{
		"_Z37ncclDevKernel_AllReduce_Sum_f32_RING_LLP11ncclDevComm": record.ClassCommunication,
		"void (anonymous namespace)::rccl_main_kernel<1>(int)":      record.ClassCommunication,
		"void at::native::reduce_kernel<512, 1>(ncclDataType_t)":    record.ClassCompute,
		"Memcpy HtoD (Pageable -> Device)":                          record.ClassCopy,
		OtherName(record.ClassCommunication):                        record.ClassCommunication,
	} {
		if got := Classify(name); got != want {
			t.Errorf("%s is %s", name, got)
		}
	}
}
