package query

import (
	"github.com/gpuwrap/gpuwrap/internal/base/table"
)

// Figures describe some GPU time. sql/figures.sql defines each.
type Figures struct {
	Samples        int64    `json:"samples"`
	MeasuredS      float64  `json:"measured_gpu_seconds"`
	EnergyS        float64  `json:"energy_s"` // time with a known energy
	GPUUtilPct     *float64 `json:"gpu_util_pct"`
	EnergyJ        *float64 `json:"energy_j"`
	MemUsedPeakMiB *float64 `json:"mem_used_peak_mib"`
	Activity
}

// Activity is what only the rows can tell, and no footer.
type Activity struct {
	PowerW          *float64 `json:"power_w"`
	PowerPeakW      *float64 `json:"power_peak_w"`
	PowerLimitW     *float64 `json:"power_limit_w"`
	EnergyMethod    *string  `json:"energy_method"`
	SMActivePct     *float64 `json:"sm_active_pct"`
	TensorActivePct *float64 `json:"tensor_active_pct"`
	MemTotalMiB     *float64 `json:"mem_total_mib"`
	JobMemPeakMiB   *float64 `json:"job_mem_used_peak_mib"`
	TempPeakC       *float64 `json:"temp_peak_c"`
}

// Level is a way to divide a run.
type Level string

// The levels, each with what names its parts.
const (
	OfRun        Level = "run"       // nothing
	OfAttempt    Level = "attempt"   // its number
	OfGPU        Level = "gpu"       // its UUID
	OfRecording  Level = "recording" // its id; of the rows that count
	SeenBy       Level = "seen"      // a recording's id; of all its rows, from its footers
	OfIgnoredGPU Level = "ignored"   // its UUID; from footers
	OfPhase      Level = "phase"     // its name
)

// Part is a part of a run, which is given by its position in the dataset.
type Part struct {
	Run   int    `json:"run"`
	Level Level  `json:"level"`
	Name  string `json:"name"`
}

// Figures sums up the last scan at some levels. A part with no rows has the zero Figures.
func (db *DB) Figures(levels ...Level) (map[Part]Figures, error) {
	rows, err := collect[struct {
		Part
		Figures
	}](db, statement("levels", levels))
	figures := make(map[Part]Figures, len(rows))
	for _, row := range rows {
		figures[row.Part] = row.Figures
	}
	return figures, err
}

// Buckets are those from one up to another, in the series of an attempt at some position.
type Buckets struct{ Attempt, From, To int }

// FiguresIn sums up some buckets of the first run in the last ScanSeries.
func (db *DB) FiguresIn(ranges []Buckets) (Figures, error) {
	type row struct {
		Track int `json:"track"`
		From  int `json:"from_bucket"`
		To    int `json:"to_bucket"`
	}
	var rows []row
	for number, t := range db.tracks {
		for _, buckets := range ranges {
			if t.run == 0 && t.attempt == buckets.Attempt {
				rows = append(rows, row{number, buckets.From, buckets.To})
			}
		}
	}
	if err := db.CreateTable("internal.ranges", table.Of(rows)); err != nil {
		return Figures{}, err
	}
	figures, err := collect[Figures](db, statement("ranges", ""))
	if err != nil {
		return Figures{}, err
	}
	return figures[0], nil
}
