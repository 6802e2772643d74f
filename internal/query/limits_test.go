package query

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestLimitsFollowTheCgroup(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(64))
	t.Setenv(MemoryVariable, "")
	for _, c := range []struct{ cgroup, file, limit, want string }{
		{"", "memory.max", "1", "8 2000MB"},
		{"0::/user.slice/ada/session", "user.slice/ada/memory.max", "max", "8 2000MB"},
		{"0::/user.slice/ada/session", "user.slice/ada/memory.max", "64000000000", "8 2000MB"},
		{"0::/user.slice/ada/session", "user.slice/ada/memory.high", "2000000000", "4 1000MB"},
		{"0::/user.slice/ada/session", "user.slice/bob/memory.max", "2000000000", "8 2000MB"},
		{"0::/", "memory.max", "100000000", "1 128MB"},
		{"5:cpu:/\n4:memory:/slurm/job_7/step_0", "memory/slurm/job_7/memory.limit_in_bytes", "1000000000", "2 500MB"},
	} {
		threadCount, memory := duckDBLimits(fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.cgroup + "\n")}, "sys/fs/cgroup/" + c.file: {Data: []byte(c.limit + "\n")}})
		if got := fmt.Sprint(threadCount, " ", memory); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestDuckDBKeepsToItsLimits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	t.Setenv(MemoryVariable, "128MiB")
	db, _, _ := openSteadyRun(t, 3)
	harness.Must(t, db.start())
	var settings string
	harness.Must(t, db.sql.QueryRow("SELECT current_setting('threads') || ', ' || current_setting('memory_limit')").Scan(&settings))
	if settings != "1, 128.0 MiB" {
		t.Errorf("got %s", settings)
	}
	if _, err := db.Query("SELECT len(list(range)) FROM range(50000000)"); err == nil || !strings.Contains(err.Error(), MemoryVariable+"=8GB") {
		t.Errorf("got the error %v", err)
	}

	t.Setenv(MemoryVariable, "lots")
	db, _, _ = openSteadyRun(t, 3)
	if _, err := db.Query("SELECT 1"); err == nil || !strings.Contains(err.Error(), MemoryVariable+`="lots"`) {
		t.Errorf("got the error %v", err)
	}
}

func TestSamplesComeInOrderAcrossPages(t *testing.T) {
	const ticks = pageRows + 5
	db, _, _ := openSteadyRun(t, ticks)
	samples, count, err := db.Samples(false)
	harness.Must(t, err)
	next := int64(0)
	for cells, err := range samples.Rows {
		if harness.Must(t, err); samples.Columns[3].Name != "seq" || cells[3] != next {
			t.Fatalf("row %d is %v", next, cells)
		}
		next++
	}
	if next != ticks || count != ticks {
		t.Errorf("got %d rows and a count of %d", next, count)
	}
}
