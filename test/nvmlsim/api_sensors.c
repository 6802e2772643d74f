// NVML's calls for readings that every driver has.
#include "sim.h"

#include <math.h>

#define LOAD sim_load_at(card, sim_now())

static nvmlReturn_t give(unsigned *out, double value) {
  if (isnan(value)) return NVML_ERROR_NOT_SUPPORTED;
  *out = lround(value);
  return NVML_SUCCESS;
}

// Defines a call that gives one number.
#define READING(function, value)                               \
  nvmlReturn_t function(nvmlDevice_t device, unsigned *out) {  \
    ENTER(device);                                             \
    return give(out, value);                                   \
  }
READING(nvmlDeviceGetPowerUsage, LOAD.power * 1000)
READING(nvmlDeviceGetEnforcedPowerLimit, card->model.limit * 1000)
READING(nvmlDeviceGetPowerManagementLimit, card->model.limit * 1000)
READING(nvmlDeviceGetPowerManagementDefaultLimit, card->model.limit * 1000)

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
  ENTER(device);
  if (card->slice_count && sim_mig_enabled(card)) return NVML_ERROR_NOT_SUPPORTED;
  struct load load = LOAD;
  rates->memory = isnan(load.mem_util) ? 0 : lround(load.mem_util);
  return give(&rates->gpu, load.util);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  ENTER(device);
  double used = LOAD.mem + card->model.reserved;
  if (isnan(used + d->mem_total)) return NVML_ERROR_NOT_SUPPORTED;
  *memory = (nvmlMemory_t){.total = d->mem_total * 1048576, .used = used * 1048576,
      .free = fmax(0, d->mem_total - used) * 1048576};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius) {
  ENTER(device);
  return give(celsius, LOAD.temp);
}

// NVML's header says that newer cards will lose this call. Here Blackwell has.
nvmlReturn_t nvmlDeviceGetTemperatureThreshold(nvmlDevice_t device, nvmlTemperatureThresholds_t which,
    unsigned *celsius) {
  ENTER(device);
  if (card->model.compute_major >= 10) return NVML_ERROR_NOT_SUPPORTED;
  if (which == NVML_TEMPERATURE_THRESHOLD_GPU_MAX) return give(celsius, card->model.slowdown_temp);
  return give(celsius, which == NVML_TEMPERATURE_THRESHOLD_SLOWDOWN ? card->model.slowdown_temp + 2 : NAN);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
  ENTER(device);
  return give(mhz, type == NVML_CLOCK_MEM ? card->model.mem_clock : LOAD.clock);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *mask) {
  ENTER(device);
  *mask = LOAD.mask;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) {
  ENTER(device);
  *period = 200000;
  return give(percent, 0);
}

nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *percent, unsigned *period) {
  ENTER(device);
  *period = 200000;
  return give(percent, LOAD.util / 10);
}

// A scenario's pcie is traffic to the GPU in MiB/s. A quarter as much comes back.
nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t counter, unsigned *kib) {
  ENTER(device);
  return give(kib, LOAD.pcie * (counter == NVML_PCIE_UTIL_RX_BYTES ? 1024 : 256));
}

// Retired in real drivers. Only the benchmarks' baseline calls it.
nvmlReturn_t nvmlDeviceGetNvLinkUtilizationCounter(nvmlDevice_t device, unsigned link, unsigned counter,
    unsigned long long *rx, unsigned long long *tx) {
  ENTER(device);
  return NVML_ERROR_NOT_SUPPORTED;
}
