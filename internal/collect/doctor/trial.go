package doctor

import (
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// trial reads one GPU's sensors a few times.
type trial struct {
	definitions []gpu.Sensor
	interval    time.Duration
	sensors     []Sensor
	times       [][]time.Duration
	screen      record.Screen
}

func newTrial(device gpu.Device, interval time.Duration) *trial {
	t := &trial{definitions: slices.Clone(device.Sensors), interval: interval}
	if device.Processes != nil {
		list := func(*gpu.Reading) error {
			_, err := device.Processes()
			return err
		}
		t.definitions = append(t.definitions, gpu.Sensor{Name: "process list", Slow: true, Read: list})
	}
	t.screen.LimitW = device.KnownPowerLimitW()
	t.sensors, t.times = make([]Sensor, len(t.definitions)), make([][]time.Duration, len(t.definitions))
	return t
}

func (t *trial) read(round int) {
	var values record.Values
	for i, definition := range t.definitions {
		if definition.Slow && round > 0 {
			continue
		}
		var reading gpu.Reading
		began := time.Now()
		err := definition.Read(&reading)
		t.times[i] = append(t.times[i], time.Since(began))
		if t.sensors[i].Status != statusOK || err == nil {
			t.sensors[i] = describe(definition, &reading, err, t.interval)
		}
		for _, level := range reading.Levels {
			t.screen.Set(&values, level.Metric, level.Value)
		}
	}
	t.screen.Compare(&values)
}

func (t *trial) results() []Sensor {
	for i, times := range t.times {
		slices.Sort(times)
		t.sensors[i].CallMS = float64(times[len(times)/2].Nanoseconds()) / 1e6
	}
	return t.sensors
}

// impossible has one reading of each metric that had any.
func (t *trial) impossible() []record.Impossible {
	found := t.screen.Found
	slices.SortStableFunc(found, func(a, b record.Impossible) int { return int(a.Metric - b.Metric) })
	return slices.CompactFunc(found, func(a, b record.Impossible) bool { return a.Metric == b.Metric })
}
