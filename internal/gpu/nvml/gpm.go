package nvml

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// gpmPeriod is safely above the 100 ms that NVML wants between two samples.
const gpmPeriod = 200 * time.Millisecond

var gpmMetrics = []struct {
	id     nvml.GpmMetricId
	metric record.Metric
	scale  float64
}{
	{nvml.GPM_METRIC_SM_UTIL, record.SMActive, 1},
	{nvml.GPM_METRIC_SM_OCCUPANCY, record.SMOccupancy, 1},
	{nvml.GPM_METRIC_ANY_TENSOR_UTIL, record.TensorActive, 1},
	{nvml.GPM_METRIC_DRAM_BW_UTIL, record.DRAMActive, 1},
	{nvml.GPM_METRIC_FP64_UTIL, record.FP64Active, 1},
	{nvml.GPM_METRIC_FP32_UTIL, record.FP32Active, 1},
	{nvml.GPM_METRIC_FP16_UTIL, record.FP16Active, 1},
	{nvml.GPM_METRIC_PCIE_TX_PER_SEC, record.PCIeTx, 1024},
	{nvml.GPM_METRIC_PCIE_RX_PER_SEC, record.PCIeRx, 1024},
	{nvml.GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC, record.NVLinkTx, 1},
	{nvml.GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC, record.NVLinkRx, 1},
}

// profiler reads GPM, whose metrics are means between two samples.
type profiler struct {
	driver *driver
	target
	previous, next nvml.GpmSample
	havePrevious   bool
	request        *gpmRequest
	givesPCIe      atomic.Bool
}

func (p *profiler) read(r *gpu.Reading) error {
	err := p.measure(r)
	if err != nil {
		p.havePrevious = false
		p.givesPCIe.Store(false)
	}
	return err
}

func (p *profiler) measure(r *gpu.Reading) error {
	if err := p.prepare(); err != nil {
		return err
	}
	if err := check(p.takeSample()); err != nil {
		return err
	}
	first, second, havePair := p.previous, p.next, p.havePrevious
	p.previous, p.next, p.havePrevious = second, first, true
	if !havePair {
		return nil
	}
	for i, wanted := range gpmMetrics {
		p.request.metrics[i] = nvml.GpmMetric{MetricId: uint32(wanted.id), NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED)}
	}
	if err := check(p.request.compute(len(gpmMetrics), first, second)); err != nil {
		return err
	}
	for i, wanted := range gpmMetrics {
		got := p.request.metrics[i]
		valid := nvml.Return(got.NvmlReturn) == nvml.SUCCESS && !math.IsNaN(got.Value)
		if valid {
			r.Level(wanted.metric, got.Value*wanted.scale)
		}
		if wanted.metric == record.PCIeTx {
			p.givesPCIe.Store(valid && record.PCIeTx.Possible(got.Value*wanted.scale))
		}
	}
	return nil
}

func (p *profiler) takeSample() nvml.Return {
	if p.isSlice {
		return p.card.GpmMigSampleGet(p.instance, p.next)
	}
	return p.card.GpmSampleGet(p.next)
}

func (p *profiler) prepare() error {
	if p.driver.NoGPM {
		return errGPMOff
	}
	if p.request != nil {
		return nil
	}
	support, code := p.card.GpmQueryDeviceSupport()
	if err := check(code); err != nil {
		return err
	} else if support.IsSupportedDevice == 0 {
		return Error(nvml.ERROR_NOT_SUPPORTED)
	}
	for _, slot := range []*nvml.GpmSample{&p.previous, &p.next} {
		if *slot != nil {
			continue
		}
		sample, code := nvml.GpmSampleAlloc()
		if err := check(code); err != nil {
			return err
		}
		*slot = sample
		p.driver.atClose(func() { _ = sample.Free() })
	}
	p.request = newGPMRequest()
	p.driver.atClose(p.request.free)
	return nil
}
