package guard

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestStepsAsPeopleWriteThem(t *testing.T) {
	steps, err := ParseSteps("1h:TERM, 30m:warn,45m:SIGUSR1")
	if want := []Step{{30 * time.Minute, Warn}, {45 * time.Minute, "usr1"}, {time.Hour, Term}}; err != nil || !slices.Equal(steps, want) {
		t.Errorf("%v, %v", steps, err)
	}
	for value, cause := range map[string]string{"": "not a time", "30": "not a time", "0s:term": "not a time", "-1m:term": "not a time", "30m": "needs an action",
		"30m:kill": "needs an action", "1m:warn,": "not a time", "1m:term,2m:warn": "after term"} {
		if _, err := ParseSteps(value); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func TestALateCheckpointSignalKeepsItsTime(t *testing.T) {
	l := ladder{steps: []Step{{45 * time.Minute, "usr1"}, {time.Hour, Term}}}
	var taken []int
	for minute := 100; minute < 130; minute++ {
		now, rested := record.Time(0).Add(time.Duration(minute)*time.Minute), forever
		if minute > 100 { // the checkpoint is written until minute 105
			rested = time.Duration(max(0, minute-105)) * time.Minute
		}
		if _, due := l.due(time.Duration(minute)*time.Minute, rested, now, time.Minute); due {
			taken = append(taken, minute)
			l.climb(now)
		}
	}
	if !slices.Equal(taken, []int{100, 115}) {
		t.Errorf("steps were taken at minutes %v", taken)
	}
}
