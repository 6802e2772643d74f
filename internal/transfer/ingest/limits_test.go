package ingest

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestASmallFileOfBlankLinesIsRefused(t *testing.T) {
	blank := strings.Repeat(gzipped(strings.Repeat("\n", 4<<20)), 2048)
	refused(t, gzipped(fixture(t, "smi.csv"))+blank, Options{}, "limit of 128 MiB")
}

func TestTooManyGPUs(t *testing.T) {
	var contents strings.Builder
	for gpu := range maxGPUs + 1 {
		fmt.Fprintf(&contents, "1773480600,%d,5 %%\n", gpu)
	}
	refused(t, "timestamp,index,utilization.gpu\n"+contents.String(), Options{}, "limit of 20000 GPUs")
}

func TestMoreLogsThanOpenFiles(t *testing.T) {
	const spare = 20
	dir := t.TempDir()
	var files []string
	for i := range 2 * spare {
		files = append(files, save(t, dir, fmt.Sprint(i), rowsAt(i, i+1)))
	}
	open, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: uint64(len(open) + spare), Max: limit.Max}))
	result, err := Import(t.Context(), &Request{Files: files, Dir: t.TempDir(), User: "ada"})
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, err)
	if len(result.Runs) != len(files) {
		t.Errorf("%d runs", len(result.Runs))
	}
}
