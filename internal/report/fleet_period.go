package report

import (
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func periodOf(picked []*runs.Entry, options FleetOptions) record.Span {
	period := record.Span{From: math.MaxInt64, To: math.MinInt64}
	for _, entry := range picked {
		period = record.Span{From: min(period.From, entry.From), To: max(period.To, entry.To)}
	}
	for _, allocation := range options.Allocations {
		period = record.Span{From: min(period.From, allocation.From), To: max(period.To, allocation.To)}
	}
	if len(picked)+len(options.Allocations) == 0 {
		period = record.Span{From: record.TimeOf(options.Now), To: record.TimeOf(options.Now)}
	}
	if !options.Filter.Since.IsZero() {
		period = record.Span{From: record.TimeOf(options.Filter.Since), To: max(period.To, record.TimeOf(options.Now))}
	}
	if !options.Filter.Until.IsZero() {
		period.To = record.TimeOf(options.Filter.Until)
	}
	period.From = min(period.From, period.To)
	return period
}

// binsOf divides the period at whole hours, days, weeks, months or years.
func binsOf(period record.Span, zone *time.Location) (bins []record.Span) {
	const day = 24 * time.Hour
	for from := period.From; from < period.To; from = bins[len(bins)-1].To {
		t := from.UTC().In(zone)
		next := time.Date(t.Year()+1, 1, 1, 0, 0, 0, 0, zone)
		switch length := period.Duration(); {
		case length <= day+time.Hour:
			next = t.Add(
				time.Hour - time.Duration(t.Minute()*60+t.Second())*time.Second - time.Duration(t.Nanosecond()))
		case length <= 32*day:
			next = time.Date(t.Year(), t.Month(), t.Day()+1, 0, 0, 0, 0, zone)
		case length <= 190*day:
			next = time.Date(t.Year(), t.Month(), t.Day()+7-(int(t.Weekday())+6)%7, 0, 0, 0, 0, zone)
		case length <= 1000*day:
			next = time.Date(t.Year(), t.Month()+1, 1, 0, 0, 0, 0, zone)
		}
		if !next.After(t) { // the clocks skipped midnight
			next = t.Add(time.Hour)
		}
		bins = append(bins, record.Span{From: from, To: min(record.TimeOf(next), period.To)})
	}
	return bins
}
