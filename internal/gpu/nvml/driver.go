// Package nvml reads NVIDIA GPUs through libnvidia-ml.so.1. In a process that links it, NVML's calls take turns.
package nvml

//go:generate sh -c "go run ./guardgen > guard_gen.tmp && mv guard_gen.tmp guard_gen.h"

// #cgo LDFLAGS: -ldl -lpthread
// #include "turn.h"
import "C" // also builds guard.c and turn.c

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// turnPatience is how long a call that hangs holds up the others.
const turnPatience = C.TURN_PATIENCE_MS * time.Millisecond

var errNoAnswer = errors.New("the driver does not answer")

type driver struct {
	Options
	version string
	cards   []card // by NVML index
	answers chan answer

	mutex    sync.Mutex
	cleanups []func()
}

type card struct {
	device gpu.Device
	asking bool
}

type answer struct {
	index  int
	device gpu.Device
	took   time.Duration
}

// Around makes, or refuses, some calls about the card with the given index.
type Around func(index int, call func() error) error

// Options say how the driver is called.
type Options struct {
	Around Around // may be nil
	NoGPM  bool
}

// Open loads and initializes NVML.
func Open(options Options) (gpu.Driver, error) {
	if err := check(nvml.Init()); err != nil {
		return nil, err
	}
	if options.Around == nil {
		options.Around = func(_ int, call func() error) error { return call() }
	}
	version, _ := nvml.SystemGetDriverVersion()
	return &driver{Options: options, version: version}, nil
}

func (d *driver) Close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	for _, cleanup := range d.cleanups {
		cleanup()
	}
	_ = nvml.Shutdown()
}

// atClose registers the release of something that must go before Shutdown.
func (d *driver) atClose(cleanup func()) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.cleanups = append(d.cleanups, cleanup)
}

func (d *driver) Devices() ([]gpu.Device, error) {
	if d.cards == nil {
		count, code := nvml.DeviceGetCount()
		if err := check(code); err != nil {
			return nil, err
		}
		d.cards, d.answers = make([]card, count), make(chan answer, count)
	}
	d.askCards()
	var devices []gpu.Device
	for _, card := range d.cards {
		// A card that a device cgroup denies may be counted, but CUDA does not number it.
		code, _ := errors.AsType[Error](card.device.Err)
		if code != Error(nvml.ERROR_NO_PERMISSION) && code != Error(nvml.ERROR_OPERATING_SYSTEM) {
			devices = append(devices, card.device)
		}
	}
	return devices, nil
}

// askCards moves on from a card that hangs, so that it does not hide the rest.
func (d *driver) askCards() {
	var slowest time.Duration
	await := func(pending func() bool, giveUp <-chan time.Time) {
		for pending() {
			select {
			case a := <-d.answers:
				d.cards[a.index], slowest = card{device: a.device}, max(slowest, a.took)
			case <-giveUp:
				return
			}
		}
	}
	for index := range d.cards {
		if !d.cards[index].asking {
			d.ask(index)
			await(func() bool { return d.cards[index].asking }, time.After(turnPatience))
		}
	}
	hasAnswered := func(c card) bool { return !errors.Is(c.device.Err, errNoAnswer) }
	await(func() bool { return len(d.cards) > 0 && !slices.ContainsFunc(d.cards, hasAnswered) }, nil)
	// Without persistence mode every card is slow, and the others show how slow.
	isAsking := func(c card) bool { return c.asking }
	await(func() bool { return slices.ContainsFunc(d.cards, isAsking) }, time.After(2*min(slowest, 2*turnPatience)))
}

func (d *driver) ask(index int) {
	card := &d.cards[index]
	if card.device.UUID == "" {
		card.device = gpu.Device{GPU: record.GPU{Index: index, Vendor: gpu.NVIDIA}, Err: errNoAnswer}
	}
	card.asking = true
	device, began := card.device, time.Now()
	go func() {
		err := d.Around(index, func() error { return d.describe(&device) })
		if device.UUID == "" { // a card that is known stays as it was
			device.Err = err
		}
		d.answers <- answer{index, device, time.Since(began)}
	}()
}
