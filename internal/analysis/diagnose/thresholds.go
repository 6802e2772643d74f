package diagnose

import "time"

// Thresholds are what a site can set. docs/findings.md has their names in the site's file.
type Thresholds struct {
	// MinRun is the least time of readings on which a GPU's activity is judged.
	MinRun time.Duration
	// An idle start or tail is reported if it lasts IdleMin and IdlePct of the attempt; or IdleLong and a third of
	// that share; or IdleAlways.
	IdleMin, IdleLong, IdleAlways time.Duration
	IdlePct                       float64
	// HangMin is the shortest hang, and HangPowerPct the most power in one, as a share of the power at work,
	// where the card's limit is unknown or power is the only evidence.
	HangMin      time.Duration
	HangPowerPct float64
	// The rest are the levels at which the finding of that name is made.
	UnusedPct, LowUtilizationPct, StallPct, ImbalancePct, ThrottledPct, MemoryPct, OversizedPct float64
}

// Defaults are the thresholds that were scored.
func Defaults() Thresholds {
	return Thresholds{
		MinRun: time.Minute, IdleMin: 2 * time.Minute, IdleLong: 10 * time.Minute, IdleAlways: time.Hour, IdlePct: 15,
		HangMin: 2 * time.Minute, HangPowerPct: 50,
		UnusedPct: 1, LowUtilizationPct: 35, StallPct: 15, ImbalancePct: 15, ThrottledPct: 10,
		MemoryPct: 95, OversizedPct: 40,
	}
}

// notableIdle reports whether so many idle seconds, out of a whole, deserve a finding.
func (t Thresholds) notableIdle(seconds, whole float64) bool {
	share := whole * t.IdlePct / 100
	return seconds >= max(t.IdleMin.Seconds(), min(share, max(t.IdleLong.Seconds(), share/3), t.IdleAlways.Seconds()))
}
