// NVML's calls for starting, listing and identifying.
#include "sim.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t loaded = PTHREAD_ONCE_INIT;

static nvmlReturn_t copy_text(char *out, unsigned length, const char *text) {
  return (unsigned)snprintf(out, length, "%s", text) < length ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

nvmlReturn_t nvmlInit_v2(void) {
  pthread_once(&loaded, sim_load);
  return sim_enter(__func__, NULL);
}

nvmlReturn_t nvmlShutdown(void) { return sim_enter(__func__, NULL); }

const char *nvmlErrorString(nvmlReturn_t result) { return result == NVML_SUCCESS ? "Success" : "Simulated error"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
  return copy_text(version, length, sim.driver);
}

// Like the driver, numbers only the cards that this process may open.
static struct card *listed_card(unsigned index) {
  for (int number = 0; number < sim.card_count; number++) {
    if ((!sim.cards[number].denied || sim.count_denied) && index-- == 0) return &sim.cards[number];
  }
  return NULL;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
  for (*count = 0; listed_card(*count);) ++*count;
  return sim_enter(__func__, NULL);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
  struct card *card = listed_card(index);
  if (!card) return NVML_ERROR_INVALID_ARGUMENT;
  if (card->denied) return NVML_ERROR_NO_PERMISSION;
  nvmlReturn_t fault = sim_enter(__func__, card);
  if (fault == NVML_SUCCESS) device->handle = (void *)&card->self;
  return fault;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
  ENTER(device);
  return copy_text(uuid, length, d->uuid);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
  ENTER(device);
  return copy_text(name, length, d->name);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) {
  ENTER(device);
  *minor = card->minor;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
  ENTER(device);
  *pci = (nvmlPciInfo_t){.bus = 0x18 + card->number};
  snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
  ENTER(device);
  *current = *pending = sim_mig_enabled(card);
  return *current || card->model.slice_multiprocessors ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
  ENTER(device);
  *count = MAX_SLICES;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *slice) {
  ENTER(device);
  for (struct device *found = card->slices; found < card->slices + card->slice_count; found++) {
    if ((unsigned)found->position != index || !sim_exists(found)) continue;
    slice->handle = (void *)found;
    return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
  ENTER(device);
  *id = d->instance;
  return d->serial ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *id) {
  ENTER(device);
  *id = d->compute_instance;
  return d->serial ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceById(nvmlDevice_t device, unsigned id, nvmlGpuInstance_t *instance) {
  ENTER(device);
  for (struct device *found = card->slices; found < card->slices + card->slice_count; found++) {
    if ((unsigned)found->instance != id || !sim_exists(found)) continue;
    instance->handle = (void *)found;
    return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlGpuInstanceGetInfo(nvmlGpuInstance_t instance, nvmlGpuInstanceInfo_t *info) {
  static const unsigned profile_ids[8] = {[1] = 19, [2] = 14, [3] = 9, [4] = 5, [7] = 0};
  ENTER(instance);
  *info = (nvmlGpuInstanceInfo_t){.device = {(void *)&card->self}, .id = d->instance,
                                  .profileId = profile_ids[d->gpu_slices & 7], .placement = {d->start, d->gpu_slices}};
  return NVML_SUCCESS;
}

// A process is on a card while $NVMLSIM_PROCESSES has a file named CARD.PID.MIB, or CARD.PID.MIB.mps.
static nvmlReturn_t list_processes(const struct card *card, int only_mps, unsigned *count, nvmlProcessInfo_t *infos) {
  const char *path = getenv("NVMLSIM_PROCESSES");
  DIR *dir = path ? opendir(path) : NULL;
  unsigned room = *count;
  *count = 0;
  for (struct dirent *entry; dir && (entry = readdir(dir));) {
    int number, pid;
    long long mib;
    if (sscanf(entry->d_name, "%d.%d.%lld", &number, &pid, &mib) != 3 || number != card->number) continue;
    if (only_mps && !strstr(entry->d_name, ".mps")) continue;
    if (*count < room)
        infos[*count] = (nvmlProcessInfo_t){.pid = pid, .usedGpuMemory = mib < 0 ? UINT64_MAX : (uint64_t)mib << 20};
    ++*count;
  }
  if (dir) closedir(dir);
  return *count <= room ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

// An MPS client is in both lists, which nvidia-smi shows as M+C.
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
  ENTER(device);
  return list_processes(card, 0, count, infos);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
    nvmlProcessInfo_t *infos) {
  ENTER(device);
  return list_processes(card, 1, count, infos);
}
