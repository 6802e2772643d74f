package runs

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Filter picks runs. An empty field picks all.
type Filter struct {
	Name   string   // the run's or the job's name, or a glob for it
	Labels []string // KEY=VALUE or KEY; all must hold
	User   string
	States []record.State
	Array  string
	// A run may have any one of these.
	Accounts, Partitions []string
	// A run is picked if any of it lies between these.
	Since, Until time.Time
}

// Apply keeps the order.
func (f Filter) Apply(all []*Run) []*Run {
	picks := f.compile()
	return slices.DeleteFunc(slices.Clone(all), func(run *Run) bool { return !picks(new(OutlineOf(run))) })
}

// Pick is Apply for a listing.
func (f Filter) Pick(all []*Entry) []*Entry {
	picks := f.compile()
	return slices.DeleteFunc(slices.Clone(all), func(entry *Entry) bool { return !picks(&entry.Outline) })
}

// compile lets a name or a label be given as it was typed, or as it was stored with its secrets masked.
func (f Filter) compile() func(*store.Outline) bool {
	var labels []func([2]string) bool
	for _, label := range f.Labels {
		key, value, withValue := strings.Cut(label, "=")
		maskedKey, maskedValue := record.MaskLabel(key, value)
		labels = append(labels, func(stored [2]string) bool {
			return stored[0] == maskedKey && (!withValue || stored[1] == value || stored[1] == maskedValue)
		})
	}
	maskedName := record.MaskName(f.Name)
	isNamed := func(name string) bool { return name == f.Name || name == maskedName || matchesGlob(f.Name, name) }
	return func(o *store.Outline) bool {
		for _, holds := range labels {
			if !slices.ContainsFunc(o.Labels, holds) {
				return false
			}
		}
		return (f.User == "" || o.User == f.User) &&
			(len(f.States) == 0 || slices.Contains(f.States, o.State)) &&
			isAnyOf(f.Accounts, o.Account) && isAnyOf(f.Partitions, o.Partition) &&
			(f.Since.IsZero() || o.State == record.Running || !o.To.UTC().Before(f.Since)) &&
			(f.Until.IsZero() || o.From.UTC().Before(f.Until)) &&
			(f.Name == "" || slices.ContainsFunc(o.Names, isNamed)) &&
			(f.Array == "" || slices.Contains(o.Arrays, f.Array))
	}
}

// isAnyOf ignores case, as Slurm does in accounts.
func isAnyOf(wanted []string, value string) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(w string) bool { return strings.EqualFold(w, value) })
}

// matchesGlob takes a slash as any other character.
func matchesGlob(glob, name string) bool {
	matches, _ := path.Match(strings.ReplaceAll(glob, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return matches
}

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)([dw])$`)

// calendarPeriods are the ways to name a whole day, month or year.
var calendarPeriods = []struct {
	layout              string
	years, months, days int
}{{"2006-1-2", 0, 0, 1}, {"2006-1", 0, 1, 0}, {"2006", 1, 0, 0}}

// ParseMoment reads an age such as 7d, or a date and time in now's zone.
// As an end, a day, a month or a year includes all of itself.
func ParseMoment(text string, now time.Time, asEnd bool) (time.Time, error) {
	if parts := daysOrWeeks.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.ParseFloat(parts[1], 64)
		return now.Add(-time.Duration(count * map[string]float64{"d": 24, "w": 7 * 24}[parts[2]] * float64(time.Hour))),
			nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	for _, period := range calendarPeriods {
		start, err := time.ParseInLocation(period.layout, strings.ReplaceAll(text, "/", "-"), now.Location())
		if err == nil && asEnd {
			return start.AddDate(period.years, period.months, period.days), nil
		} else if err == nil {
			return start, nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return moment, nil
		}
	}
	return time.Time{},
		errors.New("want an age such as 90m, 12h or 7d, or a time such as 2026-03, 2026-03-01 or 2026-03-01T14:30")
}
