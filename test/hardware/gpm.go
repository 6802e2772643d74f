package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	ournvml "github.com/gpuwrap/gpuwrap/internal/gpu/nvml"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/transfer/gpumetrics/live"
)

const nobody = 65534

func (s *survey) tryGPM(ctx context.Context) []Check {
	if !s.isNVIDIA() {
		return []Check{checkf(skip, "all", "GPM is NVIDIA's, and these GPUs are not")}
	}
	if settings, _ := config.Load(); settings.NoGPM {
		return []Check{checkf(skip, "all", "the setting gpm is off")}
	}
	return s.probe(ctx, "gpm", "gpm", 0)
}

// probeGPM gives up root, if it has it, before the driver is loaded.
func probeGPM() error {
	wasRoot := os.Geteuid() == 0
	if wasRoot {
		if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody)); err != nil {
			emit(checkf(skip, "all", "cannot become user %d here (%v); run the check as an ordinary user", nobody, err))
			return nil
		}
	}
	cards, err := live.Cards()
	if wasRoot && (err != nil || len(cards) == 0 || cards[0].Vendor != gpu.NVIDIA) {
		emit(checkf(skip, "all", "user %d can reach no NVIDIA GPU (error: %v); run the check as a user who can", nobody,
			err))
		return nil
	} else if err != nil {
		return err
	}
	var devices []gpu.Device
	var sensors []gpu.Sensor
	for _, card := range cards {
		parts := card.Slices
		if len(parts) == 0 {
			parts = []gpu.Device{card}
		}
		for _, device := range parts {
			if at := slices.IndexFunc(device.Sensors, func(s gpu.Sensor) bool { return s.Name == "GPM" }); at >= 0 {
				// the first of two samples; a fault shows again in the second
				_ = device.Sensors[at].Read(&gpu.Reading{})
				devices, sensors = append(devices, device), append(sensors, device.Sensors[at])
			}
		}
	}
	time.Sleep(live.RateWindow)
	for i, device := range devices {
		var reading gpu.Reading
		err := sensors[i].Read(&reading)
		emit(judgeGPM(nameOf(device), reading, err))
	}
	return nil
}

func judgeGPM(name string, reading gpu.Reading, err error) Check {
	user := os.Geteuid()
	switch {
	case errors.Is(err, ournvml.Error(nvml.ERROR_NO_PERMISSION)):
		return checkf(note, name, "GPM is refused to user %d, so users' jobs get no SM or tensor activity here", user)
	case errors.Is(err, ournvml.Error(nvml.ERROR_NOT_SUPPORTED)),
		errors.Is(err, ournvml.Error(nvml.ERROR_FUNCTION_NOT_FOUND)):
		return checkf(skip, name, "this card or driver has no GPM: %v", err)
	case err != nil:
		return checkf(fail, name, "GPM fails for user %d: %v", user, err)
	}
	figures := map[string]float64{}
	for _, value := range reading.Levels {
		figures[record.Metrics[value.Metric].Name] = value.Value
	}
	return checkf(passIf(len(figures) > 0), name, "GPM gives user %d %d metrics", user, len(figures)).with(figures)
}

func nameOf(device gpu.Device) string {
	if device.Sharing == record.SharedMIG {
		return fmt.Sprintf("GPU %d slice %d/%d", device.Index, device.GPUInstance, device.ComputeInstance)
	}
	return fmt.Sprintf("GPU %d", device.Index)
}
