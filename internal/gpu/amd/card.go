package amd

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// PCI device ids.
const (
	mi250X, mi250 = 0x7408, 0x740c
	mi300A        = 0x74a0
)

// card is a PCI device's sysfs directory and its hwmon directory.
type card struct {
	dir, hwmon  string
	temperature string // the hwmon channel that gives temp_c
	model       uint64
	instinct    bool // MI200 or newer
	unified     bool
}

func openCard(dir, node string, properties map[string]uint64) card {
	c := card{dir: dir, hwmon: filepath.Join(dir, "hwmon", "none")}
	if entries, _ := os.ReadDir(filepath.Join(dir, "hwmon")); len(entries) > 0 {
		c.hwmon = filepath.Join(dir, "hwmon", entries[0].Name())
	}
	target := properties["gfx_target_version"]
	c.model = cmp.Or(properties["device_id"], readHex(filepath.Join(dir, "device")))
	c.instinct = target >= 90010 && target < 100000
	c.temperature = c.temperatureChannel()
	c.unified = c.hasUnifiedMemory(node)
	return c
}

func (c card) temperatureChannel() string {
	channels := []string{c.labelled("edge"), c.labelled("junction"), "temp1"}
	for _, channel := range channels {
		if value, _ := readNumber(filepath.Join(c.hwmon, channel+"_input")); value > 0 {
			return channel
		}
	}
	return cmp.Or(channels...) // none can be read now, as during a reset
}

// labelled finds a temperature's channel by its label, since MI300 has no first channel. It is empty if there is none.
func (c card) labelled(label string) string {
	entries, _ := os.ReadDir(c.hwmon)
	for _, entry := range entries {
		channel, isLabel := strings.CutSuffix(entry.Name(), "_label")
		if isLabel && strings.HasPrefix(channel, "temp") && readText(filepath.Join(c.hwmon, entry.Name())) == label {
			return channel
		}
	}
	return ""
}

// slowdownTemperature is hwmon's critical temperature, which amdgpu sets to the one at which it throttles.
func (c card) slowdownTemperature() *float64 {
	millidegrees, _ := readNumber(filepath.Join(c.hwmon, c.temperature+"_crit"))
	return gpu.SlowdownTemperature(millidegrees / 1e3)
}

func (c card) defaultPowerLimit() *float64 {
	if microwatts, _ := readNumber(filepath.Join(c.hwmon, "power1_cap_default")); microwatts > 0 {
		return record.PowerLimit.IfPossible(microwatts / 1e6)
	}
	return nil
}

// hasUnifiedMemory tells an APU whose jobs live in system memory (GTT), and whose VRAM is a small carve-out or nothing.
func (c card) hasUnifiedMemory(node string) bool {
	const largestCarveOut = 1 << 30
	vram, err := readNumber(filepath.Join(c.dir, "mem_info_vram_total"))
	gtt, _ := readNumber(filepath.Join(c.dir, "mem_info_gtt_total"))
	pool, _ := readProperties(filepath.Join(node, "mem_banks/0/properties")) // what ROCm allocates from
	outgrown := float64(pool["size_in_bytes"]) > 1.5*vram || vram <= largestCarveOut && gtt > 2*vram
	return c.model == mi300A || err == nil && outgrown
}

// die is 0 on a card with one. The driver gives a second die no power and no limit.
func (c card) die() int {
	if c.model != mi250X && c.model != mi250 {
		return 0
	}
	for _, name := range []string{"power1_cap", "power1_average", "power1_input"} {
		if value, _ := readNumber(filepath.Join(c.hwmon, name)); value > 0 {
			return 1
		}
	}
	return 2
}
