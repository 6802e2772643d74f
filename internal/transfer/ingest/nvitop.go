package ingest

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// nvitopDialect is what nvitop's ResourceMetricCollector gives: TAG/gpu:0/power_usage (W)/mean and the like.
var nvitopDialect = dialect{format: "nvitop", vendor: "nvidia", column: nvitopColumn, adapt: undoRunningMeans}

var nvitopName = regexp.MustCompile(`(?i)(?:^|/|\()gpu:(\d+)\)?/([^/]+)(?:/(mean|last))?$`)

func nvitopColumn(name string) column {
	parts := nvitopName.FindStringSubmatch(name)
	if parts == nil || strings.Contains(strings.ToLower(name), "pid:") {
		return timeColumn(name[strings.LastIndexByte(name, '/')+1:], nil)
	}
	meaning := gpuColumn(lookUp(parts[2], nil), parts[1])
	if strings.EqualFold(parts[3], "last") {
		meaning.rank += len(commonNames())
	}
	return meaning
}

// runningMeans are a GPU's means over the seconds since a start.
type runningMeans struct {
	start, seconds float64
	values
}

// meanSince is the mean of the time between two running means.
func meanSince(mean, seconds, meanBefore, secondsBefore float64) float64 {
	return max(0, (mean*seconds-meanBefore*secondsBefore)/(seconds-secondsBefore))
}

// undoRunningMeans is for a collector that is not cleared after each row, whose means are since it began.
func undoRunningMeans(y *layout) {
	ending := func(suffix string) int {
		return slices.IndexFunc(y.names, func(name string) bool { return strings.HasSuffix(squash(name), suffix) })
	}
	durationAt := ending("durations")
	if durationAt < 0 || ending("mean") < 0 || y.time < 0 {
		return
	}
	y.amend = func(s *stream, cells [][]byte, v *values) {
		l, before := s.origin.log, s.means
		seconds, _, _ := parseNumber(cells[durationAt], y.mark, false)
		when, _ := l.timeOf(cells[y.time], y.timeScale)
		s.means = &runningMeans{float64(when.at)/1e6 - seconds, seconds, *v}
		if before == nil || math.Abs(s.means.start-before.start) >= (seconds-before.seconds)/2 {
			return
		}
		l.assume("Its means run from the collector's start, so each row's own was worked out from the row before.")
		for metric := range v.known.all() {
			if before.has(metric) {
				mean := meanSince(v.of[metric], seconds, before.of[metric], before.seconds)
				v.of[metric] = min(mean, math.Floor(record.Metrics[metricLike(metric)].Most))
			}
		}
	}
}
