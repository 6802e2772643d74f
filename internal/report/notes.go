package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// notes say what a reader must know to trust the figures.
func notes(run *runs.Run, r *Run) []string {
	all := []string{}
	note := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	none := len(r.GPUs) == 0 && len(r.IgnoredGPUs) == 0
	doubted := slices.IndexFunc(run.Members, func(m *runs.Member) bool { return m.Choice.Uncertain })
	switch {
	case none && doubted >= 0:
		note("No GPU was recorded, since the choice of GPUs is uncertain: %s.", run.Members[doubted].Choice.Reason)
	case none:
		note("No GPU was recorded: %s.", run.First().Choice.Reason)
	case doubted >= 0:
		note("The choice of GPUs is uncertain: %s.", run.Members[doubted].Choice.Reason)
	}
	if count := len(r.IgnoredGPUs); count > 0 {
		why := "never used"
		if slices.ContainsFunc(run.Members, func(m *runs.Member) bool { return m.Wrapped }) {
			why = "was not given"
		}
		note("Left out of the totals: %s that the job could see and %s.", text.Plural(count, "GPU"), why)
	}
	var unmatched, shared, partial int
	var ways, users []string
	for _, gpu := range r.GPUs {
		if !gpu.Allocated && gpu.UsedByJob == nil && run.First().Source == record.SourceWrap {
			unmatched++
		}
		if r.EnergyJ != nil && gpu.ParentUUID == nil && gpu.energyS < 0.95*gpu.MeasuredGPUSeconds {
			partial++
		}
		if gpu.Sharing != nil {
			shared, ways = shared+1, insert(ways, *gpu.Sharing)
		}
		for _, user := range gpu.OtherUsers {
			users = insert(users, user)
		}
	}
	if unmatched > 0 {
		note("It is unknown which GPUs the job used: the driver's processes could not be matched to the job's, " +
			"so every visible GPU counts.")
	}
	if partial > 0 {
		note("The energy may fall short: %s had no power reading for some or all of the time.",
			text.Plural(partial, "GPU"))
	}
	if shared > 0 {
		note("Shared (%s): %s. Power and energy are the whole card's, counted once, and include its other tenants.",
			strings.Join(ways, ", "), text.Plural(shared, "GPU"))
	}
	if len(users) > 0 {
		note("Other users had processes on these GPUs (%s), and the figures include their work.",
			strings.Join(users, ", "))
	}
	return all
}
