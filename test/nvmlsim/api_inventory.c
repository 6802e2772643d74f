// NVML's calls for what a card is capable of.
#include "sim.h"

#include <stddef.h>

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
  *version = 12060;
  return sim_enter(__func__, NULL);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
  ENTER(device);
  *major = card->model.compute_major;
  *minor = card->model.compute_minor;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetVirtualizationMode(nvmlDevice_t device, nvmlGpuVirtualizationMode_t *mode) {
  ENTER(device);
  *mode = NVML_GPU_VIRTUALIZATION_MODE_NONE;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *attributes) {
  ENTER(device);
  if (!d->serial) return NVML_ERROR_NOT_SUPPORTED;
  *attributes = (nvmlDeviceAttributes_t){.multiprocessorCount = d->compute_slices * card->model.slice_multiprocessors,
                                         .sharedCopyEngineCount = d->gpu_slices,
                                         .sharedDecoderCount = d->gpu_slices / 2,
                                         .gpuInstanceSliceCount = d->gpu_slices,
                                         .computeInstanceSliceCount = d->compute_slices,
                                         .memorySizeMB = d->mem_total};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *fabric) {
  ENTER(device);
  *fabric = (nvmlGpuFabricInfo_t){.cliqueId = card->clique, .state = NVML_GPU_FABRIC_STATE_COMPLETED};
  for (int i = 0; i < 16 && card->clique; i++) fabric->clusterUuid[i] = i;
  return NVML_SUCCESS;
}
