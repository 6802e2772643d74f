package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Fleet is what many runs held, wasted and cost within a period. docs/fleet.md describes it.
type Fleet struct {
	FormatVersion int               `json:"format_version"`
	Since         record.Time       `json:"since"`
	Until         record.Time       `json:"until"`
	By            string            `json:"by"`
	Currency      *string           `json:"currency"`
	Total         FleetUsage        `json:"total"`
	Groups        []FleetGroup      `json:"groups"`     // the most wasted first
	WorstRuns     []FleetRun        `json:"worst_runs"` // likewise
	Trend         []FleetBin        `json:"trend"`
	Cards         []FleetCard       `json:"cards"`
	Accounting    *query.Accounting `json:"accounting"` // nil without sacct's output
	Notes         []string          `json:"notes"`
}

// FleetUsage is some GPU time. Time in which several runs held a GPU is divided equally among them.
type FleetUsage struct {
	RunCount           int                       `json:"run_count"`
	GPUSeconds         float64                   `json:"gpu_seconds"`
	MeasuredGPUSeconds float64                   `json:"measured_gpu_seconds"`
	GPUUtilPct         *float64                  `json:"gpu_util_pct"`
	LostGPUSeconds     float64                   `json:"lost_gpu_seconds"`
	LostByKind         map[diagnose.Kind]float64 `json:"lost_by_kind" table:"-"`
	EnergyJ            *float64                  `json:"energy_j"`
	EnergyKWh          *float64                  `json:"energy_kwh"`
	// PartialEnergyPct is the share of the time that the energy covers. It is nil if that is nearly all.
	PartialEnergyPct *float64 `json:"-" table:"-"`
	// Cost and LostCost leave out the time of cards with no rate, and are nil if no card has one.
	Cost               *float64 `json:"cost"`
	LostCost           *float64 `json:"lost_cost"`
	UnpricedGPUSeconds float64  `json:"unpriced_gpu_seconds"`
	CO2Kg              *float64 `json:"co2_kg"`
	// These are all the time of the runs that ended so, whether or not a finding counts it as lost.
	FailedRunCount   int     `json:"failed_run_count"`
	FailedGPUSeconds float64 `json:"failed_gpu_seconds"`
	KilledRunCount   int     `json:"killed_run_count"`
	KilledGPUSeconds float64 `json:"killed_gpu_seconds"`
	// StuckGPUSeconds is the time of the GPUs whose utilization read 0 while they worked.
	StuckGPUSeconds float64 `json:"stuck_gpu_seconds"`
}

// UtilStuck reports whether stuck sensors may have taken a tenth or more off the mean utilization.
func (u FleetUsage) UtilStuck() bool { return u.StuckGPUSeconds > 0.1*u.GPUSeconds }

// FleetGroup is the time with one value of what the report is by. A nil key has the runs with no such value.
type FleetGroup struct {
	Key *string `json:"key"`
	// Keys has each value by its name in --by. Key joins them, if there are several.
	Keys map[Grouping]*string `json:"keys" table:"-"`
	FleetUsage
}

// FleetRun is one run's part of the period.
type FleetRun struct {
	RunID string        `json:"run_id"`
	Name  *string       `json:"name"`
	User  string        `json:"user"`
	Cause diagnose.Kind `json:"cause"` // of most of its loss
	FleetUsage
}

// FleetBin is an hour, a day or a week of the period.
type FleetBin struct {
	From record.Time `json:"from"`
	To   record.Time `json:"to"`
	FleetUsage
}

// FleetCard is a card that was faulty in any run, or slow in several.
type FleetCard struct {
	UUID  string `json:"uuid"`
	Node  string `json:"node"`
	Index int    `json:"index"`
	Name  string `json:"name"`
	// RunCount is the runs that held it, and FlaggedRuns those with a finding of one of Kinds against it.
	RunCount    int             `json:"run_count"`
	FlaggedRuns []string        `json:"flagged_runs"`
	Kinds       []diagnose.Kind `json:"kinds"`
	Hardware    bool            `json:"hardware"` // whether the card itself reported a fault or a slowdown
	Detail      string          `json:"detail"`   // from the latest of them
}
