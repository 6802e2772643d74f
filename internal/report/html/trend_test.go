package html

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

func TestTrendNamesEachBarsPeriod(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ from, to, period, tick string }{
		{"2026-10-25T02:00:00+02:00", "2026-10-25T02:00:00+01:00", "hour", "02:00–02:00\nOct 25 CEST"},
		{"2026-10-25T00:00:00+02:00", "2026-10-26T00:00:00+01:00", "day", "Oct 25\n2026"},
		{"2026-10-19T00:00:00+02:00", "2026-10-26T00:00:00+01:00", "week", "Oct 19–Oct 25\n2026"},
		{"2026-10-01T00:00:00+02:00", "2026-11-01T00:00:00+01:00", "month", "Oct 2026"},
		{"2026-01-01T00:00:00+01:00", "2027-01-01T00:00:00+01:00", "year", "2026"},
		{"2026-01-01T00:00:00+01:00", "2026-09-01T00:00:00+02:00", "year", "2026 (part)"},
	} {
		at := func(written string) record.Time {
			parsed, err := time.Parse(time.RFC3339, written)
			if err != nil {
				t.Fatal(err)
			}
			return record.TimeOf(parsed)
		}
		period, bars := trend([]report.FleetBin{{From: at(c.from), To: at(c.to)}}, berlin)
		if period != c.period || bars[0].Tick != c.tick {
			t.Errorf("%s to %s is the %s %q, want the %s %q", c.from, c.to, period, bars[0].Tick, c.period, c.tick)
		}
	}
}
