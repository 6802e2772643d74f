package policy

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestStepsAsPeopleWriteThem(t *testing.T) {
	steps, err := ParseSteps("1h:TERM, 30m:warn,45m:SIGUSR1")
	if want := []Step{{30 * time.Minute, Warn}, {45 * time.Minute, "usr1"}, {time.Hour, Term}}; err != nil ||
		!slices.Equal(steps, want) {
		t.Errorf("%v, %v", steps, err)
	}
	for value, cause := range map[string]string{
		"": "not a time", "30": "not a time", "0s:term": "not a time", "-1m:term": "not a time",
		"30m":      "needs an action",
		"30m:kill": "needs an action", "1m:warn,": "not a time", "1m:term,2m:warn": "after term",
	} {
		if _, err := ParseSteps(value); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v", value, err)
		}
	}
}
