// Package gpu is the interface between vendors' drivers and the sampler.
package gpu

import (
	"errors"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The vendors.
const (
	NVIDIA = "nvidia"
	AMD    = "amd"
)

var (
	// ErrNoDriver means that the vendor's driver is not installed, so asking again is pointless.
	ErrNoDriver = errors.New("no driver")
	// ErrUnsupported is a sensor that this card or driver lacks. Drivers sometimes say so in passing.
	ErrUnsupported = errors.New("not supported")
	// ErrLost is a card that has fallen off the bus.
	ErrLost = errors.New("the GPU is lost")
)

// Driver is an open vendor library. Any call into it, sensors included, may block for ever or crash.
type Driver interface {
	// Devices lists the cards that this process can reach, in the vendor's order.
	// Calling it again retries the cards that did not answer, and lists MIG slices afresh.
	Devices() ([]Device, error)
	Close()
}

// Device is a card, or a MIG slice of one.
type Device struct {
	record.GPU
	// Err is set for a card that keeps its place in the numbering but cannot be identified.
	Err     error
	Sensors []Sensor
	// Processes takes the driver's lock, so call it rarely. It is nil where the driver cannot tell.
	Processes func() ([]Process, error)
	// QueueWait is how long a call may have to wait behind one about another card, which hangs.
	QueueWait time.Duration
	// PlatformID is the name amdgpu_xcp_N of an AMD partition. A card's first partition has none.
	PlatformID string

	MIGEnabled bool
	Slices     []Device
	// For a slice: the ids in its older name, MIG-GPU-<uuid>/<gi>/<ci>.
	GPUInstance, ComputeInstance int
	// Placement is nil for a card, and for a slice whose GPU instance this user may not look into.
	Placement *Placement
}

// Placement is a GPU instance's profile, and the first of the card's memory slices that it takes.
type Placement struct{ ProfileID, Start int }

// Process is a user of a GPU, by its PID on the host.
type Process struct {
	PID       int
	MemoryMiB *float64
	MPSServer bool
	MPSClient bool
}

// Sensor is one query of the driver. A device's sensors are read one at a time, apart from the slow ones.
type Sensor struct {
	Name string
	// Period is the least time between reads; in between, rows repeat its levels.
	Period time.Duration
	// Delicate sensors fail if they are read before their period is over, so they never are.
	Delicate bool
	// Slow sensors block. They are read beside the ticks, and their values go on one row only.
	Slow bool
	// AtEnd sensors count rare events, and are read on the last tick whatever their period.
	AtEnd bool
	Read  func(*Reading) error
}

// The periods that vendors share.
const (
	PowerPeriod  = 100 * time.Millisecond // the sensor updates no faster, and fails if polled much faster
	StatusPeriod = 250 * time.Millisecond
	DetailPeriod = time.Second
)

// Reading is what one sensor gave.
type Reading struct {
	Levels []Value
	// Totals are running counters, which the sampler turns into amounts or rates: joules for energy,
	// the column's unit times seconds for a rate.
	Totals []Value
	Events []record.Event
}

// Value is a number for a metric, in the column's unit.
type Value struct {
	Metric record.Metric
	Value  float64
}

// Level adds a value that stands as it is.
func (r *Reading) Level(m record.Metric, value float64) { r.Levels = append(r.Levels, Value{m, value}) }

// Total adds a running counter.
func (r *Reading) Total(m record.Metric, value float64) { r.Totals = append(r.Totals, Value{m, value}) }

// Reset empties the reading for reuse.
func (r *Reading) Reset() { r.Levels, r.Totals, r.Events = r.Levels[:0], r.Totals[:0], nil }

// MiB converts bytes.
func MiB(bytes uint64) float64 { return float64(bytes) / (1 << 20) }

// SlowdownTemperature is nil for a threshold that no card has. Drivers give 0, or an offset, where they have none.
func SlowdownTemperature(celsius float64) *float64 {
	const lowest = 50
	if celsius < lowest {
		return nil
	}
	return record.Temp.IfPossible(celsius)
}

// Parts is what a job can use of a device: its slices if it has any, or else itself.
func (d Device) Parts() []Device {
	if len(d.Slices) > 0 {
		return d.Slices
	}
	return []Device{d}
}
