// A stand-in for nvidia-smi on the NVML simulator, with the few forms of output that hardware-check reads.
// NVMLSIM_SMI_UNKNOWN lists --query-gpu fields to reject, as an older release would.
#include <math.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS(text) (!strcmp(name, text))
#define OR_NAN(call, value) ((call) == NVML_SUCCESS ? (double)(value) : NAN)

static unsigned card_count;
static nvmlDevice_t cards[64];

static const char *text_of(nvmlReturn_t (*call)(nvmlDevice_t, char *, unsigned), nvmlDevice_t device) {
  static char texts[2][96];
  static int turn;
  char *text = texts[turn ^= 1];
  return call(device, text, sizeof *texts) == NVML_SUCCESS ? text : "[Unknown Error]";
}

static double field_value(nvmlDevice_t device, unsigned id, unsigned scope) {
  nvmlFieldValue_t f = {.fieldId = id, .scopeId = scope};
  if (nvmlDeviceGetFieldValues(device, 1, &f) || f.nvmlReturn) return NAN;
  return f.valueType == NVML_VALUE_TYPE_UNSIGNED_INT ? f.value.uiVal : f.value.ullVal;
}

static double number_of(const char *name, nvmlDevice_t device) {
  unsigned n, period;
  nvmlUtilization_t rates;
  nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
  if (IS("utilization.gpu")) return OR_NAN(nvmlDeviceGetUtilizationRates(device, &rates), rates.gpu);
  if (IS("utilization.memory")) return OR_NAN(nvmlDeviceGetUtilizationRates(device, &rates), rates.memory);
  if (IS("utilization.encoder")) return OR_NAN(nvmlDeviceGetEncoderUtilization(device, &n, &period), n);
  if (IS("utilization.decoder")) return OR_NAN(nvmlDeviceGetDecoderUtilization(device, &n, &period), n);
  if (IS("memory.used")) return OR_NAN(nvmlDeviceGetMemoryInfo_v2(device, &memory), memory.used >> 20);
  if (IS("memory.total")) return OR_NAN(nvmlDeviceGetMemoryInfo_v2(device, &memory), memory.total >> 20);
  if (IS("temperature.gpu")) return OR_NAN(nvmlDeviceGetTemperature(device, NVML_TEMPERATURE_GPU, &n), n);
  if (IS("temperature.memory")) return field_value(device, NVML_FI_DEV_MEMORY_TEMP, 0) ?: NAN;
  if (IS("power.draw")) return OR_NAN(nvmlDeviceGetPowerUsage(device, &n), n / 1e3);
  if (IS("enforced.power.limit")) return OR_NAN(nvmlDeviceGetEnforcedPowerLimit(device, &n), n / 1e3);
  if (IS("power.limit")) return OR_NAN(nvmlDeviceGetPowerManagementLimit(device, &n), n / 1e3);
  if (IS("power.default_limit")) return OR_NAN(nvmlDeviceGetPowerManagementDefaultLimit(device, &n), n / 1e3);
  if (IS("clocks.current.sm")) return OR_NAN(nvmlDeviceGetClockInfo(device, NVML_CLOCK_SM, &n), n);
  if (IS("clocks.current.memory")) return OR_NAN(nvmlDeviceGetClockInfo(device, NVML_CLOCK_MEM, &n), n);
  if (IS("ecc.errors.corrected.volatile.total")) return field_value(device, NVML_FI_DEV_ECC_SBE_VOL_TOTAL, 0);
  if (IS("ecc.errors.uncorrected.volatile.total")) return field_value(device, NVML_FI_DEV_ECC_DBE_VOL_TOTAL, 0);
  if (IS("remapped_rows.correctable")) return field_value(device, NVML_FI_DEV_REMAPPED_COR, 0);
  if (IS("remapped_rows.uncorrectable")) return field_value(device, NVML_FI_DEV_REMAPPED_UNC, 0);
  return INFINITY;
}

static void reject(const char *name) {
  printf("Field \"%s\" is not a valid field to query.\n\n", name);
  exit(2);
}

static void print_field(FILE *out, const char *name, unsigned index) {
  nvmlDevice_t card = cards[index];
  nvmlPciInfo_t pci;
  unsigned long long mask;
  char version[96];
  double value = number_of(name, card);
  if (strstr(getenv("NVMLSIM_SMI_UNKNOWN") ?: "", name)) reject(name);
  else if (IS("index")) fprintf(out, "%u", index);
  else if (IS("uuid") || IS("name")) fputs(text_of(IS("uuid") ? nvmlDeviceGetUUID : nvmlDeviceGetName, card), out);
  else if (IS("pci.bus_id")) fputs(nvmlDeviceGetPciInfo(card, &pci) ? "[N/A]" : pci.busId, out);
  else if (IS("driver_version")) fputs(nvmlSystemGetDriverVersion(version, sizeof version) ? "[N/A]" : version, out);
  else if (IS("clocks_event_reasons.active") || IS("clocks_throttle_reasons.active")) {
    if (nvmlDeviceGetCurrentClocksEventReasons(card, &mask)) fputs("[N/A]", out); else fprintf(out, "0x%016llX", mask);
  } else if (isinf(value)) reject(name);
  else if (isnan(value)) fputs("[N/A]", out);
  else fprintf(out, "%.*f", strstr(name, "power") ? 2 : 0, value);
}

// Prints nothing but the complaint if a field is unknown.
static void query(const char *fields, unsigned index) {
  char *line, *rest = strdup(fields);
  size_t size;
  FILE *out = open_memstream(&line, &size);
  while (rest) {
    print_field(out, strsep(&rest, ","), index);
    fputs(rest ? ", " : "\n", out);
  }
  fclose(out);
  fputs(line, stdout);
}

static void entry(int depth, const char *name, double value, const char *unit) {
  printf("%*s%-*s: ", 4 * depth, "", 55 - 4 * depth, name);
  if (isnan(value)) puts("N/A"); else printf("%.0f%s\n", value, unit);
}

static void full(unsigned index) {
  nvmlDevice_t card = cards[index], slice;
  unsigned n;
  printf("GPU 00000000:%02X:00.0\n", 0x18 + index);
  for (unsigned i = 0; !nvmlDeviceGetMigDeviceHandleByIndex(card, i, &slice); i++) {
    puts("    MIG Device");
    entry(2, "GPU Instance ID", OR_NAN(nvmlDeviceGetGpuInstanceId(slice, &n), n), "");
    entry(2, "Compute Instance ID", OR_NAN(nvmlDeviceGetComputeInstanceId(slice, &n), n), "");
    puts("        Shared FB Memory Usage");
    entry(3, "Total", number_of("memory.total", slice), " MiB");
    entry(3, "Used", number_of("memory.used", slice), " MiB");
    puts("        Shared BAR1 Memory");
    entry(3, "Total", 256, " MiB");
  }
  printf("    %-51s: %s\n", "GPU UUID", text_of(nvmlDeviceGetUUID, card));
  entry(1, "Minor Number", OR_NAN(nvmlDeviceGetMinorNumber(card, &n), n), "");
  puts("    PCI");
  entry(2, "Replays Since Reset", field_value(card, NVML_FI_DEV_PCIE_REPLAY_COUNTER, 0), "");
  entry(2, "Tx Throughput", OR_NAN(nvmlDeviceGetPcieThroughput(card, NVML_PCIE_UTIL_TX_BYTES, &n), n), " KB/s");
  entry(2, "Rx Throughput", OR_NAN(nvmlDeviceGetPcieThroughput(card, NVML_PCIE_UTIL_RX_BYTES, &n), n), " KB/s");
}

static void list(unsigned index, int links) {
  nvmlDevice_t card = cards[index], slice;
  printf("GPU %u: %s (UUID: %s)\n", index, text_of(nvmlDeviceGetName, card), text_of(nvmlDeviceGetUUID, card));
  for (unsigned i = 0; !links && !nvmlDeviceGetMigDeviceHandleByIndex(card, i, &slice); i++) {
    printf("  %-16sDevice %2u: (UUID: %s)\n", strstr(text_of(nvmlDeviceGetName, slice), "MIG "), i,
        text_of(nvmlDeviceGetUUID, slice));
  }
  for (unsigned link = 0; links && link < field_value(card, NVML_FI_DEV_NVLINK_LINK_COUNT, 0); link++) {
    for (int received = 0; received < 2; received++) {
      double kib = field_value(card, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX + received, link);
      printf("\t Link %u: Data %s: ", link, received ? "Rx" : "Tx");
      if (isnan(kib)) puts("N/A"); else printf("%.0f KiB\n", kib);
    }
  }
}

static void processes(unsigned index) {
  nvmlProcessInfo_t infos[64];
  unsigned count = 64;
  if (nvmlDeviceGetComputeRunningProcesses(cards[index], &count, infos)) return;
  for (unsigned i = 0; i < count; i++)
      printf("%s, %u, %llu\n", text_of(nvmlDeviceGetUUID, cards[index]), infos[i].pid, infos[i].usedGpuMemory >> 20);
}

static void monitor(char *ids) {
  static const char *const headings[16] = {[2] = "smutil", "smocc", [5] = "mmaact",
      [10] = "dram", "fp64", "fp32", "fp16"};
  static nvmlGpmMetricsGet_t request;
  printf("# gpu    pwr");
  while (ids) {
    unsigned id = request.metrics[request.numMetrics++].metricId = atoi(strsep(&ids, ",")) & 15;
    printf(" %9s", headings[id] ?: "other");
  }
  printf("\n# Idx      W");
  for (unsigned i = 0; i < request.numMetrics; i++) printf("     GPM:%%");
  nvmlGpmSampleAlloc(&request.sample1);
  nvmlGpmSampleAlloc(&request.sample2);
  for (unsigned index = 0; index < card_count; index++) {
    int failed = nvmlGpmSampleGet(cards[index], request.sample1) || usleep(110000) ||
        nvmlGpmSampleGet(cards[index], request.sample2) || nvmlGpmMetricsGet(&request);
    printf("\n%5u %6.0f", index, number_of("power.draw", cards[index]));
    for (unsigned i = 0; i < request.numMetrics; i++) {
      if (failed) printf(" %9s", "-"); else printf(" %9.0f", request.metrics[i].value);
    }
  }
  puts("");
}

int main(int argc, char **argv) {
  const char *name = argc > 1 ? argv[1] : "";
  if (nvmlInit() || nvmlDeviceGetCount(&card_count))
      return puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."), 9;
  for (unsigned index = 0; index < card_count; index++) {
    if (nvmlDeviceGetHandleByIndex(index, &cards[index])) return puts("Unable to determine the device handle"), 255;
  }
  if (IS("dmon") && argc > 3) return monitor(argv[3]), 0;
  for (unsigned index = 0; index < card_count; index++) {
    if (!strncmp(name, "--query-gpu=", 12)) query(name + 12, index);
    else if (IS("--query-compute-apps=gpu_uuid,pid,used_gpu_memory")) processes(index);
    else if (IS("-q")) full(index);
    else if (IS("-L") || IS("nvlink")) list(index, IS("nvlink"));
    else return puts("Invalid combination of input arguments."), 2;
  }
  return 0;
}
