package query

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/cgroup"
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
		root := harness.WriteFiles(t, t.TempDir(), map[string]string{
			"proc/7/cgroup": c.cgroup, "sys/fs/cgroup/" + c.file: c.limit + "\n",
		})
		limits := limitsUnder(cgroup.Of(root, 7))
		if got := fmt.Sprint(limits.Threads, " ", limits.Memory); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestDuckDBKeepsToItsLimits(t *testing.T) {
	db, err := Open(t.Context(), Limits{Threads: 1, Memory: "128MiB"})
	harness.Must(t, err)
	defer db.Close()
	var settings string
	const question = "SELECT current_setting('threads') || ', ' || current_setting('memory_limit')"
	harness.Must(t, db.sql.QueryRow(question).Scan(&settings))
	if settings != "1, 128.0 MiB" {
		t.Errorf("got %s", settings)
	}
	_, err = db.Query("SELECT len(list(range)) FROM range(50000000)")
	harness.Contains(t, fmt.Sprint(err), MemoryVariable+"=8GB")

	_, err = Open(t.Context(), Limits{Threads: 1, Memory: "lots"})
	harness.Contains(t, fmt.Sprint(err), MemoryVariable+`="lots"`)
}
