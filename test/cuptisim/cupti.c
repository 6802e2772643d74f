// A mock of CUPTI's activity interface. It writes the records that job.c asks for.
//
//   CUPTISIM_VERSION  what cuptiGetVersion gives
//   CUPTISIM_ERROR    what cuptiActivityEnable gives
//   CUPTISIM_HANG     makes cuptiActivityFlushAll hang
//   CUPTISIM_REAL     NVIDIA's library, which then walks the buffers
//   CUPTISIM_SIZES    the bytes of that library's kernel, copy, peer copy and memset records
#define _GNU_SOURCE
#include "cupti_abi.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define DECLARE(name, ...) uint32_t name(__VA_ARGS__);
CUPTI_FUNCTIONS(DECLARE)

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static request_callback *request;
static complete_callback *complete;
static uint8_t *buffer;
static size_t size, used, dropped;
static size_t sizes[32] = {[KIND_KERNEL] = 216, [KIND_COPY] = 88, [KIND_PEER_COPY] = 96, [KIND_SET] = 88};
static _Atomic uint32_t enabled, windows;
static uint32_t subscribed;
static __typeof__(cuptiActivityGetNextRecord) *real_next_record;

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

__attribute__((constructor)) static void load_real(void) {
  if (!getenv("CUPTISIM_REAL")) return;
  void *real = dlopen(getenv("CUPTISIM_REAL"), RTLD_LAZY | RTLD_DEEPBIND);
  real_next_record = real ? dlsym(real, "cuptiActivityGetNextRecord") : NULL;
  if (!real_next_record || real_next_record == cuptiActivityGetNextRecord) abort();
  sscanf(getenv("CUPTISIM_SIZES"), "%zu %zu %zu %zu", &sizes[KIND_KERNEL], &sizes[KIND_COPY], &sizes[KIND_PEER_COPY],
         &sizes[KIND_SET]);
}

uint32_t cuptiGetVersion(uint32_t *version) {
  *version = setting("CUPTISIM_VERSION", VERSION_LAST_12);
  return 0;
}

// Its clock is none of the system's.
uint32_t cuptiGetTimestamp(uint64_t *stamp) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  *stamp = (now.tv_sec + 12345678) * 1000000000ull + now.tv_nsec;
  return 0;
}

uint32_t cuptiSubscribe(void **subscriber, event_callback *callback, void *data) {
  *subscriber = &subscribed;
  return __atomic_exchange_n(&subscribed, 1, __ATOMIC_SEQ_CST) ? RESULT_HAS_SUBSCRIBER : 0;
}

uint32_t cuptiUnsubscribe(void *subscriber) {
  __atomic_store_n(&subscribed, 0, __ATOMIC_SEQ_CST);
  return 0;
}

// As in NVIDIA's, the last client to register gets every buffer.
uint32_t cuptiActivityRegisterCallbacks(request_callback *on_request, complete_callback *on_complete) {
  pthread_mutex_lock(&mutex);
  request = on_request;
  complete = on_complete;
  pthread_mutex_unlock(&mutex);
  return 0;
}

uint32_t cuptiActivityEnable(uint32_t kind) {
  int error = setting("CUPTISIM_ERROR", 0);
  if (!error) enabled |= 1u << kind;
  if (!error && kind == KIND_SET) windows++;
  return error;
}

uint32_t cuptiActivityDisable(uint32_t kind) {
  pthread_mutex_lock(&mutex);
  enabled &= ~(1u << kind);
  pthread_mutex_unlock(&mutex);
  return 0;
}

uint32_t cuptiActivityFlushAll(uint32_t flags) {
  while (flags && setting("CUPTISIM_HANG", 0)) pause();
  pthread_mutex_lock(&mutex);
  if (buffer) complete(NULL, 0, buffer, size, used);
  buffer = NULL;
  pthread_mutex_unlock(&mutex);
  return 0;
}

uint32_t cuptiActivityGetNextRecord(uint8_t *start, size_t length, void **record) {
  if (real_next_record) return real_next_record(start, length, record);
  uint8_t *next = *record ? (uint8_t *)*record + sizes[*(uint32_t *)*record] : start;
  if (next >= start + length) return RESULT_NO_MORE_RECORDS;
  *record = next;
  return *(uint32_t *)next ? 0 : RESULT_INCOMPLETE_RECORD;
}

uint32_t cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) {
  pthread_mutex_lock(&mutex);
  *count = dropped;
  dropped = 0;
  pthread_mutex_unlock(&mutex);
  return 0;
}

// The rest is for job.c.

int sim_is_enabled(void) { return enabled != 0; }

// Waits for a window that it has not been called in, and holds that open until sim_release.
void sim_hold_window(void) {
  static uint32_t last;
  for (;; usleep(1000)) {
    pthread_mutex_lock(&mutex);
    if (windows != last && enabled >> KIND_KERNEL & 1) break;
    pthread_mutex_unlock(&mutex);
  }
  last = windows;
}

void sim_release(void) { pthread_mutex_unlock(&mutex); }

// A copy's name is NULL. A kind of 0 is a kernel whose record is not filled in yet.
void sim_run(uint32_t kind, uint32_t device, const char *name, int direction, uint64_t start, uint64_t end) {
  uint32_t shape = kind ? kind : KIND_KERNEL;
  pthread_mutex_lock(&mutex);
  if (enabled >> shape & 1) {
    size_t max_records;
    if (buffer && used + sizes[shape] > size) cuptiActivityFlushAll(0);
    if (!buffer) {
      request(&buffer, &size, &max_records);
      used = 0;
    }
    if (buffer) {
      void *record = memset(buffer + used, 0, sizes[shape]);
      used += sizes[shape];
      if (name) {
        *(struct kernel_record *)record =
            (struct kernel_record){.kind = kind, .start = start, .end = end, .device = device, .name = name};
      } else {
        *(struct copy_record *)record =
            (struct copy_record){.kind = kind, .direction = direction, .start = start, .end = end, .device = device};
      }
    } else {
      dropped++;
    }
  }
  pthread_mutex_unlock(&mutex);
}
