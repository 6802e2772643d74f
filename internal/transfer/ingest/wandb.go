package ingest

import (
	"regexp"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// wandbDialect is Weights & Biases' system metrics: run.history(stream="system"), or a chart's export.
var wandbDialect = dialect{format: "Weights & Biases", column: wandbColumn}

// wandbName has the run, in a chart's export; then whether the GPU is one that the run used, the GPU, the metric,
// and the node of a shared run.
var wandbName = regexp.MustCompile(`(?i)^(?:(.+) - )?(?:system[./])?gpu\.(process\.)?(\d+)\.([a-z0-9 ]+)(?:/l:(.+))?$`)

var wandbNames = vocabulary{}.
	add(column{role: timeRole}, "timestamp wall_time runtime relative_time").
	measure(record.GPUUtil, "gpu").
	measure(record.MemUtil, "memory").
	measure(record.MemUsed, "memoryAllocatedBytes:b").
	measure(record.Temp, "temp").
	measure(record.Power, "powerWatts").
	measure(record.PowerLimit, "enforcedPowerLimitWatts").
	measure(energyCounter, "energyJoules").
	measure(record.SMClock, "smClock graphicsClock").
	measure(record.MemClock, "memoryClock").
	measure(record.EncoderUtil, "encoderUtilization").
	measure(correctedCounter, "correctedMemoryErrors").
	measure(uncorrectedCounter, "uncorrectedMemoryErrors").
	measure(record.SMActive, "smActive").
	measure(record.SMOccupancy, "smOccupancy").
	measure(record.TensorActive, "pipeTensorActive").
	measure(record.DRAMActive, "dramActive").
	measure(record.FP64Active, "pipeFp64Active").
	measure(record.FP32Active, "pipeFp32Active").
	measure(record.FP16Active, "pipeFp16Active").
	measure(record.PCIeTx, "pcieTxBytes:b/s").
	measure(record.PCIeRx, "pcieRxBytes:b/s").
	measure(record.NVLinkTx, "nvlinkTxBytes:b/s").
	measure(record.NVLinkRx, "nvlinkRxBytes:b/s")

func wandbColumn(name string) column {
	parts := wandbName.FindStringSubmatch(name)
	if parts == nil {
		return timeColumn(name, wandbNames)
	}
	run, node := parts[1], parts[5]
	meaning := gpuColumn(wandbNames[squash(parts[4])], parts[3])
	if strings.HasSuffix(node, "__MIN") || strings.HasSuffix(node, "__MAX") {
		return column{}
	}
	if parts[2] != "" { // it repeats the card's reading
		meaning.rank += len(wandbNames)
	}
	var origin labels
	if node != "" {
		origin = origin.with(nodeLabel, []byte(node))
	}
	meaning.origin = string(origin.withRun([]byte(run), []byte(run)))
	return meaning
}
