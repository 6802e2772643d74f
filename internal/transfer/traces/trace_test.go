package traces

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func readText(t *testing.T, contents string) (*trace, error) {
	path := filepath.Join(t.TempDir(), "trace.json")
	if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
		t.Fatal(err)
	}
	return readTrace(t.Context(), path, new(atomic.Int64))
}

func TestSpellingsOfOneKernel(t *testing.T) {
	const plain = `{"ph":"X","cat":"kernel","name":"k","ts":1682725898082228.001,"dur":2.5,"args":{"device":3}}`
	const earlier = `{"ph":"X","cat":"kernel","name":"k","ts":1682725898082000,"dur":9,"args":{"correlation":4}}`
	const call = `{"ph":"X","cat":"cuda_runtime","args":{"correlation":5}}`
	for name, events := range map[string]string{
		"plain":       plain,
		"old PyTorch": `{"ph":"X","cat":"Kernel","name":"k","pid":3,"ts":"1682725898082228.001","dur":"2.5"}`,
		"exponent":    strings.Replace(plain, "2.5", "25e-1", 1),
		"no times":    plain + `,{"ph":"X","cat":"kernel","name":"k","ts":0,"dur":0},{"cat":"kernel","ts":5,"dur":-1}`,
		"other kinds": plain + `,{"ph":"X","cat":"cpu_op","name":"kernel","args":[]},` +
			`{"ph":"f","cat":"kernel"},"kernel"`,
		"queued": earlier + "," + strings.Replace(plain, `"device"`, `"correlation":5,"device"`, 1) + "," + call,
	} {
		for _, contents := range []string{"[" + events + "]", "\uFEFF{\"traceEvents\":[" + events + "]}\r\n"} {
			got, err := readText(t, contents)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			spent, _ := got.gpus[0].rows[0].Scaled(record.KernelWallTime)
			if got.count != 1 || got.first != 1682725898082228001 || got.gpus[0].device != 3 || spent != 2500 {
				t.Errorf("%s: %d kernels from %d, on GPU %d for %d ns",
					name, got.count, got.first, got.gpus[0].device, spent)
			}
		}
	}
}

func TestSorterMergesWhatItSpilled(t *testing.T) {
	var s sorter
	defer s.close()
	const count = 2*chunkIntervals + 1000
	offset := rand.IntN(count)
	for i := range count {
		at := (i + offset) % count
		if err := s.add(interval{int64(at), int64(at + 1), uint16(at), 2, uint32(at)}); err != nil {
			t.Fatal(err)
		}
	}
	at := 0
	err := s.each(func(got interval) {
		if got != (interval{int64(at), int64(at + 1), uint16(at), 2, uint32(at)}) {
			t.Fatalf("at %d of offset %d: %+v", at, offset, got)
		}
		at++
	})
	if err != nil || at != count {
		t.Errorf("%d of %d: %v", at, count, err)
	}
}
