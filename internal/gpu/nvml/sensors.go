package nvml

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// Each read of PCIe throughput blocks for 40 ms.
	pciePeriod = 30 * time.Second
	// Limits and video engines seldom matter from one second to the next.
	rarePeriod = 5 * time.Second
)

// target is what a device's sensors ask. A slice has its own memory, and its card's power and clocks.
type target struct {
	card, self nvml.Device
	isSlice    bool
	instance   int
	// sharesModule is set beside a Grace CPU, which the energy counter includes and the power reading does not.
	sharesModule bool
}

func (d *driver) sensors(t target) []gpu.Sensor {
	profile := &profiler{driver: d, target: t}
	sensors := []gpu.Sensor{
		{Name: "utilization", Read: t.utilization},
		{Name: "memory", Read: t.memory},
		{Name: "power", Period: gpu.PowerPeriod, Delicate: true, Read: level(record.Power, 1000, t.card.GetPowerUsage)},
		{Name: "energy", Period: gpu.PowerPeriod, Delicate: true, Read: t.energy},
		{Name: "power limit", Period: rarePeriod, Read: level(record.PowerLimit, 1000, t.powerLimit)},
		{Name: "temperature", Period: gpu.StatusPeriod, Read: level(record.Temp, 1, t.temperature)},
		{Name: "SM clock", Period: gpu.StatusPeriod, Read: level(record.SMClock, 1, t.clock(nvml.CLOCK_SM))},
		{Name: "memory clock", Period: gpu.DetailPeriod, Read: level(record.MemClock, 1, t.clock(nvml.CLOCK_MEM))},
		{Name: "clock events", Period: gpu.StatusPeriod, Read: level(record.ClockEvents, 1, t.clockEvents)},
		{Name: "health counters", Period: gpu.DetailPeriod, AtEnd: true, Read: fieldReader(t.card, healthFields)},
		{Name: "Xid events", Period: gpu.DetailPeriod, AtEnd: true, Read: (&xidWatch{driver: d, target: t}).read},
	}
	// Links and video engines belong to the card, so a slice would report its neighbours' use.
	if !t.isSlice {
		sensors = append(sensors,
			gpu.Sensor{
				Name: "encoder", Period: rarePeriod,
				Read: level(record.EncoderUtil, 1, withoutPeriod(t.card.GetEncoderUtilization)),
			},
			gpu.Sensor{
				Name: "decoder", Period: rarePeriod,
				Read: level(record.DecoderUtil, 1, withoutPeriod(t.card.GetDecoderUtilization)),
			},
			gpu.Sensor{Name: "NVLink", Period: gpu.StatusPeriod, Read: nvlinkReader(t.card)},
			gpu.Sensor{Name: "PCIe", Period: pciePeriod, Slow: true, Read: func(r *gpu.Reading) error {
				if profile.givesPCIe.Load() {
					return nil
				}
				return t.pcie(r)
			}},
		)
	}
	// Last, so that its link rates replace the others.
	return append(sensors, gpu.Sensor{Name: "GPM", Period: gpmPeriod, Delicate: true, Read: profile.read})
}

func level[T uint32 | uint64](
	metric record.Metric, perUnit float64, query func() (T, nvml.Return),
) func(*gpu.Reading) error {
	return func(r *gpu.Reading) error {
		value, code := query()
		if code == nvml.SUCCESS {
			r.Level(metric, float64(value)/perUnit)
		}
		return check(code)
	}
}

func withoutPeriod(query func() (uint32, uint32, nvml.Return)) func() (uint32, nvml.Return) {
	return func() (uint32, nvml.Return) {
		value, _, code := query()
		return value, code
	}
}

func (t target) utilization(r *gpu.Reading) error {
	rates, code := t.self.GetUtilizationRates()
	if code == nvml.SUCCESS {
		r.Level(record.GPUUtil, float64(rates.Gpu))
		r.Level(record.MemUtil, float64(rates.Memory))
	}
	return check(code)
}

func (t target) memory(r *gpu.Reading) error {
	info, code := t.self.GetMemoryInfo_v2()
	if lacking(code) {
		var old nvml.Memory
		old, code = t.self.GetMemoryInfo()
		if code == nvml.SUCCESS {
			info = nvml.Memory_v2{Total: old.Total, Used: old.Used}
			r.Events = append(r.Events, record.Event{Cause: record.CauseOldMemoryQuery}.Worded())
		}
	}
	if code == nvml.SUCCESS && info.Total > 0 {
		r.Level(record.MemUsed, gpu.MiB(info.Used))
		r.Level(record.MemTotal, gpu.MiB(info.Total))
	}
	return check(code)
}

func (t target) energy(r *gpu.Reading) error {
	if t.sharesModule {
		return errModuleEnergy
	}
	millijoules, code := t.card.GetTotalEnergyConsumption()
	if code == nvml.SUCCESS {
		r.Total(record.Energy, float64(millijoules)/1000)
	}
	return check(code)
}

func (t target) powerLimit() (uint32, nvml.Return) {
	limit, code := t.card.GetEnforcedPowerLimit()
	if lacking(code) {
		return t.card.GetPowerManagementLimit()
	}
	return limit, code
}

func (t target) temperature() (uint32, nvml.Return) {
	celsius, code := t.card.GetTemperature(nvml.TEMPERATURE_GPU)
	if lacking(code) { // deprecated in CUDA 13
		reading, code := t.card.GetTemperatureV().V1()
		return uint32(max(0, reading.Temperature)), code
	}
	return celsius, code
}

func (t target) clock(which nvml.ClockType) func() (uint32, nvml.Return) {
	return func() (uint32, nvml.Return) { return t.card.GetClockInfo(which) }
}

func (t target) clockEvents() (uint64, nvml.Return) {
	mask, code := t.card.GetCurrentClocksEventReasons()
	if lacking(code) {
		return t.card.GetCurrentClocksThrottleReasons()
	}
	return mask, code
}

func (t target) pcie(r *gpu.Reading) error {
	sent, code := t.card.GetPcieThroughput(nvml.PCIE_UTIL_TX_BYTES)
	if code != nvml.SUCCESS {
		return check(code)
	}
	r.Level(record.PCIeTx, float64(sent))
	received, code := t.card.GetPcieThroughput(nvml.PCIE_UTIL_RX_BYTES)
	if code == nvml.SUCCESS {
		r.Level(record.PCIeRx, float64(received))
	}
	return check(code)
}
