package runs

import (
	"errors"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Filter picks runs. An empty field picks all.
type Filter struct {
	Name   string   // the run's or the job's name, or a glob for it
	Labels []string // KEY=VALUE or KEY; all must hold
	User   string
	States []record.State
	Array  string
	// A run is picked if any of it lies between these.
	Since, Until time.Time
}

// Apply keeps the order.
func (f Filter) Apply(all []*Run) []*Run {
	return slices.DeleteFunc(slices.Clone(all), func(run *Run) bool { return !f.picks(new(OutlineOf(run))) })
}

// Pick is Apply for a listing.
func (f Filter) Pick(all []*Entry) []*Entry {
	if reflect.ValueOf(f).IsZero() {
		return slices.Clone(all)
	}
	return slices.DeleteFunc(slices.Clone(all), func(entry *Entry) bool { return !f.picks(&entry.Outline) })
}

func (f Filter) picks(o *Outline) bool {
	for _, label := range f.Labels {
		key, wanted, withValue := strings.Cut(label, "=")
		if !o.has(labelTag, func(t tag) bool { return t.text == key && (!withValue || t.value == wanted) }) {
			return false
		}
	}
	return (f.User == "" || o.User == f.User) &&
		(len(f.States) == 0 || slices.Contains(f.States, o.State)) &&
		(f.Since.IsZero() || o.State == record.Running || !o.Span.To.UTC().Before(f.Since)) &&
		(f.Until.IsZero() || o.Span.From.UTC().Before(f.Until)) &&
		(f.Name == "" || o.has(nameTag, func(t tag) bool { return f.names(t.text) })) &&
		(f.Array == "" || o.has(arrayTag, func(t tag) bool { return t.text == f.Array }))
}

func (f Filter) names(name string) bool {
	globbed, _ := path.Match(strings.ReplaceAll(f.Name, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return name != "" && (name == f.Name || globbed)
}

var daysOrWeeks = regexp.MustCompile(`^(\d{1,4}(?:\.\d+)?)([dw])$`)

// ParseMoment reads an age such as 7d, or a date and time in now's zone. As an end, a bare date includes its day.
func ParseMoment(text string, now time.Time, asEnd bool) (time.Time, error) {
	if parts := daysOrWeeks.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.ParseFloat(parts[1], 64)
		return now.Add(-time.Duration(count * map[string]float64{"d": 24, "w": 7 * 24}[parts[2]] * float64(time.Hour))), nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if day, err := time.ParseInLocation(time.DateOnly, text, now.Location()); err == nil {
		if asEnd {
			day = day.AddDate(0, 0, 1)
		}
		return day, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if moment, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, errors.New("want an age such as 90m, 12h or 7d, or a time such as 2026-03-01 or 2026-03-01T14:30")
}
