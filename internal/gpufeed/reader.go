package gpufeed

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/nvml"
	"github.com/gpuwrap/gpuwrap/internal/gpu/suspects"
	"github.com/gpuwrap/gpuwrap/internal/gpu/vendors"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler"
)

// shutdownPatience is how long the driver gets to close, since killing a client of it has frozen GPUs.
const shutdownPatience = 2 * time.Second

// exportedTotals are the sensors' running counters, which the sampler turns into amounts.
var exportedTotals = map[record.Metric]struct {
	extra gpu.Extra
	scale float64
}{record.Energy: {gpu.EnergyTotalMJ, 1000}, record.PCIeReplays: {gpu.PCIeReplaysTotal, 1}}

type reader struct {
	plan
	around  nvml.Around
	driver  gpu.Driver
	sampler *sampler.Sampler
	taps    []*tap // by position in the sampler

	sending sync.Mutex
	encoder *json.Encoder
}

// Main is the reader process.
func Main() error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP) // the agent ends it, in good order
	r := &reader{encoder: json.NewEncoder(os.NewFile(messagesFD, "agent"))}
	if json.NewDecoder(os.Stdin).Decode(&r.plan) != nil || r.Interval <= 0 {
		return errors.New(Argument + " is for gpuagent's own use")
	}
	if r.Shunned != nil {
		r.around = suspects.OneCardAtATime(r.Shunned, Now, func(index int) { r.send(message{Asking: &index}) })
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		if err := r.run(stop); err != nil {
			r.send(message{Fault: err.Error()})
		}
	}()
	late := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(stop)
		time.Sleep(shutdownPatience)
		close(late)
	}()
	select {
	case <-stopped:
	case <-late:
	}
	return nil
}

func (r *reader) send(m message) {
	r.sending.Lock()
	defer r.sending.Unlock()
	_ = r.encoder.Encode(m) // with the agent gone, stdin ends too
}

func (r *reader) run(stop <-chan struct{}) (err error) {
	if r.driver, err = vendors.OpenWith(r.around); err != nil {
		return err
	}
	defer r.driver.Close()
	cards, err := r.driver.Devices()
	if err != nil {
		return err
	} else if len(cards) == 0 { // on a node that is starting, they may yet come
		return errors.New("the driver lists no GPUs")
	}
	r.sampler = sampler.New(r.Interval, Now)
	r.adopt(cards)
	listings := make(chan []gpu.Device)
	go r.retryFailedCards(cards, listings)
	for grid, tick := Now(), time.NewTimer(0); ; {
		select {
		case cards := <-listings:
			r.adopt(cards)
		case <-tick.C:
			r.send(message{Sample: r.sample()})
			tick.Reset(sampler.Next(grid, Now(), r.Interval))
		case <-stop:
			return nil
		}
	}
}

func (r *reader) retryFailedCards(cards []gpu.Device, listings chan<- []gpu.Device) {
	for delay := firstRetry; slices.ContainsFunc(cards, func(card gpu.Device) bool { return card.Err != nil }); delay = min(2*delay, longestRetry) {
		time.Sleep(delay)
		if again, err := r.driver.Devices(); err == nil {
			cards = again
			listings <- cards
		}
	}
}

func (r *reader) adopt(cards []gpu.Device) {
	r.send(message{Cards: new(cardsOf(cards))})
	for _, card := range cards {
		for _, device := range card.Parts() {
			if device.Err == nil && !slices.ContainsFunc(r.taps, func(t *tap) bool { return t.uuid == device.UUID }) {
				t := &tap{uuid: device.UUID, card: device.Card(), bySensor: map[string]gpu.Extras{}}
				r.sampler.Add(len(r.taps), r.tapped(device, t))
				r.taps = append(r.taps, t)
			}
		}
	}
}

func (r *reader) sample() *Sample {
	taken := r.sampler.Sample(false)
	sample := &Sample{At: taken.Tick.At}
	for _, row := range taken.Tick.Rows {
		t := r.taps[row.GPU]
		reading := Reading{UUID: t.uuid, Card: t.card, Duration: row.Duration, EnergyMethod: row.EnergyMethod, Values: map[record.Metric]float64{}, Extras: t.extras()}
		for metric := range record.MetricCount {
			if value, known := row.Values.Get(metric); known {
				reading.Values[metric] = value
			}
		}
		sample.Readings = append(sample.Readings, reading)
	}
	for _, notice := range taken.Notices {
		sample.Events = append(sample.Events, notice.Event)
	}
	return sample
}

// tap collects a device's extras as the sampler reads its sensors.
type tap struct {
	uuid, card string
	mutex      sync.Mutex
	bySensor   map[string]gpu.Extras
}

func (t *tap) set(sensor string, extras gpu.Extras) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.bySensor[sensor] = extras
}

func (t *tap) extras() gpu.Extras {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	all := gpu.Extras{}
	for _, extras := range t.bySensor {
		maps.Copy(all, extras)
	}
	return all
}

// tapped leaves the reading of extras to the sampler too, so that a call that hangs stops only its own GPU.
func (r *reader) tapped(device gpu.Device, t *tap) gpu.Device {
	device.Sensors = slices.Clone(device.Sensors)
	for i, sensor := range device.Sensors {
		device.Sensors[i].Read = func(reading *gpu.Reading) error {
			err, extras := sensor.Read(reading), gpu.Extras{}
			for _, total := range reading.Totals {
				if exported, is := exportedTotals[total.Metric]; is && err == nil {
					extras[exported.extra] = total.Value * exported.scale
				}
			}
			t.set(sensor.Name, extras)
			return err
		}
	}
	source, has := r.driver.(gpu.ExtraSource)
	if !has {
		return device
	}
	const name = "extras"
	read := source.ExtraReader(device)
	device.Sensors = append(device.Sensors, gpu.Sensor{Name: name, Period: gpu.DetailPeriod, Delicate: true, Read: func(*gpu.Reading) error {
		var extras gpu.Extras
		if r.around == nil {
			extras = read()
		} else {
			_ = r.around(device.Index, func() error { extras = read(); return nil }) // a shunned card has none
		}
		t.set(name, extras)
		return nil
	}})
	return device
}
