// A mock of the CUDA driver, which loads an injected library as NVIDIA's does.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned flags) {
  const char *path = getenv("CUDA_INJECTION64_PATH");
  if (!path) return 0;
  void *library = dlopen(path, RTLD_NOW);
  int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
  if (!initialize || !initialize()) fprintf(stderr, "no injection: %s\n", dlerror());
  return 0;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = 100 + ordinal;
  return 0;
}

int cuDeviceGetUuid(unsigned char *uuid, int device) {
  memset(uuid, 0xab, 15);
  uuid[15] = device - 100;
  return 0;
}
