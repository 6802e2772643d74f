package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics/live"
)

// writePatience lets a snapshot that is being written end whole, unless its reader has stalled.
const writePatience = time.Second

type printer struct {
	target   live.Target
	write    func(*gpumetrics.Snapshot, io.Writer) error
	interval time.Duration // 0 to print once
	quiet    bool
	writing  chan struct{} // a lock that can be given up on
}

func (p printer) printPlan(format string) error {
	interval := "none: one reading"
	if p.interval > 0 {
		interval = p.interval.String()
	}
	_, err := fmt.Printf(
		"%s\nGPUs        : %s\nFormat      : %s\nInterval    : %s\nDry run: the driver was not loaded.\n",
		gpumetrics.NewSnapshot(p.target.Task, 0).Banner(), p.target.Plan(), format, interval)
	return err
}

// printUntilStopped ends a loop cleanly on a signal, even while the driver hangs.
func (p printer) printUntilStopped() error {
	stop, done := make(chan os.Signal, 1), make(chan error, 1)
	if p.interval > 0 {
		signal.Notify(stop, syscall.SIGINT, syscall.SIGTERM)
	}
	p.writing = make(chan struct{}, 1)
	go func() { done <- p.print() }()
	select {
	case err := <-done:
		return err
	case <-stop:
	}
	select {
	case p.writing <- struct{}{}:
	case <-time.After(writePatience):
	}
	return nil
}

func (p printer) print() error {
	cards, err := live.Cards()
	if err != nil {
		return err
	}
	watch, warnings, err := p.target.Watch(cards)
	if err != nil {
		return err
	}
	reader := live.NewReader(watch.Devices(), p.interval)
	reading := reader.Read()
	reading.Warnings = append(warnings, reading.Warnings...)
	if p.interval == 0 {
		return p.emit(watch, reading)
	}
	for start, failing := clock.Start(), false; ; reading = reader.Read() {
		err := p.emit(watch, reading)
		if err != nil && !errors.Is(err, errCollection) {
			return err
		} else if err != nil && !failing {
			cmdline.Tell(program, err.Error()+"; still trying")
		}
		failing = err != nil
		time.Sleep(sampler.Next(start.Wall, start.Now(), p.interval))
	}
}

var errCollection = errors.New("collection failed")

// emit prints a reading, unless no GPU gave one.
func (p printer) emit(watch *live.Watch, reading live.Reading) error {
	if len(reading.Rows) > 0 && !slices.ContainsFunc(reading.Rows, func(row *record.Row) bool { return row != nil }) {
		return fmt.Errorf("%w: %s", errCollection,
			strings.Join(append(reading.Warnings, "check the node with nvidia-smi and dmesg"), "; "))
	}
	for _, warning := range reading.Warnings {
		if !p.quiet {
			cmdline.Tell(program, "warning: "+warning)
		}
	}
	p.writing <- struct{}{}
	defer func() { <-p.writing }()
	return p.write(watch.Snapshot(reading), os.Stdout)
}
