package ingest

import "github.com/gpuwrap/gpuwrap/internal/record"

// amdSMIDialect is amd-smi metric --csv and amd-smi monitor --csv. In the first, mem is a temperature.
var (
	amdSMIDialect = dialect{format: "amd-smi CSV", vendor: "amd",
		wrote: func(has func(string) bool) bool {
			return has("gfx") && !has("gfx version") || has("socket_power") || has("hotspot") || has("used_vram")
		},
		adapt: func(y *layout) {
			if at := y.position("mem"); at >= 0 && y.meanings[at].rank >= 0 {
				y.meanings[at] = column{role: measureRole, slot: record.MemUtil, scale: 1}
				if y.position("edge") >= 0 || y.position("hotspot") >= 0 {
					y.meanings[at].slot = record.MemTemp
				}
				y.arrange()
			}
		},
		names: vocabulary{}.measure(record.GPUUtil, "gfx gfx_util").measure(record.EncoderUtil, "encoder").measure(
			record.DecoderUtil, "decoder").
			measure(record.PowerLimit, "max_power").measure(energyCounter, "total_energy_consumption").
			measure(correctedCounter, "total_correctable_count single_bit_ecc").measure(uncorrectedCounter,
			"total_uncorrectable_count double_bit_ecc").
			measure(replayCounter, "replay_count pcie_replay"),
	}
	rocmSMIDialect = dialect{format: "rocm-smi CSV", vendor: "amd", wrote: func(has func(string) bool) bool {
		return has("device") && (has("GPU use") || has("Temperature (Sensor") || has("VRAM Total") ||
			has("Average Graphics") || has("Current Socket"))
	}}
)

func addAMDNames(v vocabulary) {
	v.label(uuidLabel, "unique_id")
	v.label(busLabel, "pci_bus bdf")
	v.label(nameLabel, "card_series market_name")
	v.measure(record.GPUUtil, "gfx_activity gfx_usage")
	v.measure(record.MemUtil, "umc_activity gpu_memory_read/write_activity gpu_memory_use")
	v.measure(record.MemUsed, "vram_total_used_memory:b")
	v.measure(record.MemTotal, "vram_total_memory:b")
	v.measure(record.Temp, "edge temperature_sensor_edge hotspot hotspot_temperature temperature_sensor_junction")
	v.measure(record.MemTemp, "temperature_sensor_memory")
	v.measure(record.Power, "socket_power current_socket_power average_socket_power "+
		"current_socket_graphics_package_power average_graphics_package_power")
	v.measure(record.PowerLimit, "max_graphics_package_power")
	v.measure(energyCounter, "accumulated_energy:uj")
	v.measure(record.SMClock, "gfx_0_clk gfx_clk gfx_clock")
	v.measure(record.MemClock, "mem_0_clk mem_clk")
}
