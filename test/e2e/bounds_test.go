package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// BenchmarkDelay gives the worst wait before the job starts, and after it ends, under each fault of the driver.
func BenchmarkDelay(b *testing.B) {
	for name, fault := range map[string]string{
		"healthy": "", "init hangs": "call Init all hang", "init crashes": "call Init all crash",
		"query hangs": "call * all from=0.1 hang", "query crashes": "call * all from=0.1 crash",
		"shutdown hangs": "call Shutdown all hang",
	} {
		b.Run(name, func(b *testing.B) {
			lab := harness.New(b, twoCards+fault)
			var start, end time.Duration
			for b.Loop() {
				called := time.Now()
				stamps := strings.Fields(
					lab.Run("gpuwrap", "--", "sh", "-c", "date +%s%N; sleep 0.3; date +%s%N").Stdout)
				at := func(i int) time.Time {
					nanoseconds, err := strconv.ParseInt(stamps[i], 10, 64)
					harness.Must(b, err)
					return time.Unix(0, nanoseconds)
				}
				start, end = max(start, at(0).Sub(called)), max(end, time.Since(at(1)))
			}
			b.ReportMetric(start.Seconds(), "s-to-start")
			b.ReportMetric(end.Seconds(), "s-to-return")
		})
	}
}
