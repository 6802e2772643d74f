// NVML's newer calls. Built without this file, the library stands for an old driver that lacks the symbols.
#include "sim.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  ENTER(device);
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  double used = sim_load_at(card, sim_now()).mem;
  if (isnan(used + d->mem_total)) return NVML_ERROR_NOT_SUPPORTED;
  memory->total = d->mem_total * 1048576;
  memory->reserved = card->model.reserved * 1048576;
  memory->used = used * 1048576;
  memory->free = fmax(0, d->mem_total - used - card->model.reserved) * 1048576;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules) {
  ENTER(device);
  double joules = sim_joules(card, sim_now());
  if (isnan(joules)) return NVML_ERROR_NOT_SUPPORTED;
  *millijoules = llround(joules * 1000);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *mask) {
  ENTER(device);
  *mask = sim_load_at(card, sim_now()).mask;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t *margin) {
  ENTER(device);
  double celsius = card->model.slowdown_temp - sim_load_at(card, sim_now()).temp;
  if (isnan(celsius) || card->model.compute_major < 9) return NVML_ERROR_NOT_SUPPORTED;
  margin->marginTemperature = lround(celsius);
  return NVML_SUCCESS;
}

static double milliwatts(const struct card *card, unsigned scope, double t) {
  double watts = sim_load_at(card, t).power;
  if (scope == NVML_POWER_SCOPE_GPU) return watts * 1000;
  return scope == NVML_POWER_SCOPE_MODULE && card->model.cpu_power ? (watts + card->model.cpu_power) * 1000 : NAN;
}

// A scenario's nvlink is traffic sent, spread over the links. Half as much is received.
static double link_mib(const struct card *card, unsigned scope, int sent, double t) {
  if (card->model.links == 0 || (scope != UINT_MAX && scope >= (unsigned)card->model.links)) return NAN;
  return sim_nvlink_mib(card, t) / (sent ? 1 : 2) / (scope == UINT_MAX ? 1 : card->model.links);
}

static double field(const struct card *card, unsigned id, unsigned scope, double t) {
  int nvlink5 = !strcmp(card->model.key, "b200");
  switch (id) {
  case NVML_FI_DEV_POWER_INSTANT: return milliwatts(card, scope, t);
  case NVML_FI_DEV_MEMORY_TEMP: return card->model.links ? sim_load_at(card, t).temp + 6 : 0;
  case NVML_FI_DEV_ECC_SBE_VOL_TOTAL: return sim_event_total(card, "ecc_corrected", t);
  case NVML_FI_DEV_ECC_DBE_VOL_TOTAL: return sim_event_total(card, "ecc_uncorrected", t);
  case NVML_FI_DEV_REMAPPED_COR: return sim_event_total(card, "rows_remapped", t);
  case NVML_FI_DEV_REMAPPED_UNC:
  case NVML_FI_DEV_REMAPPED_FAILURE: return 0;
  case NVML_FI_DEV_PCIE_REPLAY_COUNTER: return sim_event_total(card, "pcie_replays", t);
  case NVML_FI_DEV_NVLINK_LINK_COUNT: return card->model.links;
  case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX:
  case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX:
    return nvlink5 ? NAN : link_mib(card, scope, id == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, t) * 1024;
  case NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES:
  case NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES:
    return nvlink5 && scope != UINT_MAX
        ? link_mib(card, scope, id == NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES, t) * 1048576 : NAN;
  default: return NAN;
  }
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *values) {
  ENTER(device);
  double t = sim_now();
  for (nvmlFieldValue_t *v = values; v < values + count; v++) {
    double value = field(card, v->fieldId, v->scopeId, t);
    v->nvmlReturn = isnan(value) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    v->value.ullVal = isnan(value) ? 0 : value;
    v->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    if (v->fieldId == NVML_FI_DEV_MEMORY_TEMP) { // the rest of the union is not the value's
      v->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
      v->value.ullVal |= 0xdeadULL << 32;
    }
  }
  return NVML_SUCCESS;
}

struct gpm_sample {
  const struct card *card;
  double at;
};

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
  ENTER(device);
  support->isSupportedDevice = card->model.has_gpm;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
  sample->handle = calloc(1, sizeof(struct gpm_sample));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
  free(sample.handle);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
  ENTER(device);
  *(struct gpm_sample *)sample.handle = (struct gpm_sample){card, sim_now()};
  return card->model.has_gpm ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample) {
  const struct card *card = DEVICE(device)->card;
  for (const struct device *slice = card->slices; slice < card->slices + card->slice_count; slice++) {
    if ((unsigned)slice->instance == instance && sim_exists(slice)) return nvmlGpmSampleGet(device, sample);
  }
  return NVML_ERROR_INVALID_ARGUMENT;
}

static double gpm_metric(const struct load *load, unsigned id) {
  switch (id) {
  case NVML_GPM_METRIC_GRAPHICS_UTIL: return load->util;
  case NVML_GPM_METRIC_SM_UTIL: return load->sm;
  case NVML_GPM_METRIC_SM_OCCUPANCY: return load->sm / 2;
  case NVML_GPM_METRIC_ANY_TENSOR_UTIL: return load->tensor;
  case NVML_GPM_METRIC_DRAM_BW_UTIL: return load->mem_util;
  case NVML_GPM_METRIC_FP64_UTIL: return 0;
  case NVML_GPM_METRIC_FP32_UTIL: return load->sm / 10;
  case NVML_GPM_METRIC_FP16_UTIL: return load->sm / 20;
  case NVML_GPM_METRIC_PCIE_TX_PER_SEC: return load->pcie / 4;
  case NVML_GPM_METRIC_PCIE_RX_PER_SEC: return load->pcie;
  case NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC: return load->nvlink;
  case NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC: return load->nvlink / 2;
  default: return NAN;
  }
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
  const struct gpm_sample *first = (void *)request->sample1.handle, *second = (void *)request->sample2.handle;
  if (!first->card || first->card != second->card || second->at - first->at <= 0.1) return NVML_ERROR_INVALID_ARGUMENT;
  struct load load = sim_load_at(first->card, (first->at + second->at) / 2);
  for (unsigned i = 0; i < request->numMetrics; i++) {
    request->metrics[i].nvmlReturn = NVML_SUCCESS;
    request->metrics[i].value = gpm_metric(&load, request->metrics[i].metricId);
  }
  return sim_enter(__func__, first->card);
}

// Holds one card, which is all that gpuwrap asks of a set.
struct event_set {
  struct card *card;
  double seen_until;
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
  set->handle = calloc(1, sizeof(struct event_set));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  free(set.handle);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
  ENTER(device);
  if (types != nvmlEventTypeXidCriticalError) return NVML_ERROR_NOT_SUPPORTED;
  *(struct event_set *)set.handle = (struct event_set){card, sim_now()};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t handle, nvmlEventData_t *data, unsigned timeout_ms) {
  struct event_set *set = (void *)handle.handle;
  nvmlReturn_t fault = sim_enter(__func__, NULL);
  if (fault != NVML_SUCCESS) return fault;
  for (const struct rule *rule = sim.rules; set->card && rule < sim.rules + sim.rule_count; rule++) {
    if (!sim_applies(rule, "event", set->card->number) || strcmp(rule->subject, "xid") ||
        rule->from <= set->seen_until || rule->from > sim_now()) continue;
    set->seen_until = rule->from;
    *data = (nvmlEventData_t){{(void *)&set->card->self}, nvmlEventTypeXidCriticalError,
        rule->value, UINT_MAX, UINT_MAX};
    return NVML_SUCCESS;
  }
  return NVML_ERROR_TIMEOUT;
}

nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device, nvmlGridLicensableFeatures_t *features) {
  ENTER(device);
  memset(features, 0, sizeof *features); // no card here is virtual
  return NVML_SUCCESS;
}
