package nvml

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// NVML wants over 100 ms between two samples. A tick that ran late can leave less than a period before the next.
const gpmPeriod, shortestGPMGap = 200 * time.Millisecond, 110 * time.Millisecond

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
	previousAt     time.Time // zero if there is no previous sample
	latest         []nvml.GpmMetric
	request        *gpmRequest
	givesPCIe      atomic.Bool
}

func (p *profiler) read(r *gpu.Reading) error {
	means, err := p.means(len(gpmMetrics), func(i int) nvml.GpmMetricId { return gpmMetrics[i].id })
	if err != nil {
		p.givesPCIe.Store(false)
	}
	for i, got := range means {
		wanted, valid := gpmMetrics[i], nvml.Return(got.NvmlReturn) == nvml.SUCCESS && !math.IsNaN(got.Value)
		if valid {
			r.Level(wanted.metric, got.Value*wanted.scale)
		}
		if wanted.metric == record.PCIeTx {
			p.givesPCIe.Store(valid && record.PCIeTx.Possible(got.Value*wanted.scale))
		}
	}
	return err
}

// means gives some metrics, the same at each call, between the last two samples. There are none at first.
func (p *profiler) means(count int, id func(int) nvml.GpmMetricId) ([]nvml.GpmMetric, error) {
	if time.Since(p.previousAt) < shortestGPMGap {
		return p.latest, nil
	}
	havePair := !p.previousAt.IsZero()
	p.previousAt, p.latest = time.Time{}, nil
	if err := p.prepare(); err != nil {
		return nil, err
	}
	if err := check(p.takeSample()); err != nil {
		return nil, err
	}
	if havePair {
		for i := range count {
			p.request.metrics[i] = nvml.GpmMetric{MetricId: uint32(id(i)), NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED)}
		}
		if err := check(p.request.compute(count, p.previous, p.next)); err != nil {
			return nil, err
		}
		p.latest = p.request.metrics[:count]
	}
	p.previous, p.next, p.previousAt = p.next, p.previous, time.Now()
	return p.latest, nil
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
