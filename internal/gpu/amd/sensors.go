package amd

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Reading error counts makes the driver query the hardware.
const errorCountPeriod = 30 * time.Second

// card is a PCI device's sysfs directory and its hwmon directory.
type card struct {
	dir, hwmon string
}

func openCard(dir string) card {
	c := card{dir: dir, hwmon: filepath.Join(dir, "hwmon", "none")}
	if entries, _ := os.ReadDir(filepath.Join(dir, "hwmon")); len(entries) > 0 {
		c.hwmon = filepath.Join(dir, "hwmon", entries[0].Name())
	}
	return c
}

func (c card) defaultPowerLimit() *float64 {
	if microwatts, err := readNumber(filepath.Join(c.hwmon, "power1_cap_default")); err == nil && microwatts > 0 {
		return new(microwatts / 1e6)
	}
	return nil
}

// sensors leaves out load and memory for a partition, since sysfs has them for the whole card only.
func (c card) sensors(partitioned bool) []gpu.Sensor {
	sensors := []gpu.Sensor{
		{Name: "power", Period: gpu.PowerPeriod, Delicate: true, Read: positiveLevel(record.Power, 1e6, c.hwmon, "power1_average", "power1_input")},
		{Name: "power limit", Period: gpu.DetailPeriod, Read: positiveLevel(record.PowerLimit, 1e6, c.hwmon, "power1_cap")},
		{Name: "temperature", Period: gpu.StatusPeriod, Read: positiveLevel(record.Temp, 1e3, c.hwmon, c.labelled("edge"), c.labelled("junction"), "temp1_input")},
		{Name: "memory temperature", Period: gpu.DetailPeriod, Read: positiveLevel(record.MemTemp, 1e3, c.hwmon, c.labelled("mem"))},
		{Name: "SM clock", Period: gpu.StatusPeriod, Read: level(record.SMClock, 1e6, c.hwmon, "freq1_input")},
		{Name: "memory clock", Period: gpu.DetailPeriod, Read: level(record.MemClock, 1e6, c.hwmon, "freq2_input")},
		{Name: "PCIe replays", Period: gpu.DetailPeriod, AtEnd: true, Read: c.pcieReplays},
		{Name: "ECC", Period: errorCountPeriod, AtEnd: true, Read: c.ecc},
	}
	if partitioned {
		return sensors
	}
	return append([]gpu.Sensor{
		{Name: "utilization", Read: level(record.GPUUtil, 1, c.dir, "gpu_busy_percent")},
		{Name: "memory utilization", Read: level(record.MemUtil, 1, c.dir, "mem_busy_percent")},
		{Name: "memory", Read: level(record.MemUsed, 1<<20, c.dir, "mem_info_vram_used")},
		{Name: "memory size", Period: errorCountPeriod, Read: positiveLevel(record.MemTotal, 1<<20, c.dir, "mem_info_vram_total")},
	}, sensors...)
}

// labelled finds a temperature by its label: MI300 has no first channel.
func (c card) labelled(label string) string {
	entries, _ := os.ReadDir(c.hwmon)
	for _, entry := range entries {
		if channel, ok := strings.CutSuffix(entry.Name(), "_label"); ok && strings.HasPrefix(channel, "temp") && readText(filepath.Join(c.hwmon, entry.Name())) == label {
			return channel + "_input"
		}
	}
	return "absent"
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

// positiveLevel takes the first file with a value above 0. The second die of an MI250 reads 0 for what only the first knows.
func positiveLevel(metric record.Metric, perUnit float64, dir string, names ...string) func(*gpu.Reading) error {
	return func(r *gpu.Reading) error {
		failure := gpu.ErrUnsupported
		for _, name := range names {
			value, err := readNumber(filepath.Join(dir, name))
			if err == nil && value > 0 {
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
