package harness

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// Training describes one rank's PyTorch trace. Each step takes 10 ms: a 100 µs copy, a matrix product from 1 ms,
// and an all-reduce from 1 ms before the product's end until the step's.
type Training struct {
	Rank, Steps int
	ProductUS   int
}

// The names of Training's kernels. The first would break a query, a page or a terminal that took it for more than text.
const (
	ProductKernel   = "void gemm<'a'>(<script>, \"b\")\x1b[2J"
	AllReduceKernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
)

// Write writes it stream by stream, and with the date last, as PyTorch does.
func (r Training) Write(to io.Writer) error {
	out := bufio.NewWriter(to)
	_, _ = fmt.Fprintf(out, `{"schemaVersion": 1, "distributedInfo": {"rank": %d, "world_size": 4}, "traceEvents": [`,
		r.Rank)
	for _, kind := range []struct {
		category, name string
		fromUS, toUS   int
	}{
		{"cpu_op", "aten::mm", 0, 9000},
		{"kernel", AllReduceKernel, r.ProductUS, 10_000},
		{"kernel", `void gemm<'a'>(<script>, \"b\")\u001b[2J`, 1000, 1000 + r.ProductUS},
		{"gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 0, 100},
	} {
		for step := range r.Steps {
			_, _ = fmt.Fprintf(out, `{"ph": "X", "cat": "%s", "name": "%s", "pid": 0, "tid": 7, `+
				`"ts": %d.125, "dur": %d, "args": {"device": %d, "stream": 7, "grid": [%d, 1, 1]}},`+"\n",
				kind.category, kind.name, 5_000_000_000_000+step*10_000+kind.fromUS, kind.toUS-kind.fromUS,
				r.Rank, step)
		}
	}
	_, _ = out.WriteString(`{"ph": "i", "name": "Record Window End"}], "baseTimeNanoseconds": 1751410836000000000}`)
	return out.Flush()
}

// PublicTrace is a path within the folder that has clones of TraceLens, HolisticTraceAnalysis and nsys-ai.
func PublicTrace(t testing.TB, name string) string {
	t.Helper()
	folder := cmp.Or(os.Getenv("GPUWRAP_TEST_KERNELS"), filepath.Join(Root(), "..", "shared", "kernels"))
	path := filepath.Join(folder, name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs the public trace %s; set GPUWRAP_TEST_KERNELS to its folder", name)
	}
	return path
}
