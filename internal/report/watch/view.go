package watch

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// An outlier is this many points of utilization, or percent of power, from the median GPU.
const outlierPoints = 20

// view is the job at one moment. It shares nothing that changes.
type view struct {
	name             string
	at, since        record.Time // since is where the findings and the histories begin
	state            record.State
	exitCode         *int
	reason           string
	elapsed          time.Duration
	ranks, worldSize int
	gpus             []gpu
	notes            []note
	problems         []string
}

// note is a finding or an event.
type note struct {
	key, label, text, advice string
	at                       record.Time
}

// gpu has NaN for what is unknown.
type gpu struct {
	node                          string
	number                        int
	ranks                         []int
	values                        record.Values
	util, recentUtil, recentPower float64
	history                       series.Values
	silent                        bool
	// oddness is 0 unless the GPU is an outlier, and remark says why it is one.
	oddness float64
	remark  string
}

func (g gpu) place() string { return fmt.Sprintf("%s:%d", g.node, g.number) }

func medianOf(gpus []gpu, get func(gpu) float64) float64 {
	var values []float64
	for _, g := range gpus {
		if value := get(g); series.Known(value) {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	if len(values) == 0 {
		return math.NaN()
	}
	return values[len(values)/2]
}

func markOutliers(gpus []gpu) {
	util, power := medianOf(gpus, func(g gpu) float64 { return g.recentUtil }),
		medianOf(gpus, func(g gpu) float64 { return g.recentPower })
	side := func(offset float64) string { return map[bool]string{true: "low", false: "high"}[offset < 0] }
	for i := range gpus {
		g := &gpus[i]
		mask, _ := g.values.Get(record.ClockEvents)
		switch byUtil, byPower := g.recentUtil-util, 100*(g.recentPower-power)/power; {
		case g.silent:
			g.oddness = 300
		case int64(mask)&(series.ThermalBits|series.SlowdownBits) != 0:
			g.oddness, g.remark = 200, "throttled"
		case math.Abs(byUtil) >= outlierPoints:
			g.oddness, g.remark = 100+math.Abs(byUtil), side(byUtil)+" utilization"
		case math.Abs(byPower) >= outlierPoints:
			g.oddness, g.remark = min(100, math.Abs(byPower)), side(byPower)+" power"
		}
	}
}

func (v *view) outliersFirst() []gpu {
	return slices.SortedStableFunc(slices.Values(v.gpus), func(a, b gpu) int {
		return cmp.Compare(b.oddness, a.oddness)
	})
}

func (v *view) noteEnd(end *record.End) {
	if end != nil {
		v.reason = cmp.Or(end.Reason, v.reason)
	}
}

func clockOf(at record.Time) string { return at.UTC().Local().Format(time.TimeOnly) }

func (v *view) clock() string { return clockOf(v.at) }

func (v *view) summary() string {
	parts := []string{"running for " + text.Duration(v.elapsed.Seconds())}
	if v.ranks < v.worldSize {
		parts = append(parts, fmt.Sprintf("%d of %s", v.ranks, text.Plural(v.worldSize, "rank")))
	} else if v.ranks > 0 {
		parts = append(parts, text.Plural(v.ranks, "rank"))
	}
	parts = append(parts, text.Plural(len(v.gpus), "GPU"))
	var util, read, power, powered float64
	for _, g := range v.gpus {
		if series.Known(g.util) {
			util, read = util+g.util, read+1
		}
		if watts, known := g.values.Get(record.Power); known {
			power, powered = power+watts, powered+1
		}
	}
	if read > 0 {
		parts = append(parts, text.Percent(util/read)+" utilization")
	}
	if powered > 0 {
		parts = append(parts, text.Watts(power/powered)+" each")
	}
	if unread := len(v.gpus) - int(read); unread > 0 {
		parts = append(parts, fmt.Sprintf("%d not read", unread))
	}
	return strings.Join(parts, ", ")
}

// oddest names the first few outliers, for a plain line.
func (v *view) oddest() string {
	const most = 3
	var named []string
	for _, g := range v.outliersFirst() {
		if g.oddness > 0 {
			named = append(named, g.place()+" "+g.remark)
		}
	}
	if len(named) > most {
		named = append(named[:most], fmt.Sprintf("%d more", len(named)-most))
	}
	if len(named) == 0 {
		return ""
	}
	return "; " + strings.Join(named, ", ")
}

func (v *view) ending() string {
	line := fmt.Sprintf("%s has ended: %s", v.name, v.state)
	if v.exitCode != nil && *v.exitCode != 0 {
		line += fmt.Sprintf(" (%d)", *v.exitCode)
	}
	line += " after " + text.Duration(v.elapsed.Seconds())
	if v.reason != "" {
		line += ", reason " + v.reason
	}
	return line
}
