package diagnose

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

// Unchecked is a kind of finding that the readings can neither show nor rule out.
type Unchecked struct {
	Kind   Kind   `json:"kind"`
	Reason string `json:"reason"`
	// Suspected is set if the readings point to it, and are not enough.
	Suspected bool `json:"suspected"`
}

func (d *diagnosis) suspectHang(reason string) {
	if !slices.ContainsFunc(d.result.Unchecked, func(u Unchecked) bool { return u.Kind == Hang }) {
		d.result.Unchecked = append(d.result.Unchecked, Unchecked{Hang, reason, true})
	}
}

// evidenceNeeded has the rules that need more than utilization. Any one of a rule's signals will do.
var evidenceNeeded = []struct {
	kind    Kind
	signals []series.Signal
	reason  string
}{
	{Hang, []series.Signal{series.Power}, "no power"},
	{Throttled, []series.Signal{series.Thermal, series.Clock}, "no clocks"},
	{MemoryPressure, []series.Signal{series.MemTotal}, "no memory size"},
	{Oversized, []series.Signal{series.MemTotal}, "no memory size"},
	{HardwareError, []series.Signal{series.ECCErrors, series.Remaps, series.Xids}, "no error counters"},
}

// listUnchecked adds the kinds for which some GPU that worked has no readings.
func (d *diagnosis) listUnchecked() {
	for _, needed := range evidenceNeeded {
		lacks := func(p *profile) bool {
			// A slice has these from its card, which one of the slices stands for.
			return p.ParentUUID == "" &&
				!slices.ContainsFunc(needed.signals, func(s series.Signal) bool { return p.Values[s] != nil })
		}
		listed := slices.ContainsFunc(d.result.Unchecked, func(u Unchecked) bool { return u.Kind == needed.kind })
		if !listed && d.finding(needed.kind) == nil && slices.ContainsFunc(d.used, lacks) {
			d.result.Unchecked = append(d.result.Unchecked, Unchecked{Kind: needed.kind, Reason: needed.reason})
		}
	}
}
