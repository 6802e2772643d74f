package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	sensorPatience = 3 * time.Second
	// Counters and GPM need two reads, this far apart.
	readSpacing = 250 * time.Millisecond
	reads       = 3
)

// GPU is a chosen GPU and how its sensors fare.
type GPU struct {
	record.GPU
	Sensors []Sensor `json:"sensors"`
}

// Sensor is one query of the driver.
type Sensor struct {
	Name    string   `json:"name"`
	Status  string   `json:"status"` // ok, unsupported or failed
	Error   string   `json:"error,omitempty"`
	Columns []string `json:"columns"`
	CallMS  float64  `json:"call_ms"` // the median
	// perTick is how often it is read at the configured interval. Slow sensors are read beside the ticks.
	perTick float64
}

const (
	statusOK          = "ok"
	statusUnsupported = "unsupported"
	statusFailed      = "failed"
)

func (r *Report) examineSensors(devices []gpu.Device) {
	results, errs := make([][]Sensor, len(devices)), make([]error, len(devices))
	interval := time.Duration(r.IntervalS * float64(time.Second))
	var group sync.WaitGroup
	for i, device := range devices {
		if errs[i] = device.Err; device.Err == nil {
			group.Go(func() {
				results[i], errs[i] = within(sensorPatience, func() ([]Sensor, error) { return trySensors(device, interval), nil })
			})
		}
	}
	group.Wait()
	for i, device := range devices {
		if errs[i] != nil {
			r.fail(fmt.Sprintf("GPU %d cannot be read: %v", device.Index, errs[i]), "Check it with nvidia-smi and dmesg, and tell the node's admin.")
			continue
		}
		r.GPUs = append(r.GPUs, GPU{device.GPU, results[i]})
		for _, sensor := range results[i] {
			r.TickMS = record.AddKnown(r.TickMS, new(sensor.CallMS*sensor.perTick))
		}
		r.adviseOn(device, results[i])
	}
	if r.TickMS != nil && *r.TickMS > r.IntervalS*1000/2 {
		r.warn(fmt.Sprintf("a tick spends %.0f ms in the driver, over half the interval", *r.TickMS), "Use a longer --interval.")
	}
}

func trySensors(device gpu.Device, interval time.Duration) []Sensor {
	definitions := slices.Clone(device.Sensors)
	if device.Processes != nil {
		definitions = append(definitions, gpu.Sensor{Name: "process list", Slow: true, Read: func(*gpu.Reading) error {
			_, err := device.Processes()
			return err
		}})
	}
	sensors, times := make([]Sensor, len(definitions)), make([][]time.Duration, len(definitions))
	for round := range reads {
		for i, definition := range definitions {
			if definition.Slow && round > 0 {
				continue
			}
			var reading gpu.Reading
			began := time.Now()
			err := definition.Read(&reading)
			times[i] = append(times[i], time.Since(began))
			if sensors[i].Status != statusOK || err == nil {
				sensors[i] = describe(definition, &reading, err, interval)
			}
		}
		if round < reads-1 {
			time.Sleep(readSpacing)
		}
	}
	for i := range sensors {
		slices.Sort(times[i])
		sensors[i].CallMS = float64(times[i][len(times[i])/2].Nanoseconds()) / 1e6
	}
	return sensors
}

func describe(definition gpu.Sensor, reading *gpu.Reading, err error, interval time.Duration) Sensor {
	sensor := Sensor{Name: definition.Name, Status: statusOK, Columns: []string{}}
	switch {
	case errors.Is(err, gpu.ErrUnsupported):
		sensor.Status, sensor.Error = statusUnsupported, err.Error()
	case err != nil:
		sensor.Status, sensor.Error = statusFailed, err.Error()
	default:
		for _, value := range slices.Concat(reading.Levels, reading.Totals) {
			sensor.Columns = append(sensor.Columns, record.Metrics[value.Metric].Name)
		}
		if !definition.Slow {
			sensor.perTick = float64(interval) / float64(max(interval, definition.Period))
		}
	}
	return sensor
}

func (r *Report) adviseOn(device gpu.Device, sensors []Sensor) {
	var failed []Sensor
	working := 0
	for _, sensor := range sensors {
		switch {
		case sensor.Status == statusOK && len(sensor.Columns) > 0:
			working++
		case sensor.Status == statusFailed:
			failed = append(failed, sensor)
		case sensor.Name == "GPM" && strings.Contains(sensor.Error, "permission"):
			r.warn(fmt.Sprintf("GPU %d has GPM, but this user may not read it", device.Index), "Ask the admin to allow GPU performance counters; SM and tensor activity stay NULL until then.")
		}
	}
	if len(failed) == 0 {
		return
	}
	report := r.warn
	if working <= 1 { // the Xid watch outlives its GPU
		report = r.fail
	}
	names := make([]string, len(failed))
	for i, sensor := range failed {
		names[i] = sensor.Name
	}
	report(fmt.Sprintf("GPU %d fails on %s: %s", device.Index, strings.Join(names, ", "), failed[0].Error), "Check it with nvidia-smi and dmesg. Those columns stay NULL while it fails.")
}
