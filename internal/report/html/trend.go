package html

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/report"
)

// trendBin has GPU-hours.
type trendBin struct {
	// Label names the period in full, and Tick is its short form, of one line or two.
	Label string `json:"label"`
	Tick  string `json:"tick"`
	// Part gives the limits of a bar that covers only some of its period.
	Part string  `json:"part,omitempty"`
	Held float64 `json:"held"`
	Lost float64 `json:"lost"`
}

// period is what a bar of the trend stands for.
type period struct {
	name string
	// longest allows for a change of the clocks.
	longest time.Duration
	// begins is true at the start of each, given that it is on the hour.
	begins func(time.Time) bool
	label  func(from, to time.Time) (full, tick string)
}

const day = 24 * time.Hour

func startsDay(t time.Time) bool { return t.Add(-time.Minute).Day() != t.Day() }

var periods = []period{
	{"hour", 2 * time.Hour, func(time.Time) bool { return true }, func(from, to time.Time) (string, string) {
		return from.Format("2006-01-02 15:04 MST") + " to " + to.Format("15:04 MST"),
			from.Format("15:04–") + to.Format("15:04\n") + from.Format("Jan 2 MST")
	}},
	{"day", 26 * time.Hour, startsDay, func(from, _ time.Time) (string, string) {
		return from.Format(time.DateOnly), from.Format("Jan 2\n2006")
	}},
	{
		"week", 8 * day, func(t time.Time) bool { return startsDay(t) && t.Weekday() == time.Monday },
		func(from, to time.Time) (string, string) {
			last := to.Add(-time.Microsecond)
			return from.Format(time.DateOnly) + " to " + last.Format(time.DateOnly),
				from.Format("Jan 2–") + last.Format("Jan 2\n2006")
		},
	},
	{
		"month", 32 * day, func(t time.Time) bool { return startsDay(t) && t.Day() == 1 },
		func(from, _ time.Time) (string, string) { return from.Format("January 2006"), from.Format("Jan 2006") },
	},
	{
		"year", 367 * day, func(t time.Time) bool { return startsDay(t) && t.YearDay() == 1 },
		func(from, _ time.Time) (string, string) { return from.Format("2006"), from.Format("2006") },
	},
}

func (p period) startsAt(t time.Time) bool {
	return t.Minute() == 0 && t.Second() == 0 && t.Nanosecond() == 0 && p.begins(t)
}

// trend names the period of the bars, which it tells from the longest.
func trend(bins []report.FleetBin, zone *time.Location) (name string, all []trendBin) {
	var longest time.Duration
	for _, bin := range bins {
		longest = max(longest, bin.To.Sub(bin.From))
	}
	p := periods[0]
	for _, longer := range periods[1:] {
		if longest > p.longest {
			p = longer
		}
	}
	for _, bin := range bins {
		from, to := bin.From.UTC().In(zone), bin.To.UTC().In(zone)
		shown := trendBin{Held: bin.GPUSeconds / 3600, Lost: bin.LostGPUSeconds / 3600}
		shown.Label, shown.Tick = p.label(from, to)
		if !p.startsAt(from) || !p.startsAt(to) {
			const layout = "2006-01-02 15:04 MST"
			shown.Part = "Part of the " + p.name + ": " + from.Format(layout) + " to " + to.Format(layout)
			shown.Tick += " (part)"
		}
		all = append(all, shown)
	}
	return p.name, all
}
