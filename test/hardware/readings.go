package main

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics/live"
)

const (
	readingInterval = 500 * time.Millisecond
	shortestWindow  = 2500 * time.Millisecond
	// settling lets the sensors that average over a second catch up with a new load.
	settling = 3 * time.Second
)

func (s *survey) compareAtRest(ctx context.Context) []Check {
	return s.compare(ctx, "at-rest", s.scaled(6*time.Second))
}

func (s *survey) compareUnderLoad(ctx context.Context) []Check {
	if s.noTorch != "" {
		return []Check{checkf(skip, "all", "%s", s.noTorch)}
	}
	load := s.start("load", s.workload("load", time.Minute)...)
	defer func() {
		deadline, _ := ctx.Deadline()
		load.kill(time.Until(deadline) + killPatience)
	}()
	for !strings.Contains(load.output(), readyLine) {
		if load.ended() || ctx.Err() != nil {
			_, err := load.wait(ctx)
			return []Check{checkf(fail, "the load", "did not start: %v", err)}
		}
		time.Sleep(50 * time.Millisecond)
	}
	select {
	case <-time.After(s.scaled(settling)):
	case <-ctx.Done():
	}
	checks := s.compare(ctx, "under-load", s.scaled(10*time.Second))
	if load.ended() {
		checks = append(checks, checkf(fail, "the load", "ended early%s", load.lastWords()))
	}
	return checks
}

func (s *survey) compare(ctx context.Context, log string, window time.Duration) []Check {
	if !s.isNVIDIA() { // kept for a comparison by eye
		for _, command := range [][]string{{"amd-smi", "metric"}, {"rocm-smi", "-a"}} {
			if _, err := exec.LookPath(command[0]); err == nil {
				other := s.start(log+"-"+command[0], command...)
				defer func() { _, _ = other.wait(ctx) }()
			}
		}
	}
	return s.probe(ctx, log, "readings", max(window, shortestWindow))
}

// probeReadings reads every card through gpuwrap's own sampler, while nvidia-smi does the same.
func probeReadings(window time.Duration) error {
	cards, err := live.Cards()
	if err != nil {
		return err
	}
	var devices []gpu.Device
	cardAt := map[string]string{}
	for _, card := range cards {
		if card.Err != nil {
			emit(checkf(fail, nameOf(card), "cannot be read: %v", card.Err))
			continue
		}
		devices, cardAt[strconv.Itoa(card.Index)] = append(append(devices, card), card.Slices...), card.UUID
	}
	if _, missing := exec.LookPath("nvidia-smi"); missing != nil || len(devices) == 0 ||
		devices[0].Vendor != gpu.NVIDIA {
		why := "nvidia-smi is not on PATH"
		if len(devices) > 0 && devices[0].Vendor != gpu.NVIDIA {
			why = "nvidia-smi does not know these GPUs"
		}
		emit(checkf(skip, "the comparison with nvidia-smi", "%s, so the readings below are unchecked", why))
		emit(listReadings(devices, watchOurs(devices, time.Now().Add(window)))...)
		return nil
	}
	fields := knownFields()
	end, ours := time.Now().Add(window), make(chan observations)
	go func() { ours <- watchOurs(devices, end) }()
	theirs, failures := watchSMI(end, fields, cardAt)
	for _, way := range slices.Sorted(maps.Keys(failures)) {
		status := map[bool]Status{true: fail, false: skip}[way == "--query-gpu"]
		emit(checkf(status, "nvidia-smi "+way, "%v", failures[way]))
	}
	emit(compareAll(devices, <-ours, theirs)...)
	return nil
}

func keyOf(device gpu.Device) string {
	if device.Sharing == record.SharedMIG {
		return sliceKey(device.ParentUUID, device.GPUInstance, device.ComputeInstance)
	}
	return device.UUID
}

func watchOurs(devices []gpu.Device, end time.Time) observations {
	seen, sampled := newObservations(), make([]gpu.Device, len(devices))
	for i, device := range devices {
		sampled[i] = withRawCounts(device)
		seen.addIdentity(device)
	}
	reader := live.NewReader(sampled, readingInterval)
	joules, seconds := make([]float64, len(devices)), make([]float64, len(devices))
	for round := 0; round < 2 || time.Now().Before(end); round++ {
		reading := reader.Read()
		for _, warning := range reading.Warnings {
			emit(checkf(fail, "the sampler", "%s", warning))
		}
		for i, row := range reading.Rows {
			if row == nil {
				continue
			}
			for metric := range record.MetricCount {
				if value, ok := row.Values.Get(metric); ok && metric == record.Energy {
					joules[i], seconds[i] = joules[i]+value, seconds[i]+row.Duration.Seconds()
				} else if ok {
					seen.add(keyOf(devices[i]), record.Metrics[metric].Name, value)
				}
			}
			seen.addProcesses(devices[i])
		}
		time.Sleep(readingInterval)
	}
	for i, device := range devices {
		if seconds[i] > 0 {
			seen.add(keyOf(device), energyAsPower, joules[i]/seconds[i])
		}
	}
	return seen
}

// withRawCounts keeps error counters as the driver gives them. The sampler would give only their growth.
func withRawCounts(device gpu.Device) gpu.Device {
	device.Sensors = slices.Clone(device.Sensors)
	for i, sensor := range device.Sensors {
		device.Sensors[i].Read = func(r *gpu.Reading) error {
			err := sensor.Read(r)
			r.Totals = slices.DeleteFunc(r.Totals, func(total gpu.Value) bool {
				isCount := record.Metrics[total.Metric].Kind == record.Count
				if isCount {
					r.Level(total.Metric, total.Value)
				}
				return isCount
			})
			return err
		}
	}
	return device
}

func (o observations) addIdentity(device gpu.Device) {
	id := keyOf(device)
	o.texts[key{id, "name"}], o.texts[key{id, "pci_bus_id"}], o.texts[key{id, "driver_version"}] = device.Name,
		device.PCIBusID, device.DriverVersion
	o.add(id, "index", float64(device.Index))
	if device.Minor != nil {
		o.add(id, "minor", float64(*device.Minor))
	}
	if device.DefaultPowerLimitW != nil {
		o.add(id, "default_power_limit_w", *device.DefaultPowerLimitW)
	}
}

func (o observations) addProcesses(device gpu.Device) {
	if device.Processes == nil {
		return
	}
	processes, err := device.Processes()
	if err != nil {
		return
	}
	o.add(keyOf(device), "processes", float64(len(processes)))
	memory := 0.0
	for _, process := range processes {
		if process.MemoryMiB == nil {
			return
		}
		memory += *process.MemoryMiB
	}
	o.add(keyOf(device), "process_mem_mib", memory)
}

func listReadings(devices []gpu.Device, ours observations) (checks []Check) {
	for _, device := range devices {
		var parts []string
		figures := map[string]float64{}
		for _, rule := range rules {
			if values := ours.numbers[key{keyOf(device), rule.reading}]; len(values) > 0 {
				figures[rule.reading] = quantile(values, 0.5)
				parts = append(parts, fmt.Sprintf("%s %s", rule.reading, spell(figures[rule.reading])))
			}
		}
		checks = append(checks, checkf(note, nameOf(device), "%s", strings.Join(parts, ", ")).with(figures))
	}
	return checks
}
