package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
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

// examineSensors reads one GPU after another. The driver's calls take turns, and a wait would count as a call's time.
func (r *Report) examineSensors(devices []gpu.Device) {
	trials, errs := make([]*trial, len(devices)), make([]error, len(devices))
	for i, device := range devices {
		trials[i], errs[i] = newTrial(device, time.Duration(r.IntervalS*float64(time.Second))), device.Err
	}
	for round := range reads {
		if round > 0 {
			time.Sleep(readSpacing)
		}
		for i, t := range trials {
			if errs[i] == nil {
				_, errs[i] = within(sensorPatience, func() (bool, error) { t.read(round); return true, nil })
			}
		}
	}
	for i, device := range devices {
		if errs[i] != nil {
			r.fail(fmt.Sprintf("GPU %d cannot be read: %v", device.Index, errs[i]),
				"Check it with nvidia-smi and dmesg, and tell the node's admin.")
			continue
		}
		sensors := trials[i].results()
		r.GPUs = append(r.GPUs, GPU{device.GPU, sensors})
		for _, sensor := range sensors {
			r.TickMS = record.AddKnown(r.TickMS, new(sensor.CallMS*sensor.perTick))
		}
		r.adviseOn(device, sensors)
		for _, found := range trials[i].impossible() {
			r.warn(fmt.Sprintf("GPU %d: %s", device.Index, found.Event(0, "").Message),
				"Compare it with nvidia-smi, and tell the node's admin.")
		}
	}
	if r.TickMS != nil && *r.TickMS > r.IntervalS*1000/2 {
		r.warn(fmt.Sprintf("one sample spends %.0f ms in the driver, over half the interval", *r.TickMS),
			"Use a longer --interval.")
	}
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
			r.warn(fmt.Sprintf("GPU %d has GPM, but this user may not read it", device.Index),
				"Ask the admin to allow GPU performance counters; SM and tensor activity stay NULL until then.")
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
	report(fmt.Sprintf("GPU %d fails on %s: %s", device.Index, strings.Join(names, ", "), failed[0].Error),
		"Check it with nvidia-smi and dmesg. Those columns stay NULL while it fails.")
}
