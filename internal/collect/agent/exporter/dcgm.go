package exporter

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// field is one of dcgm-exporter's default metrics. Its type is dcgm-exporter's too, even where that is wrong.
type field struct {
	name  string
	kind  prometheus.ValueType
	help  string
	value getter
}

type getter func(Reading) (value float64, known bool)

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

var fields = []field{
	{"DCGM_FI_DEV_SM_CLOCK", gauge, "SM clock, in MHz.", column(record.SMClock)},
	{"DCGM_FI_DEV_MEM_CLOCK", gauge, "Memory clock, in MHz.", column(record.MemClock)},
	{"DCGM_FI_DEV_GPU_TEMP", gauge, "GPU temperature, in degrees Celsius.", column(record.Temp)},
	{"DCGM_FI_DEV_MEMORY_TEMP", gauge, "Memory temperature, in degrees Celsius.", column(record.MemTemp)},
	{"DCGM_FI_DEV_POWER_USAGE", gauge, "Power draw of the whole card, in W.", column(record.Power)},
	{
		"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", counter,
		"Energy that the card has used since the driver was loaded, in mJ.", extra(gpu.EnergyTotalMJ).then(math.Round),
	},
	{"DCGM_FI_DEV_PCIE_REPLAY_COUNTER", counter, "PCIe replays.", extra(gpu.PCIeReplaysTotal)},
	{"DCGM_FI_DEV_GPU_UTIL", gauge, "Share of time with any kernel running, in percent.", column(record.GPUUtil)},
	{
		"DCGM_FI_DEV_MEM_COPY_UTIL", gauge, "Share of time spent reading or writing GPU memory, in percent.",
		column(record.MemUtil),
	},
	{"DCGM_FI_DEV_ENC_UTIL", gauge, "Video encoder use, in percent.", column(record.EncoderUtil)},
	{"DCGM_FI_DEV_DEC_UTIL", gauge, "Video decoder use, in percent.", column(record.DecoderUtil)},
	{"DCGM_FI_DEV_XID_ERRORS", gauge, "The code of the last Xid error since the agent started, or 0.", lastXid},
	{"DCGM_FI_DEV_FB_FREE", gauge, "Free GPU memory, in MiB.", extra(gpu.MemFreeMiB).then(math.Floor)},
	{"DCGM_FI_DEV_FB_USED", gauge, "GPU memory in use, in MiB.", column(record.MemUsed).then(math.Floor)},
	{
		"DCGM_FI_DEV_FB_RESERVED", gauge, "GPU memory that the driver reserves, in MiB.",
		extra(gpu.MemReservedMiB).then(math.Floor),
	},
	{
		"DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", counter,
		"NVLink data sent and received, in 1000 KiB/s. A rate, despite its type.", nvlinkRate,
	},
	{"DCGM_FI_DEV_VGPU_LICENSE_STATUS", gauge, "1 if a vGPU feature is licensed.", extra(gpu.Licensed)},
	{
		"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", counter, "Memory rows remapped after uncorrectable errors.",
		extra(gpu.RemappedUncorrectable),
	},
	{
		"DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", counter, "Memory rows remapped after correctable errors.",
		extra(gpu.RemappedCorrectable),
	},
	{"DCGM_FI_DEV_ROW_REMAP_FAILURE", gauge, "1 if a row could not be remapped.", extra(gpu.RemapFailed)},
	{
		"DCGM_FI_PROF_GR_ENGINE_ACTIVE", gauge, "Share of time with the graphics or compute engine busy, from 0 to 1.",
		extra(gpu.EngineActivePct).then(ratio),
	},
	{
		"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", gauge, "Share of time with the tensor cores busy, from 0 to 1.",
		column(record.TensorActive).then(ratio),
	},
	{
		"DCGM_FI_PROF_DRAM_ACTIVE", gauge, "Share of the memory bandwidth in use, from 0 to 1.",
		column(record.DRAMActive).then(ratio),
	},
	{"DCGM_FI_PROF_PCIE_TX_BYTES", gauge, "PCIe traffic from the GPU, in bytes/s.", column(record.PCIeTx).then(bytes)},
	{"DCGM_FI_PROF_PCIE_RX_BYTES", gauge, "PCIe traffic to the GPU, in bytes/s.", column(record.PCIeRx).then(bytes)},
}

func column(metric record.Metric) getter {
	return func(r Reading) (float64, bool) {
		value, known := r.Values[metric]
		return value, known
	}
}

func extra(which gpu.Extra) getter {
	return func(r Reading) (float64, bool) {
		value, known := r.Extras[which]
		return value, known
	}
}

func (get getter) then(convert func(float64) float64) getter {
	return func(r Reading) (float64, bool) {
		value, known := get(r)
		return convert(value), known
	}
}

func ratio(percent float64) float64 { return percent / 100 }

func bytes(kib float64) float64 { return math.Round(kib * 1024) }

// lastXid is unknown where the driver cannot tell of Xids.
func lastXid(r Reading) (float64, bool) {
	_, watched := r.Values[record.XidErrors]
	return float64(r.LastXid), watched || r.Xids > 0
}

func nvlinkRate(r Reading) (float64, bool) {
	sent, knowSent := r.Values[record.NVLinkTx]
	received, knowReceived := r.Values[record.NVLinkRx]
	return math.Round((sent + received) * 1024 / 1000), knowSent && knowReceived
}
