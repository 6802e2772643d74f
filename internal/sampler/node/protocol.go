// Package node samples all of a node's GPUs in a process of its own. So the driver can hang or crash without harm
// to the agent, and letting go of it is certain: the process ends.
package node

import (
	"errors"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/suspects"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Argument is the first argument with which gpuagent runs itself as the reader.
const Argument = "__read"

// messagesFD is not stdout, on which a driver may print.
const messagesFD = 3

// Now is the machine's monotonic clock, in which all times in this package are. A clock.Anchor converts them.
func Now() record.Time { return record.Time(clock.MonotonicUS()) }

// plan is the first line that the reader is told.
// Each later line on its stdin asks for a listing, and it ends when its stdin does.
type plan struct {
	Interval    time.Duration
	Quarantined map[int]suspects.Quarantine // not nil once a reader has crashed
}

// message comes from the reader, with one field set.
type message struct {
	Listing *listing `json:",omitempty"`
	Sample  *Sample  `json:",omitempty"`
	Fault   string   `json:",omitempty"`
	Asking  *int     `json:",omitempty"`
}

type listing struct {
	Cards   []card
	AskedAt record.Time
}

// Sample is one tick.
type Sample struct {
	At       record.Time
	Readings []Reading
	Events   []record.Event
}

// Energy is what a card used in the tick, whichever of its slices has it.
func (s *Sample) Energy(card string) (joules float64, method record.EnergyMethod) {
	for _, reading := range s.Readings {
		if joules, known := reading.Values[record.Energy]; known && reading.Card == card {
			return joules, reading.EnergyMethod
		}
	}
	return 0, record.NoEnergy
}

// Reading is one GPU's row, and its extras.
type Reading struct {
	UUID, Card   string
	Duration     time.Duration
	EnergyMethod record.EnergyMethod
	Values       map[record.Metric]float64
	Extras       gpu.Extras
}

// card is a gpu.Device without its calls.
type card struct {
	record.GPU
	Problem                      string
	GPUInstance, ComputeInstance int
	PlatformID                   string
	Placement                    *gpu.Placement
	Slices                       []card
}

func cardsOf(devices []gpu.Device) []card {
	cards := make([]card, len(devices))
	for i, d := range devices {
		cards[i] = card{GPU: d.GPU, GPUInstance: d.GPUInstance, ComputeInstance: d.ComputeInstance,
			PlatformID: d.PlatformID, Placement: d.Placement, Slices: cardsOf(d.Slices)}
		if d.Err != nil {
			cards[i].Problem = d.Err.Error()
		}
	}
	return cards
}

func devicesOf(cards []card) []gpu.Device {
	devices := make([]gpu.Device, len(cards))
	for i, c := range cards {
		devices[i] = gpu.Device{GPU: c.GPU, GPUInstance: c.GPUInstance, ComputeInstance: c.ComputeInstance,
			PlatformID: c.PlatformID, Placement: c.Placement, Slices: devicesOf(c.Slices)}
		if c.Problem != "" {
			devices[i].Err = errors.New(c.Problem)
		}
	}
	return devices
}
