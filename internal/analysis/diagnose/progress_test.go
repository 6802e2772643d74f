package diagnose_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/failure"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// markedHour examines an hour on two busy GPUs, in which the job does so many steps a second, give or take a fifth.
func markedHour(rate func(second int) float64, phases map[int]string, ended *failure.Failure) (string, float64) {
	s := synth.Steady("job", 2, time.Hour).Series(4096)
	random, done := rand.New(rand.NewPCG(1, 2)), 0.0
	var totals record.Totals
	for second := range 3600 {
		tick := record.Tick{At: s.Start.Add(time.Duration(second+1) * time.Second)}
		done += rate(second) * (0.8 + 0.4*random.Float64())
		if whole := math.Floor(done); whole > 0 {
			tick.Marks, done = []record.Phase{{StartedAt: tick.At, Work: &whole}}, done-whole
		}
		if name := phases[second]; name != "" {
			tick.Marks = append(tick.Marks, record.Phase{Name: name, StartedAt: tick.At})
		}
		totals.AddTick(&tick)
	}
	if ended != nil {
		ended.Span = record.Span{From: s.Start, To: totals.LastAt}
	}
	found, lost := "", 0.0
	for _, f := range diagnose.Examine(s, diagnose.Job{
		Marked: totals.Marked, Failure: ended,
		Progress: diagnose.Progress{Work: totals.Progress, Phases: totals.Phases, End: totals.LastAt},
	}, diagnose.Defaults()).Findings {
		found += fmt.Sprintf("%s at %.0f min. ", f.Kind, f.Since.Sub(s.Start).Minutes())
		lost += *f.LostGPUSeconds
	}
	return found, lost
}

func between(from, to int, rate, otherwise float64) func(int) float64 {
	return func(second int) float64 {
		if from <= second && second < to {
			return rate
		}
		return otherwise
	}
}

func TestTheRateOfMarkedWork(t *testing.T) {
	for name, c := range map[string]struct {
		rate   func(int) float64
		phases map[int]string
		ended  *failure.Failure
		want   string
		lost   float64
	}{
		"steady":            {rate: between(0, 0, 0, 3)},
		"rare steps":        {rate: between(0, 0, 0, 0.004)},
		"a quick start":     {rate: between(0, 60, 9, 3)},
		"a checkpoint":      {rate: between(1800, 1900, 0, 3)},
		"regular pauses":    {rate: func(second int) float64 { return between(300, 600, 0, 3)(second % 600) }},
		"another phase":     {rate: between(2400, 3600, 1, 3), phases: map[int]string{0: "train", 2400: "evaluate"}},
		"a phase, unmarked": {rate: between(2400, 3600, 0, 3), phases: map[int]string{0: "train", 2400: "evaluate"}},
		"halved": {rate: between(1200, 3600, 1.5, 3), phases: map[int]string{0: "epoch 1", 1000: "epoch 2"},
			want: "slowdown at 20 min. ", lost: 2400},
		"slow steps halved": {rate: between(1200, 3600, 0.05, 0.1), want: "slowdown at 20 min. ", lost: 2400},
		"slow for a while":  {rate: between(1200, 2400, 1, 3), want: "slowdown at 20 min. ", lost: 1600},
		"stopped":           {rate: between(2400, 3600, 0, 3), want: "no_progress at 40 min. ", lost: 2400},
		"stopped and back":  {rate: between(1200, 2400, 0, 3), want: "no_progress at 20 min. ", lost: 2400},
		"failed after a mark": {rate: between(0, 0, 0, 0), phases: map[int]string{3000: "epoch 9"},
			ended: &failure.Failure{}, want: "failed at 50 min. ", lost: 1200},
		"failed with no mark": {rate: between(0, 0, 0, 0), ended: &failure.Failure{},
			want: "failed at 0 min. ", lost: 7200},
		"stopped, then killed": {rate: between(2400, 3600, 0, 3), ended: &failure.Failure{},
			want: "no_progress at 40 min. failed at 40 min. ", lost: 2400},
	} {
		found, lost := markedHour(c.rate, c.phases, c.ended)
		if found != c.want || math.Abs(lost-c.lost) > 0.05*c.lost {
			t.Errorf("%s: found %q with %g GPU-seconds lost, want %q with %g", name, found, lost, c.want, c.lost)
		}
	}
}
