// The child's side: it runs before Go does, and only when the program is started with the one argument below.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int list_devices(void) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
  if (!cuda) return 1;
  int (*init)(unsigned) = dlsym(cuda, "cuInit");
  int (*get_count)(int *) = dlsym(cuda, "cuDeviceGetCount");
  int (*get_device)(int *, int) = dlsym(cuda, "cuDeviceGet");
  int (*get_uuid)(unsigned char *, int) = dlsym(cuda, "cuDeviceGetUuid_v2");
  int count;
  if (!init || !get_count || !get_device || !get_uuid || init(0) || get_count(&count)) return 1;
  for (int ordinal = 0; ordinal < count; ordinal++) {
    int device;
    unsigned char uuid[16];
    if (get_device(&device, ordinal) || get_uuid(uuid, device)) return 1;
    for (int i = 0; i < 16; i++) printf(i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", uuid[i]);
    printf("\n");
  }
  printf("end\n");
  return fflush(stdout) != 0;
}

__attribute__((constructor(101))) static void list_if_asked(int argc, char **argv) {
  if (argc == 2 && strcmp(argv[1], "__cuda-devices") == 0) _exit(list_devices());
}
