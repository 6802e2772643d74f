package cmdline

import (
	"testing"
	"time"
)

func TestAnAgeForDeletingHasADocumentedUnit(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"0s": 0, "90s": 90 * time.Second, "3min": 3 * time.Minute, "1.5h": 90 * time.Minute, "1h30m": 90 * time.Minute,
		"2m30s": 150 * time.Second, "2d": 48 * time.Hour, "1w": 168 * time.Hour,
	} {
		if got, err := ParseAge(value); err != nil || got != want {
			t.Errorf("%s is %v (%v), want %v", value, got, err, want)
		}
	}
	for _, value := range []string{"3ms", "3us", "3µs", "3ns", "1h3ms", "3m", "3M", "3", "-1h", "3mo", "", "1..h"} {
		if got, err := ParseAge(value); err == nil {
			t.Errorf("%q was taken for %v", value, got)
		}
	}
}
