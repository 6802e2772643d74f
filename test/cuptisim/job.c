// A CUDA job for the mocks. It does what its arguments say, in order.
//
//   init         loads CUPTI if there is one, as PyTorch does, and calls cuInit
//   steps=N      runs N steps of 1 ms in the next window, on the device that device=N chose
//   spins=N      runs N kernels of 1 ms there, as the hardware check's workload does
//   names=N      runs N kernels with different names in the next window
//   flood=N      runs N kernels, traced or not
//   unfinished   launches a kernel that does not end; incomplete leaves its record blank
//   subscribe    takes CUPTI's one subscription; profile also takes its records, and count prints how many
//   untraced     runs kernels until tracing is off
//   alone        waits until the process has one thread
//   fork         forks a child that exits; exec runs the rest in a new image
//   sleep=MS, touch=FILE, await=FILE, exit=STATUS
#define _GNU_SOURCE
#include "cupti_abi.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DECLARE(name, ...) uint32_t name(__VA_ARGS__);
CUPTI_FUNCTIONS(DECLARE)
int cuInit(unsigned flags), sim_is_enabled(void);
void sim_hold_window(void), sim_release(void);
void sim_run(uint32_t kind, uint32_t device, const char *name, int direction, uint64_t start, uint64_t end);
#define CALL(name) ((__typeof__(name) *)dlsym(cupti, #name))

enum { US = 1000 };
static void *cupti;
static int device, profiled;

static uint64_t now(void) {
  uint64_t stamp;
  CALL(cuptiGetTimestamp)(&stamp);
  return stamp;
}

// In a step, compute takes 400 µs, communication 300 of which 100 are hidden, and copies 80.
static void steps(int count) {
  CALL(sim_hold_window)();
  __typeof__(sim_run) *run = CALL(sim_run);
  for (uint64_t at = now(), i = 0; i < (uint64_t)count; i++, at += 1000 * US) {
    run(KIND_KERNEL, device, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 0, at + 300 * US, at + 600 * US);
    run(KIND_KERNEL, device, "_ZN2at4gemmILi128EEEvPf", 0, at, at + 400 * US);
    run(KIND_COPY, device, NULL, 1, at + 600 * US, at + 650 * US);
    run(KIND_PEER_COPY, device, NULL, 10, at + 650 * US, at + 670 * US);
    run(KIND_SET, device, NULL, 7, at + 670 * US, at + 680 * US);
  }
  CALL(sim_release)();
}

static void spins(int count) {
  CALL(sim_hold_window)();
  for (uint64_t at = now(); count-- > 0; at += 1000 * US)
    CALL(sim_run)(KIND_KERNEL, device, "spin_kernel", 0, at, at + 1000 * US);
  CALL(sim_release)();
}

static void names(int count) {
  CALL(sim_hold_window)();
  for (int i = 0; i < count; i++) {
    char *name;
    if (asprintf(&name, "kernel_%d_\xff%0*d", i, i ? 1 : 9000, 0) < 0) abort();
    uint64_t at = now();
    CALL(sim_run)(KIND_KERNEL, device, name, 0, at, at + US);
  }
  CALL(sim_release)();
}

static void flood(int count) {
  __typeof__(sim_run) *run = CALL(sim_run);
  for (uint64_t at = now(); count-- > 0; at += 2) run(KIND_KERNEL, device, "tiny", 0, at, at + 1);
}

static void lend(uint8_t **buffer, size_t *size, size_t *max_records) { *buffer = malloc(*size = 1 << 16); }

static void take(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  for (void *record = NULL; !CALL(cuptiActivityGetNextRecord)(buffer, used, &record);) profiled++;
}

// gpuwrap holds the subscription for an instant, so a refusal counts only if it lasts.
static void subscribe(void) {
  void *subscriber;
  for (int tries = 0; CALL(cuptiSubscribe)(&subscriber, NULL, NULL); tries++, usleep(10000)) {
    if (tries == 100) exit(39);
  }
}

static void profile(void) {
  subscribe();
  CALL(cuptiActivityRegisterCallbacks)(lend, take);
  CALL(cuptiActivityFlushAll)(0);
  CALL(cuptiActivityEnable)(KIND_KERNEL);
  profiled = 0;
}

static int is_alone(void) {
  struct stat tasks;
  return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

int main(int argc, char **argv) {
  setlinebuf(stdout);
  for (int i = 1; i < argc; i++) {
    char *value = argv[i], *word = strsep(&value, "=");
    int number = value ? atoi(value) : 0;
#define ON(name) else if (strcmp(word, name) == 0)
    if (strcmp(word, "init") == 0) {
      cupti = dlopen("libcupti.so.12", RTLD_LAZY);
      cuInit(0);
    }
    ON("device") device = number;
    ON("steps") steps(number);
    ON("spins") spins(number);
    ON("names") names(number);
    ON("flood") flood(number);
    ON("unfinished") CALL(sim_run)(KIND_KERNEL, device, "endless", 0, 0, 0);
    ON("incomplete") CALL(sim_run)(0, device, "endless", 0, 0, 0);
    ON("subscribe") subscribe();
    ON("profile") profile();
    ON("count") CALL(cuptiActivityFlushAll)(0), printf("profiled %d\n", profiled);
    // Tracing may be about to start, so go on until its thread has ended.
    ON("untraced") while (!is_alone() || CALL(sim_is_enabled)()) flood(2000), usleep(20000);
    ON("alone") while (!is_alone()) usleep(5000);
    ON("fork") fork() ? (void)wait(NULL) : exit(0);
    ON("exec") argv[i] = argv[0], execv("/proc/self/exe", argv + i);
    ON("sleep") usleep(number * 1000);
    ON("touch") close(creat(value, 0666));
    ON("await") while (access(value, F_OK)) usleep(5000);
    ON("exit") exit(number);
    else abort();
  }
}
