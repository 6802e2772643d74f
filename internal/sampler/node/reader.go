package node

import (
	"bufio"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/retry"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/nvml"
	"github.com/gpuwrap/gpuwrap/internal/gpu/suspects"
	"github.com/gpuwrap/gpuwrap/internal/gpu/vendors"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler"
)

// shutdownPatience is how long the driver gets to close, since killing a client of it has frozen GPUs.
const shutdownPatience = 2 * time.Second

// listPeriod is how soon a MIG slice that was made or removed is noticed, if no pod asks for it.
const listPeriod = 3 * time.Second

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
	taps    map[int]*tap // by position in the sampler
	added   int          // positions are not reused
	relist  chan struct{}

	sending sync.Mutex
	encoder *json.Encoder
}

// Main is the reader process.
func Main() error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP) // the agent ends it, in good order
	r := &reader{encoder: json.NewEncoder(os.NewFile(messagesFD, "agent")),
		taps: map[int]*tap{}, relist: make(chan struct{}, 1)}
	orders := bufio.NewScanner(os.Stdin)
	if !orders.Scan() || json.Unmarshal(orders.Bytes(), &r.plan) != nil || r.Interval <= 0 {
		return errors.New(Argument + " is for gpuagent's own use")
	}
	if r.Quarantined != nil {
		r.around = suspects.OneCardAtATime(r.Quarantined, Now, func(index int) { r.send(message{Asking: &index}) })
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
		for orders.Scan() {
			select {
			case r.relist <- struct{}{}:
			default:
			}
		}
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
	r.driver, err = vendors.OpenWith(r.around)
	if err != nil {
		return err
	}
	defer r.driver.Close()
	askedAt := Now()
	cards, err := r.driver.Devices()
	if err != nil {
		return err
	} else if len(cards) == 0 { // on a node that is starting, they may yet come
		return errors.New("the driver lists no GPUs")
	}
	r.sampler = sampler.New(r.Interval, Now)
	r.adopt(cards, askedAt)
	listings := make(chan driverListing)
	go r.keepListing(cards, listings, stop)
	for grid, tick := Now(), time.NewTimer(0); ; {
		select {
		case listed := <-listings:
			r.adopt(listed.cards, listed.askedAt)
		case <-tick.C:
			r.send(message{Sample: r.sample()})
			tick.Reset(sampler.Next(grid, Now(), r.Interval))
		case <-stop:
			return nil
		}
	}
}

type driverListing struct {
	cards   []gpu.Device
	askedAt record.Time
}

// keepListing runs beside the ticks, since the driver may block. It tries a card that failed sooner at first.
func (r *reader) keepListing(cards []gpu.Device, listings chan<- driverListing, stop <-chan struct{}) {
	backoff := retry.Local(firstRetry, listPeriod, 2)
	for {
		delay := backoff.NextBackOff()
		if !slices.ContainsFunc(cards, func(card gpu.Device) bool { return card.Err != nil }) {
			delay = listPeriod
		}
		select {
		case <-time.After(delay):
		case <-r.relist:
		case <-stop:
			return
		}
		askedAt := Now()
		again, err := r.driver.Devices()
		if err == nil && len(again) > 0 {
			cards = again
			listings <- driverListing{cards, askedAt}
		}
	}
}

// adopt samples what is new in a listing, and no longer what is gone.
func (r *reader) adopt(cards []gpu.Device, askedAt record.Time) {
	r.send(message{Listing: &listing{cardsOf(cards), askedAt}})
	gone := map[string]int{}
	for position, t := range r.taps {
		// A card that does not answer may still have its slices.
		if !slices.ContainsFunc(cards, func(card gpu.Device) bool { return card.Err != nil && card.Index == t.index }) {
			gone[t.uuid] = position
		}
	}
	for _, card := range cards {
		for _, device := range card.Parts() {
			_, sampled := gone[device.UUID]
			delete(gone, device.UUID)
			if device.Err == nil && !sampled {
				t := &tap{
					uuid: device.UUID, card: device.Card(), index: device.Index, bySensor: map[string]gpu.Extras{},
				}
				r.sampler.Add(r.added, r.tapped(device, t))
				r.taps[r.added] = t
				r.added++
			}
		}
	}
	for _, position := range gone {
		r.sampler.Remove(position)
		delete(r.taps, position)
	}
}

func (r *reader) sample() *Sample {
	taken := r.sampler.Sample(false)
	sample := &Sample{At: taken.Tick.At}
	for _, row := range taken.Tick.Rows {
		t := r.taps[row.GPU]
		reading := Reading{
			UUID: t.uuid, Card: t.card, Duration: row.Duration, EnergyMethod: row.EnergyMethod,
			Values: map[record.Metric]float64{}, Extras: t.extras(),
		}
		if row.EnergyMethod == record.EnergyIntegrated { // the sampler does not believe the counter
			delete(reading.Extras, gpu.EnergyTotalMJ)
		}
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
	index      int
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
		var steady [record.MetricCount]gpu.SteadyTotal
		device.Sensors[i].Read = func(reading *gpu.Reading) error {
			err, extras := sensor.Read(reading), gpu.Extras{}
			for _, total := range reading.Totals {
				if exported, is := exportedTotals[total.Metric]; is && err == nil {
					extras[exported.extra] = steady[total.Metric].Next(total, device.GPU, time.Now()) * exported.scale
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
	device.Sensors = append(device.Sensors,
		gpu.Sensor{Name: name, Period: gpu.DetailPeriod, Delicate: true, Read: func(*gpu.Reading) error {
			var extras gpu.Extras
			if r.around == nil {
				extras = read()
			} else {
				_ = r.around(device.Index, func() error { extras = read(); return nil }) // a quarantined card has none
			}
			t.set(name, extras)
			return nil
		}})
	return device
}
