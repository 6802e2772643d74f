package query

import (
	"errors"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// FleetQuestion asks what a listing's runs came to within a period.
type FleetQuestion struct {
	// Bins divide the period.
	Bins []record.Span
	By   []GroupKey
	// RateOf gives the price of a GPU-hour on a model of card.
	RateOf    func(model string) (rate float64, known bool)
	WorstRuns int
}

// GroupKey is one thing to group by. Name is a case of sql/fleet_key.sql, and Label the key that goes with "label".
type GroupKey struct{ Name, Label string }

// NeedsSummaries is false if the usage rows and the listing have every key.
func (q FleetQuestion) NeedsSummaries() bool {
	return slices.ContainsFunc(q.By, func(key GroupKey) bool {
		return !slices.Contains([]string{"user", "node", "card"}, key.Name)
	})
}

// The levels of a fleet's totals.
const (
	OfFleet Level = "fleet"
	OfGroup Level = "group"
	OfBin   Level = "bin"
)

// FleetTotal is some GPU time. Time in which several runs held a GPU is divided equally among them.
type FleetTotal struct {
	// Level is OfFleet, OfGroup with a value for each key, or OfBin or OfRun with a Number.
	Level  Level     `json:"level"`
	Keys   []*string `json:"key"`
	Number int       `json:"number"`

	RunCount   int                `json:"run_count"`
	HeldS      float64            `json:"held_s"`
	SharedS    float64            `json:"shared_s"`
	MeasuredS  float64            `json:"measured_s"`
	NoEnergyS  float64            `json:"no_energy_s"`
	StuckS     float64            `json:"stuck_s"` // on GPUs whose utilization is unreliable
	UnpricedS  float64            `json:"unpriced_s"`
	LostS      float64            `json:"lost_s"`
	FailedRuns int                `json:"failed_runs"`
	FailedS    float64            `json:"failed_s"`
	KilledRuns int                `json:"killed_runs"`
	KilledS    float64            `json:"killed_s"`
	LostByKind map[string]float64 `json:"lost_by_kind"`
	GPUUtilPct *float64           `json:"gpu_util_pct"`
	EnergyJ    *float64           `json:"energy_j"`
	Cost       *float64           `json:"cost"`
	LostCost   *float64           `json:"lost_cost"`
}

// CardHistory is how a card with a finding against it fared in the period's runs.
type CardHistory struct {
	UUID        string   `json:"uuid"`
	Node        string   `json:"node"`
	Index       int      `json:"index"`
	Name        string   `json:"name"`
	RunCount    int      `json:"run_count"`
	FlaggedRuns []string `json:"flagged_runs"`
	UserCount   int      `json:"user_count"` // of those runs
	Kinds       []string `json:"kinds"`
	Hardware    bool     `json:"hardware"`
	Detail      string   `json:"detail"`
}

// FleetAnswer has the worst runs in order, the worst first.
type FleetAnswer struct {
	Totals []FleetTotal
	Cards  []CardHistory
	// Unpriced are the models with no rate.
	Unpriced []string
}

// Fleet adds up the picked runs of the listing.
func (db *DB) Fleet(question FleetQuestion) (answer FleetAnswer, err error) {
	type bin struct {
		Number int   `json:"bin"`
		From   int64 `json:"from_us"`
		To     int64 `json:"to_us"`
	}
	bins := make([]bin, len(question.Bins))
	for i, span := range question.Bins {
		bins[i] = bin{i, int64(span.From), int64(span.To)}
	}
	if err := db.CreateTable("internal.bins", table.Of(bins)); err != nil {
		return answer, err
	}
	if err := db.exec(statement("fleet_parts", "")); err != nil {
		return answer, err
	}
	answer.Unpriced, err = db.loadRates(question.RateOf)
	if err != nil {
		return answer, err
	}
	var cardsErr error
	answer.Totals, err = collect[FleetTotal](db, statement("fleet_totals", question))
	answer.Cards, cardsErr = collect[CardHistory](db, statement("fleet_cards", ""))
	return answer, errors.Join(err, cardsErr)
}

func (db *DB) loadRates(rateOf func(model string) (float64, bool)) (unpriced []string, err error) {
	type price struct {
		Name string   `json:"name"`
		Rate *float64 `json:"rate"`
	}
	const models = "SELECT DISTINCT coalesce(name, '') AS name FROM internal.parts WHERE picked AND kind = 'held'"
	prices, err := collect[price](db, models)
	if err != nil {
		return nil, err
	}
	for i := range prices {
		if rate, known := rateOf(prices[i].Name); known {
			prices[i].Rate = &rate
		} else {
			unpriced = append(unpriced, prices[i].Name)
		}
	}
	return unpriced, db.CreateTable("internal.rates", table.Of(prices))
}

// Allocation is GPUs that Slurm gave a job, within the period.
type Allocation struct {
	// A run is the job's if it has RawID or, failing any that has, LeaderID.
	RawID    string `json:"raw_id"`
	LeaderID string `json:"leader_id"`
	// Job is the same for each of a job's allocations.
	Job     string `json:"job"`
	Cluster string `json:"cluster"`
	From    int64  `json:"from_us"`
	To      int64  `json:"to_us"`
	GPUs    int    `json:"gpus"`
}

// Accounting sets what was recorded against what Slurm allocated.
type Accounting struct {
	JobCount             int      `json:"job_count"`
	UnrecordedJobCount   int      `json:"unrecorded_job_count"`
	AllocatedGPUSeconds  float64  `json:"allocated_gpu_seconds"`
	UnmeasuredGPUSeconds float64  `json:"unmeasured_gpu_seconds"`
	UnmeasuredPct        *float64 `json:"unmeasured_pct"`
}

// Account compares allocations with all the runs of the listing, picked or not.
func (db *DB) Account(allocations []Allocation) (*Accounting, error) {
	if err := db.CreateTable("internal.allocations", table.Of(allocations)); err != nil {
		return nil, err
	}
	rows, err := collect[Accounting](db, statement("fleet_accounting", ""))
	if err != nil {
		return nil, err
	}
	return &rows[0], nil
}
