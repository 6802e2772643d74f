package record

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
)

// Time is the time of everything recorded.
type Time = clock.Time

// TimeOf converts a wall-clock time.
func TimeOf(t time.Time) Time { return clock.TimeOf(t) }

// EnergyMethod says where a row's energy came from.
type EnergyMethod uint8

// The values are stored in journals.
const (
	NoEnergy EnergyMethod = iota
	EnergyFromCounter
	EnergyIntegrated
)

func (m EnergyMethod) String() string {
	switch m {
	case EnergyFromCounter:
		return "counter"
	case EnergyIntegrated:
		return "integrated"
	default:
		return ""
	}
}

// Row is one GPU's readings in one tick.
type Row struct {
	GPU          int // position in Facts.GPUs
	Duration     time.Duration
	EnergyMethod EnergyMethod
	Values       Values
}

// Tick is one turn of the sampler. With no GPU rows, it shows that the recorder was alive.
type Tick struct {
	Seq   int64
	At    Time
	Rows  []Row
	Marks []Phase // what the job marked since the last tick
	// Streams are the rows of other streams since the last tick.
	Streams []StreamRow
}

// Phase is a stretch of the job that begins at a mark. One with no name carries on the phase before it.
type Phase struct {
	Name      string   `json:"name"`
	StartedAt Time     `json:"started_at"`
	Work      *float64 `json:"work,omitempty"`
}
