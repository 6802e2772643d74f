package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	ournvml "github.com/gpuwrap/gpuwrap/internal/gpu/nvml"
)

// roundPause is above the 100 ms that power and GPM need between reads.
const roundPause = 120 * time.Millisecond

func (s *survey) timeCalls(ctx context.Context) []Check {
	if !s.isNVIDIA() {
		return []Check{checkf(skip, "all", "these GPUs have no NVML; logs/doctor.out has the time of each sensor")}
	}
	return s.probe(ctx, "calls", "calls", s.scaled(5*time.Second))
}

// stopwatch keeps each call's times, in the order of first use.
type stopwatch struct {
	names []string
	times map[string][]float64 // µs
	codes map[string]nvml.Return
}

func (w *stopwatch) time(name string, call func() nvml.Return) bool {
	trace("the last call was nvml%s", name)
	began := time.Now()
	code := call()
	elapsed := time.Since(began)
	if !slices.Contains(w.names, name) {
		w.names = append(w.names, name)
	}
	w.times[name] = append(w.times[name], float64(elapsed.Nanoseconds())/1000)
	if last, seen := w.codes[name]; !seen || last != nvml.SUCCESS {
		w.codes[name] = code
	}
	return code == nvml.SUCCESS
}

// timed is stopwatch.time for a call with a result.
func timed[T any](w *stopwatch, name string, call func() (T, nvml.Return)) (value T, ok bool) {
	ok = w.time(name, func() (code nvml.Return) { value, code = call(); return code })
	return value, ok
}

func dropSecond[T, U any](call func() (T, U, nvml.Return)) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { value, _, code := call(); return value, code }
}

func given[A, T any](call func(A) (T, nvml.Return), argument A) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { return call(argument) }
}

func (w *stopwatch) flush() {
	for _, name := range w.names {
		times := w.times[name]
		detail := fmt.Sprintf("median %.1f µs, longest %.1f µs, of %d", quantile(times, 0.5),
			slices.Max(times), len(times))
		if code := w.codes[name]; code != nvml.SUCCESS {
			detail += "; " + ournvml.Error(code).Error()
		}
		emit(checkf(note, "nvml"+name, "%s", detail).with(map[string]float64{
			"median_us": quantile(times, 0.5), "max_us": slices.Max(times), "calls": float64(len(times)),
			"nvml_code": float64(w.codes[name])}))
	}
	w.names = nil
}

// probeCalls times every call that gpuwrap makes, on the first card that answers.
func probeCalls(length time.Duration) error {
	w := &stopwatch{times: map[string][]float64{}, codes: map[string]nvml.Return{}}
	defer w.flush()
	if !w.time("Init", nvml.Init) {
		return ournvml.Error(w.codes["Init"])
	}
	timed(w, "SystemGetDriverVersion", nvml.SystemGetDriverVersion)
	count, _ := timed(w, "DeviceGetCount", nvml.DeviceGetCount)
	for index := range count {
		if card, ok := timed(w, "DeviceGetHandleByIndex", given(nvml.DeviceGetHandleByIndex, index)); ok {
			instance := w.identify(card)
			w.flush()
			w.repeat(card, instance, length)
			w.time("Shutdown", nvml.Shutdown)
			return nil
		}
	}
	return fmt.Errorf("none of the %d cards answers", count)
}

// identify returns the GPU instance of the card's first slice, or -1.
func (w *stopwatch) identify(card nvml.Device) int {
	timed(w, "DeviceGetUUID", card.GetUUID)
	timed(w, "DeviceGetName", card.GetName)
	timed(w, "DeviceGetPciInfo", card.GetPciInfo)
	timed(w, "DeviceGetMinorNumber", card.GetMinorNumber)
	timed(w, "DeviceGetPowerManagementDefaultLimit", card.GetPowerManagementDefaultLimit)
	timed(w, "DeviceGetTemperatureThreshold", given(card.GetTemperatureThreshold, nvml.TEMPERATURE_THRESHOLD_GPU_MAX))
	timed(w, "DeviceGetMarginTemperature", card.GetMarginTemperature)
	if mode, ok := timed(w, "DeviceGetMigMode", dropSecond(card.GetMigMode)); !ok || mode != nvml.DEVICE_MIG_ENABLE {
		return -1
	}
	count, _ := timed(w, "DeviceGetMaxMigDeviceCount", card.GetMaxMigDeviceCount)
	for position := range count {
		if slice, ok := timed(w, "DeviceGetMigDeviceHandleByIndex",
			given(card.GetMigDeviceHandleByIndex, position)); ok {
			timed(w, "DeviceGetComputeInstanceId", slice.GetComputeInstanceId)
			instance, _ := timed(w, "DeviceGetGpuInstanceId", slice.GetGpuInstanceId)
			if handle, ok := timed(w, "DeviceGetGpuInstanceById", given(card.GetGpuInstanceById, instance)); ok {
				timed(w, "GpuInstanceGetInfo", handle.GetInfo)
			}
			return instance
		}
	}
	return -1
}

func (w *stopwatch) repeat(card nvml.Device, instance int, length time.Duration) {
	set, haveSet := timed(w, "EventSetCreate", nvml.EventSetCreate)
	watching := haveSet && w.time("DeviceRegisterEvents", func() nvml.Return {
		return card.RegisterEvents(nvml.EventTypeXidCriticalError, set)
	})
	var samples []nvml.GpmSample
	if w.hasGPM(card) {
		for range 2 {
			if sample, ok := timed(w, "GpmSampleAlloc", nvml.GpmSampleAlloc); ok {
				samples = append(samples, sample)
			}
		}
	}
	havePrevious := false
	for round, end := 0, time.Now().Add(length); round < 2 || time.Now().Before(end); round++ {
		w.readSensors(card)
		if watching {
			w.time("EventSetWait", func() nvml.Return {
				if _, code := set.Wait(0); code != nvml.ERROR_TIMEOUT { // which means no Xid
					return code
				}
				return nvml.SUCCESS
			})
		}
		if len(samples) == 2 {
			slices.Reverse(samples)
			havePrevious = w.readGPM(card, instance, samples, havePrevious)
		}
		time.Sleep(roundPause)
	}
	for _, sample := range samples {
		w.time("GpmSampleFree", sample.Free)
	}
	if haveSet {
		w.time("EventSetFree", set.Free)
	}
}

func (w *stopwatch) hasGPM(card nvml.Device) bool {
	if settings, _ := config.Load(); settings.NoGPM {
		return false
	}
	support, ok := timed(w, "GpmQueryDeviceSupport", card.GpmQueryDeviceSupport)
	return ok && support.IsSupportedDevice != 0
}

func (w *stopwatch) readSensors(card nvml.Device) {
	timed(w, "DeviceGetUtilizationRates", card.GetUtilizationRates)
	timed(w, "DeviceGetMemoryInfo", card.GetMemoryInfo)
	timed(w, "DeviceGetMemoryInfo_v2", card.GetMemoryInfo_v2)
	timed(w, "DeviceGetPowerUsage", card.GetPowerUsage)
	timed(w, "DeviceGetTotalEnergyConsumption", card.GetTotalEnergyConsumption)
	timed(w, "DeviceGetEnforcedPowerLimit", card.GetEnforcedPowerLimit)
	timed(w, "DeviceGetPowerManagementLimit", card.GetPowerManagementLimit)
	timed(w, "DeviceGetTemperature", given(card.GetTemperature, nvml.TEMPERATURE_GPU))
	timed(w, "DeviceGetTemperatureV", card.GetTemperatureV().V1)
	timed(w, "DeviceGetClockInfo (SM)", given(card.GetClockInfo, nvml.CLOCK_SM))
	timed(w, "DeviceGetClockInfo (memory)", given(card.GetClockInfo, nvml.CLOCK_MEM))
	timed(w, "DeviceGetCurrentClocksEventReasons", card.GetCurrentClocksEventReasons)
	timed(w, "DeviceGetCurrentClocksThrottleReasons", card.GetCurrentClocksThrottleReasons)
	timed(w, "DeviceGetEncoderUtilization", dropSecond(card.GetEncoderUtilization))
	timed(w, "DeviceGetDecoderUtilization", dropSecond(card.GetDecoderUtilization))
	timed(w, "DeviceGetPcieThroughput", given(card.GetPcieThroughput, nvml.PCIE_UTIL_TX_BYTES))
	timed(w, "DeviceGetComputeRunningProcesses", card.GetComputeRunningProcesses)
	timed(w, "DeviceGetMPSComputeRunningProcesses", card.GetMPSComputeRunningProcesses)
	w.readFields(card, "health", 0, nvml.FI_DEV_MEMORY_TEMP, nvml.FI_DEV_ECC_SBE_VOL_TOTAL,
		nvml.FI_DEV_ECC_DBE_VOL_TOTAL,
		nvml.FI_DEV_REMAPPED_COR, nvml.FI_DEV_REMAPPED_UNC, nvml.FI_DEV_PCIE_REPLAY_COUNTER)
	w.readFields(card, "all NVLinks", math.MaxUint32, nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
		nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX)
	w.readFields(card, "one NVLink5 link", 0, nvml.FI_DEV_NVLINK_COUNT_XMIT_BYTES, nvml.FI_DEV_NVLINK_COUNT_RCV_BYTES)
}

func (w *stopwatch) readFields(card nvml.Device, what string, scope uint32, ids ...uint32) {
	batch := make([]nvml.FieldValue, len(ids))
	for i, id := range ids {
		batch[i] = nvml.FieldValue{FieldId: id, ScopeId: scope}
	}
	w.time("DeviceGetFieldValues ("+what+")", func() nvml.Return {
		code := card.GetFieldValues(batch)
		if code == nvml.SUCCESS && !slices.ContainsFunc(batch, func(f nvml.FieldValue) bool {
			return f.NvmlReturn == uint32(nvml.SUCCESS)
		}) {
			return nvml.Return(batch[0].NvmlReturn)
		}
		return code
	})
}

func (w *stopwatch) readGPM(
	card nvml.Device, instance int, samples []nvml.GpmSample, havePrevious bool,
) (sampled bool) {
	if instance < 0 {
		sampled = w.time("GpmSampleGet", func() nvml.Return { return card.GpmSampleGet(samples[1]) })
	} else {
		sampled = w.time("GpmMigSampleGet", func() nvml.Return { return card.GpmMigSampleGet(instance, samples[1]) })
	}
	if sampled && havePrevious {
		request := &nvml.GpmMetricsGetType{Sample1: samples[0], Sample2: samples[1]}
		for _, id := range slices.Concat(gpmIDs(),
			[]nvml.GpmMetricId{nvml.GPM_METRIC_PCIE_TX_PER_SEC, nvml.GPM_METRIC_PCIE_RX_PER_SEC,
				nvml.GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC, nvml.GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC}) {
			request.Metrics[request.NumMetrics].MetricId = uint32(id)
			request.NumMetrics++
		}
		w.time("GpmMetricsGet", func() nvml.Return { return nvml.GpmMetricsGet(request) })
	}
	return sampled
}
