// Package live reads GPUs on demand, for a caller that waits for each answer. No driver call can hold it for long.
package live

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/vendors"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler"
)

const (
	// openPatience allows for a driver that starts slowly, without persistence mode.
	openPatience = 15 * time.Second
	// readPatience is how long a GPU that answered last time is waited for.
	readPatience = 5 * time.Second
	pollPause    = 50 * time.Millisecond
	// RateWindow is the least time between two reads that gives link rates.
	RateWindow = gpu.StatusPeriod
)

// Cards opens the driver and lists its cards. The driver stays open: closing it could hang, and exit does as well.
func Cards() ([]gpu.Device, error) {
	type listing struct {
		cards []gpu.Device
		err   error
	}
	done := make(chan listing, 1)
	go func() {
		driver, err := vendors.Open()
		if err != nil {
			done <- listing{nil, err}
			return
		}
		cards, err := driver.Devices()
		if err != nil {
			err = fmt.Errorf("collection failed: cannot list the GPUs: %w", err)
		}
		done <- listing{cards, err}
	}()
	select {
	case l := <-done:
		return l.cards, l.err
	case <-time.After(openPatience):
		return nil, fmt.Errorf(
			"nvml init failed: the driver gave no answer in %v; check the node with nvidia-smi and dmesg", openPatience)
	}
}

// Reader reads some GPUs. Use it from one goroutine.
type Reader struct {
	devices []gpu.Device
	sampler *sampler.Sampler
	silent  []bool // gave nothing last time, so not waited for
	inCall  []atomic.Bool
	primed  bool
}

// Reading has a row for each of the reader's GPUs, nil for one that gave nothing.
type Reading struct {
	At       record.Time
	Rows     []*record.Row
	Warnings []string
}

// NewReader is for reads about an interval apart.
func NewReader(devices []gpu.Device, interval time.Duration) *Reader {
	// At a shorter interval the sampler would drop a slow answer as stale.
	r := &Reader{devices: devices, sampler: sampler.New(max(interval, readPatience), clock.Start().Now),
		silent: make([]bool, len(devices)), inCall: make([]atomic.Bool, len(devices))}
	for position, device := range devices {
		r.silent[position] = device.Err != nil
		if r.silent[position] {
			continue
		}
		// A recorder spares its job the calls that block. Here every row should have their values.
		device.Sensors = slices.Clone(device.Sensors)
		for i := range device.Sensors {
			sensor, read := &device.Sensors[i], device.Sensors[i].Read
			if sensor.Slow {
				sensor.Slow, sensor.Period = false, RateWindow
			}
			sensor.Read = func(reading *gpu.Reading) error {
				r.inCall[position].Store(true)
				defer r.inCall[position].Store(false)
				return read(reading)
			}
		}
		r.sampler.Add(position, device)
	}
	return r
}

// Read takes RateWindow longer the first time, since a rate needs two looks at its counter.
func (r *Reader) Read() Reading {
	var reading Reading
	if !r.primed {
		r.primed = true
		r.fill(&reading)
		if !slices.Contains(r.silent, false) {
			return reading
		}
		time.Sleep(RateWindow)
	}
	r.fill(&reading)
	return reading
}

// fill waits for a GPU that is slow, but not for one that has refused.
func (r *Reader) fill(reading *Reading) {
	reading.Rows = make([]*record.Row, len(r.devices))
	busy := make([]bool, len(r.devices))
	for round, deadline := 0, time.Now().Add(readPatience); ; round++ {
		for position := range busy {
			busy[position] = round == 0 || r.inCall[position].Load()
		}
		r.sample(reading)
		waiting := false
		for position, row := range reading.Rows {
			waiting = waiting || row == nil && !r.silent[position] && (busy[position] || r.inCall[position].Load())
		}
		if !waiting || time.Now().After(deadline) {
			break
		}
		time.Sleep(pollPause)
	}
	for position, row := range reading.Rows {
		r.silent[position] = row == nil
	}
}

func (r *Reader) sample(reading *Reading) {
	sample := r.sampler.Sample(false)
	reading.At = record.TimeOf(time.Now())
	for _, row := range sample.Tick.Rows {
		reading.Rows[row.GPU] = &row
	}
	for _, notice := range sample.Notices {
		position := slices.IndexFunc(r.devices, func(d gpu.Device) bool { return d.UUID == notice.UUID })
		if notice.Topic != "" && position >= 0 {
			reading.Warnings = append(reading.Warnings,
				fmt.Sprintf("GPU %d: %s", r.devices[position].Index, notice.Message))
		}
	}
}
