package report

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Order is list's --sort and --reverse.
type Order struct {
	key     string
	reverse bool
}

const byStart = "started_at"

// sortAliases are the titles of list's columns, and other words for them.
var sortAliases = map[string]string{
	"run": "run_id", "started": byStart, "start": byStart, "ended": "ended_at", "time": "duration_s",
	"duration": "duration_s", "gpus": "gpu_count", "gpu_h": "gpu_seconds", "gpu_hours": "gpu_seconds",
	"util": "gpu_util_pct", "utilization": "gpu_util_pct", "energy": "energy_j", "memory": "mem_used_peak_mib",
	"element": "array_task_id",
}

// sortedRun has a column for each key that list sorts by.
type sortedRun struct {
	Summary
	Name string `json:"name"`
}

func sortColumn(key string) int {
	return slices.IndexFunc(table.Of([]sortedRun{}).Columns, func(c table.Column) bool { return c.Name == key })
}

// ParseOrder takes a column's title, or a key of a run's JSON.
func ParseOrder(key string, reverse bool) (Order, error) {
	key = strings.ReplaceAll(strings.ToLower(key), "-", "_")
	key = cmp.Or(sortAliases[key], key)
	if sortColumn(key) < 0 {
		return Order{}, errors.New("want started, time, gpus, gpu-hours, util, energy, name, user, state, or a key " +
			"of --format json; for the runs that lost the most, use gpureport fleet")
	}
	return Order{key, reverse}, nil
}

// SortedList takes entries oldest first, and gives the first runs in an order. A limit of 0 is none.
func (r *Reader) SortedList(entries []*runs.Entry, order Order, limit int) ([]Summary, error) {
	limit = min(cmp.Or(limit, len(entries)), len(entries))
	entries = slices.Clone(entries)
	if order != (Order{byStart, true}) {
		slices.Reverse(entries)
	}
	if order.key == byStart { // the rest need not be read
		return r.List(entries[:limit])
	}
	summaries, err := r.List(entries)
	if err != nil {
		return nil, err
	}
	return order.sort(summaries)[:limit], nil
}

func (o Order) sort(summaries []Summary) []Summary {
	named, positions := make([]sortedRun, len(summaries)), make([]int, len(summaries))
	for i, summary := range summaries {
		named[i], positions[i] = sortedRun{summary, summary.Name()}, i
	}
	var keys []table.Cell
	column := sortColumn(o.key)
	for row := range table.Of(named).Rows {
		keys = append(keys, row[column])
	}
	slices.SortStableFunc(positions, func(a, b int) int { return o.compare(keys[a], keys[b]) })
	for i, position := range positions {
		summaries[i] = named[position].Summary
	}
	return summaries
}

// compare puts large numbers, late times and early letters first. Unknown is last in either direction.
func (o Order) compare(a, b table.Cell) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return 1
	case b == nil:
		return -1
	case o.reverse:
		a, b = b, a
	}
	switch value := a.(type) {
	case float64:
		return cmp.Compare(b.(float64), value)
	case int64:
		return cmp.Compare(b.(int64), value)
	case record.Time:
		return cmp.Compare(b.(record.Time), value)
	default:
		return text.CompareNaturally(table.Format(a), table.Format(b))
	}
}
