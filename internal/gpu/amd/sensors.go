package amd

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Reading error counts makes the driver query the hardware.
const errorCountPeriod = 30 * time.Second

// sensors leaves out load and memory for a partition, since sysfs has them for the whole card only.
func (c card) sensors(partitioned bool) []gpu.Sensor {
	sensors := []gpu.Sensor{
		{Name: "power", Period: gpu.PowerPeriod, Delicate: true,
			Read: nonzeroLevel(record.Power, 1e6, c.hwmon, "power1_average", "power1_input")},
		{Name: "energy", Period: gpu.PowerPeriod, Delicate: true, Read: c.energy},
		{Name: "clock events", Period: gpu.StatusPeriod, Read: c.throttling()},
		{Name: "power limit", Period: gpu.DetailPeriod,
			Read: nonzeroLevel(record.PowerLimit, 1e6, c.hwmon, "power1_cap")},
		{Name: "temperature", Period: gpu.StatusPeriod,
			Read: nonzeroLevel(record.Temp, 1e3, c.hwmon, c.temperature+"_input")},
		{Name: "memory temperature", Period: gpu.DetailPeriod,
			Read: nonzeroLevel(record.MemTemp, 1e3, c.hwmon, c.labelled("mem")+"_input")},
		{Name: "SM clock", Period: gpu.StatusPeriod, Read: level(record.SMClock, 1e6, c.hwmon, "freq1_input")},
		{Name: "memory clock", Period: gpu.DetailPeriod, Read: level(record.MemClock, 1e6, c.hwmon, "freq2_input")},
		{Name: "PCIe replays", Period: gpu.DetailPeriod, AtEnd: true, Read: c.pcieReplays},
		{Name: "ECC", Period: errorCountPeriod, AtEnd: true, Read: c.ecc},
	}
	if partitioned {
		return sensors
	}
	return slices.Concat([]gpu.Sensor{
		{Name: "utilization", Read: level(record.GPUUtil, 1, c.dir, "gpu_busy_percent")},
		{Name: "memory utilization", Read: level(record.MemUtil, 1, c.dir, "mem_busy_percent")},
	}, c.memorySensors(), sensors)
}

// memorySensors gives an APU no total, since it shares its memory with the CPU and with the node's other APUs.
func (c card) memorySensors() []gpu.Sensor {
	if c.unified {
		return []gpu.Sensor{{Name: "memory", Read: level(record.MemUsed, 1<<20, c.dir, "mem_info_gtt_used")}}
	}
	return []gpu.Sensor{
		{Name: "memory", Read: level(record.MemUsed, 1<<20, c.dir, "mem_info_vram_used")},
		{Name: "memory size", Period: errorCountPeriod,
			Read: nonzeroLevel(record.MemTotal, 1<<20, c.dir, "mem_info_vram_total")},
	}
}

func level(metric record.Metric, perUnit float64, dir, name string) func(*gpu.Reading) error {
	path := filepath.Join(dir, name)
	return func(r *gpu.Reading) error {
		value, err := readNumber(path)
		if err == nil {
			r.Level(metric, value/perUnit)
		}
		return err
	}
}

// nonzeroLevel takes the first file with a value other than 0.
// The second die of an MI250 reads 0 for what only the first knows.
func nonzeroLevel(metric record.Metric, perUnit float64, dir string, names ...string) func(*gpu.Reading) error {
	return func(r *gpu.Reading) error {
		failure := gpu.ErrUnsupported
		for _, name := range names {
			value, err := readNumber(filepath.Join(dir, name))
			if err == nil && value != 0 {
				r.Level(metric, value/perUnit)
				return nil
			} else if err != nil && errors.Is(failure, gpu.ErrUnsupported) {
				failure = err
			}
		}
		return failure
	}
}

func (c card) pcieReplays(r *gpu.Reading) error {
	count, err := readNumber(filepath.Join(c.dir, "pcie_replay_count"))
	if err == nil {
		r.Total(record.PCIeReplays, count)
	}
	return err
}

func (c card) ecc(r *gpu.Reading) error {
	counts, err := readProperties(filepath.Join(c.dir, "ras/umc_err_count"))
	for name, metric := range map[string]record.Metric{"ce": record.ECCCorrected, "ue": record.ECCUncorrected} {
		if count, ok := counts[name]; ok {
			r.Total(metric, float64(count))
		}
	}
	return unsupportedIfAbsent(err)
}
