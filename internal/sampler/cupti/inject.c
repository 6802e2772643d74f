// The library that the CUDA driver loads into the job. It passes CUPTI's records on to the recorder.
//
// It is compiled into gpuwrap, and library.go copies its section into a shared object. So code marked INJECTED may
// refer to nothing outside that section: no string literal, global variable, switch, initializer of a struct or array,
// atomic read-modify-write, or direct call of libc. All of that is reached through `struct state`. A test checks it.
#define _GNU_SOURCE
#include "inject.h"
#include "cupti_abi.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define INJECTED \
  static __attribute__((section("gpuwrap_trace"), no_instrument_function, no_sanitize("address", "undefined")))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define EACH(name, list) for (const char *name = list; *name; name += s->libc.strlen(name) + 1)

int __cxa_atexit(void (*function)(void *), void *argument, void *library);

#define LIBC_FUNCTIONS(F)                                                                                           \
  F(__cxa_atexit) F(__errno_location) F(clock_gettime) F(close) F(connect) F(dlopen) F(dlsym) F(getenv) F(getpid)   \
  F(memmove) F(memset) F(mmap) F(pthread_create) F(pthread_detach) F(pthread_sigmask) F(sem_init) F(sem_post)       \
  F(sem_timedwait) F(sem_trywait) F(send) F(setsockopt) F(sigfillset) F(socket) F(strlen) F(strnlen)
#define LIBC_POINTER(name) __typeof__(name) *name;
#define CUPTI_POINTER(name, ...) uint32_t (*name)(__VA_ARGS__);
#define NAME_OF(name, ...) #name " "

enum { BUFFERS = 32, BUFFER_BYTES = 1 << 20, OUTPUT_BYTES = 64 << 10 };
enum {
  SECOND = 1000000000,
  GRACE = SECOND / 4, // for kernels that are queued when a window ends
  EXIT_PATIENCE = SECOND,
  SEND_PATIENCE_S = 5,
};

struct buffer {
  sem_t free; // taken with sem_trywait, which cannot block
  int filled;
  size_t used;
};

struct scratch {
  uint8_t buffers[BUFFERS][BUFFER_BYTES];
  uint8_t output[OUTPUT_BYTES];
  const char *sent_names[NAME_SLOTS];
};

struct state {
  struct settings settings;
  struct { LIBC_FUNCTIONS(LIBC_POINTER) } libc; // the loader fills these in
  struct { CUPTI_FUNCTIONS(CUPTI_POINTER) } cupti;
  struct scratch *scratch;
  struct buffer buffers[BUFFERS];
  sem_t wake, finished;
  pid_t pid;
  char rank[16];
  int exiting, abandoned, overflowed, requested; // shared between threads

  // The rest is the tracing thread's.
  int link;
  size_t output_used;
  uint64_t sent_devices;
  uint32_t reason, code;
  const char *subject;
};

INJECTED int initialize(void) __attribute__((aligned(64)));

INJECTED struct state *state(void) {
  uintptr_t entry = (uintptr_t)initialize;
  return (struct state *)(entry + STATE_DISTANCE);
}

INJECTED int64_t now(struct state *s, clockid_t clock) {
  struct timespec time;
  s->libc.clock_gettime(clock, &time);
  return time.tv_sec * (int64_t)SECOND + time.tv_nsec;
}

// Waits for a post, or until a time on CLOCK_MONOTONIC. Returns 0 once that time has come.
INJECTED int wait_until(struct state *s, sem_t *semaphore, int64_t deadline) {
  int64_t left = deadline - now(s, CLOCK_MONOTONIC);
  if (left <= 0) return 0;
  int64_t wall = now(s, CLOCK_REALTIME) + left;
  struct timespec until;
  until.tv_sec = wall / SECOND;
  until.tv_nsec = wall % SECOND;
  return s->libc.sem_timedwait(semaphore, &until) == 0 ? 1 : -1;
}

// The first reason stands.
INJECTED void stand_down(struct state *s, uint32_t reason, uint32_t code, const char *subject) {
  if (s->reason) return;
  s->reason = reason;
  s->code = code;
  s->subject = subject;
}

// Takes CUPTI's result, and returns whether it is success.
INJECTED int succeeded(struct state *s, uint32_t result) {
  if (result) stand_down(s, result == RESULT_HAS_SUBSCRIBER ? REASON_OTHER_PROFILER : REASON_FAILED, result, NULL);
  return !result;
}

// The link to the recorder.

INJECTED void close_link(struct state *s) {
  if (s->link >= 0) s->libc.close(s->link);
  s->link = -1;
}

INJECTED int open_link(struct state *s) {
  struct sockaddr_un address;
  address.sun_family = AF_UNIX;
  s->libc.memmove(address.sun_path, s->settings.socket_path, sizeof address.sun_path);
  struct timeval patience;
  patience.tv_sec = SEND_PATIENCE_S;
  patience.tv_usec = 0;
  s->output_used = 0;
  s->link = s->libc.socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  // The job may write to a standard descriptor that it has closed.
  if (s->link <= STDERR_FILENO || s->libc.setsockopt(s->link, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) ||
      s->libc.connect(s->link, (struct sockaddr *)&address, sizeof address))
    close_link(s);
  return s->link >= 0;
}

// If the recorder has died, only this window is lost.
INJECTED void send_output(struct state *s) {
  for (size_t sent = 0; s->link >= 0 && sent < s->output_used;) {
    ssize_t count = s->libc.send(s->link, s->scratch->output + sent, s->output_used - sent, MSG_NOSIGNAL);
    if (count >= 0) {
      sent += count;
      continue;
    }
    int error = *s->libc.__errno_location();
    if (error == EAGAIN) stand_down(s, REASON_BUFFER_FULL, 0, NULL);
    if (error != EINTR) close_link(s);
  }
  s->output_used = 0;
}

// The caller fills in the rest of the message.
INJECTED struct message *put(struct state *s, uint32_t what, const void *text, size_t text_bytes) {
  size_t size = sizeof(struct message) + (text_bytes + 7) / 8 * 8;
  if (s->output_used + size > OUTPUT_BYTES) send_output(s);
  struct message *message = s->libc.memset(s->scratch->output + s->output_used, 0, size);
  s->output_used += size;
  message->what = what;
  message->text_bytes = text_bytes;
  if (text_bytes) s->libc.memmove(message + 1, text, text_bytes);
  return message;
}

INJECTED struct message *put_text(struct state *s, uint32_t what, const char *text) {
  return put(s, what, text, text ? s->libc.strnlen(text, MAX_NAME_BYTES) : 0);
}

INJECTED void put_device(struct state *s, uint32_t device) {
  if (device >= MAX_DEVICES || s->sent_devices >> device & 1) return;
  s->sent_devices |= (uint64_t)1 << device;
  void *driver = s->libc.dlopen(s->settings.driver_library, RTLD_LAZY | RTLD_NOLOAD);
  if (!driver) return;
  int (*get_device)(int *, int) = s->libc.dlsym(driver, s->settings.get_device);
  int (*get_uuid)(char *, int) = s->libc.dlsym(driver, s->settings.get_uuid);
  int handle;
  char uuid[16];
  if (get_device && get_uuid && !get_device(&handle, device) && !get_uuid(uuid, handle))
    put(s, MESSAGE_DEVICE, uuid, sizeof uuid)->device = device;
}

INJECTED void put_interval(struct state *s, uint32_t what, uint32_t device, uint32_t number, uint64_t start,
                           uint64_t end) {
  put_device(s, device);
  struct message *message = put(s, what, NULL, 0);
  message->device = device;
  message->number = number;
  message->start = start;
  message->end = end;
}

INJECTED void put_record(struct state *s, const void *record) {
  const struct kernel_record *kernel = record;
  const struct copy_record *copy = record;
  if (kernel->kind == KIND_KERNEL) {
    // A kernel's records share one string, so its address tells whether it has been sent.
    uint32_t slot = ((uintptr_t)kernel->name * 0x9e3779b97f4a7c15 >> 40) % NAME_SLOTS;
    if (s->scratch->sent_names[slot] != kernel->name) put_text(s, MESSAGE_NAME, kernel->name)->number = slot;
    s->scratch->sent_names[slot] = kernel->name;
    put_interval(s, MESSAGE_KERNEL, kernel->device, slot, kernel->start, kernel->end);
  } else if (copy->kind == KIND_SET) {
    put_interval(s, MESSAGE_SET, copy->device, 0, copy->start, copy->end);
  } else if (copy->kind == KIND_COPY || copy->kind == KIND_PEER_COPY) {
    put_interval(s, MESSAGE_COPY, copy->device, copy->direction, copy->start, copy->end);
  }
}

// Buffers. CUPTI may call these two on the job's threads, so they neither wait nor allocate.

INJECTED void lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records) {
  struct state *s = state();
  int error = *s->libc.__errno_location(), i = 0;
  while (i < BUFFERS && s->libc.sem_trywait(&s->buffers[i].free)) i++;
  *buffer = i < BUFFERS ? s->scratch->buffers[i] : NULL;
  *size = i < BUFFERS ? BUFFER_BYTES : 0;
  *max_records = 0;
  STORE(s->requested, 1);
  if (i == BUFFERS) STORE(s->overflowed, 1);
  *s->libc.__errno_location() = error;
}

INJECTED void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  struct state *s = state();
  uintptr_t i = ((uintptr_t)buffer - (uintptr_t)s->scratch->buffers) / BUFFER_BYTES;
  if (i >= BUFFERS) return; // another client's
  s->buffers[i].used = used;
  STORE(s->buffers[i].filled, 1);
  s->libc.sem_post(&s->wake);
}

INJECTED void empty_buffers(struct state *s) {
  for (int i = 0; i < BUFFERS; i++) {
    struct buffer *buffer = &s->buffers[i];
    if (!LOAD(buffer->filled)) continue;
    void *record = NULL;
    while (buffer->used && s->link >= 0 && !s->reason && !LOAD(s->abandoned)) {
      uint32_t result = s->cupti.cuptiActivityGetNextRecord(s->scratch->buffers[i], buffer->used, &record);
      if (result == RESULT_INCOMPLETE_RECORD) put(s, MESSAGE_INCOMPLETE, NULL, 0);
      if (result == RESULT_NO_MORE_RECORDS || result == RESULT_INCOMPLETE_RECORD || !succeeded(s, result)) break;
      put_record(s, record);
    }
    STORE(buffer->filled, 0);
    s->libc.sem_post(&buffer->free);
  }
  if (LOAD(s->overflowed)) stand_down(s, REASON_BUFFER_FULL, 0, NULL);
}

// CUPTI.

// Prefers the one that the job has loaded, since two in one process conflict.
INJECTED void load_cupti(struct state *s) {
  void *library = NULL;
  EACH(name, s->settings.cupti_libraries) if (!library) library = s->libc.dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  EACH(name, s->settings.cupti_libraries) if (!library) library = s->libc.dlopen(name, RTLD_LAZY);
  if (!library) {
    stand_down(s, REASON_NO_CUPTI, 0, NULL);
    return;
  }
  void **function = (void **)&s->cupti;
  EACH(name, s->settings.cupti_functions) {
    *function = s->libc.dlsym(library, name);
    if (!*function++) stand_down(s, REASON_UNKNOWN_CUPTI, 0, name);
  }
  uint32_t version = 0;
  if (s->reason || !succeeded(s, s->cupti.cuptiGetVersion(&version))) return;
  int known = (version >= VERSION_FIRST && version <= VERSION_LAST_12) ||
              (version >= VERSION_FIRST_13 && version <= VERSION_LAST);
  if (!known) stand_down(s, REASON_UNKNOWN_CUPTI, version, NULL);
}

INJECTED void ignore_event(void *data, uint32_t domain, uint32_t id, const void *details) {}

// CUPTI takes one subscriber, and profilers subscribe before they trace. Staying subscribed would lock them out.
INJECTED int is_only_client(struct state *s) {
  void *subscriber;
  uint32_t result = s->cupti.cuptiSubscribe(&subscriber, ignore_event, NULL);
  if (!result) s->cupti.cuptiUnsubscribe(subscriber);
  succeeded(s, result);
  return result != RESULT_HAS_SUBSCRIBER;
}

INJECTED void switch_kinds(struct state *s, uint32_t (*change)(uint32_t)) {
  succeeded(s, change(KIND_KERNEL));
  succeeded(s, change(KIND_COPY));
  succeeded(s, change(KIND_PEER_COPY));
  succeeded(s, change(KIND_SET));
}

// Lets the tracing thread end its window, and keeps it out of CUPTI while that is torn down.
INJECTED void before_exit(void *argument) {
  struct state *s = argument;
  if (s->pid != s->libc.getpid() || LOAD(s->exiting)) return; // a fork has no such thread
  STORE(s->exiting, 1);
  s->libc.sem_post(&s->wake);
  int64_t deadline = now(s, CLOCK_MONOTONIC) + EXIT_PATIENCE;
  while (wait_until(s, &s->finished, deadline) < 0) continue;
  STORE(s->abandoned, 1);
}

// Windows.

INJECTED void collect_until(struct state *s, int64_t deadline) {
  while (!s->reason && !LOAD(s->exiting) && wait_until(s, &s->wake, deadline)) empty_buffers(s);
}

// Returns whether it had to leave tracing on, for another profiler that came meanwhile.
INJECTED int trace_window(struct state *s, int first) {
  uint64_t began = 0, ended = 0;
  size_t dropped = 0;
  empty_buffers(s); // what came too late for the last window
  if (!is_only_client(s) || s->reason || !open_link(s)) return 0;
  if (!succeeded(s, s->cupti.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer))) return 0;
  s->libc.memset(s->scratch->sent_names, 0, sizeof s->scratch->sent_names);
  s->sent_devices = 0;
  succeeded(s, s->cupti.cuptiGetTimestamp(&began));
  struct message *begin = put_text(s, MESSAGE_BEGIN, s->rank);
  begin->start = began;
  begin->end = now(s, CLOCK_MONOTONIC);
  switch_kinds(s, s->cupti.cuptiActivityEnable);
  if (first) s->libc.__cxa_atexit(before_exit, s, NULL); // again, to run before those that CUPTI has added

  collect_until(s, now(s, CLOCK_MONOTONIC) + s->settings.window_ns);
  if (LOAD(s->abandoned)) return 0;
  if (!is_only_client(s)) return 1;
  succeeded(s, s->cupti.cuptiGetTimestamp(&ended));
  switch_kinds(s, s->cupti.cuptiActivityDisable);
  collect_until(s, now(s, CLOCK_MONOTONIC) + GRACE);
  if (LOAD(s->abandoned) || !is_only_client(s)) return 0;
  succeeded(s, s->cupti.cuptiActivityFlushAll(FLUSH_FORCED));
  s->cupti.cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped);
  if (dropped) stand_down(s, REASON_BUFFER_FULL, 0, NULL);
  empty_buffers(s);
  if (s->reason || LOAD(s->abandoned)) return 0;
  put(s, MESSAGE_END, NULL, 0)->end = ended;
  send_output(s);
  return 0;
}

// Turning tracing off would empty the other profiler's trace. But if CUPTI goes on asking here for buffers,
// that profiler takes no records, and the job would pay for tracing to its end.
INJECTED void disable_if_unclaimed(struct state *s) {
  for (int asked = 0; !LOAD(s->exiting);) {
    int64_t deadline = now(s, CLOCK_MONOTONIC) + SECOND;
    STORE(s->requested, 0);
    while (!LOAD(s->exiting) && wait_until(s, &s->wake, deadline)) empty_buffers(s);
    asked += LOAD(s->requested);
    if (asked == 2 && !LOAD(s->exiting)) {
      switch_kinds(s, s->cupti.cuptiActivityDisable);
      return;
    }
  }
}

// After the first, windows start at multiples of the period on the wall clock, so that all ranks trace together.
INJECTED int64_t next_start(struct state *s) {
  int64_t period = s->settings.period_ns, wall = now(s, CLOCK_REALTIME);
  return now(s, CLOCK_MONOTONIC) + ((wall + period / 2) / period + 1) * period - wall;
}

INJECTED void *trace(void *argument) {
  struct state *s = argument;
  int left_on = 0;
  if (!s->reason) load_cupti(s);
  s->libc.__cxa_atexit(before_exit, s, NULL); // again, to run before CUPTI's destructors
  for (int first = 1; !s->reason && !LOAD(s->exiting); first = 0) {
    int64_t next = next_start(s);
    left_on = trace_window(s, first);
    close_link(s);
    collect_until(s, next);
  }
  if (s->reason && open_link(s)) {
    struct message *message = put_text(s, MESSAGE_STAND_DOWN, s->subject);
    message->number = s->reason;
    message->start = s->code;
    send_output(s);
    close_link(s);
  }
  if (left_on) disable_if_unclaimed(s);
  s->libc.sem_post(&s->finished);
  return NULL;
}

// This is InitializeInjection, which the driver calls from cuInit. It only starts the tracing thread.
INJECTED int initialize(void) {
  struct state *s = state();
  if (s->pid) return 1;
  s->pid = s->libc.getpid();
  s->link = -1;
  s->scratch = s->libc.mmap(NULL, sizeof *s->scratch, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (s->scratch == MAP_FAILED) return 1;
  s->libc.sem_init(&s->wake, 0, 0);
  s->libc.sem_init(&s->finished, 0, 0);
  for (int i = 0; i < BUFFERS; i++) s->libc.sem_init(&s->buffers[i].free, 0, 1);
  EACH(name, s->settings.profiler_variables) if (s->libc.getenv(name)) stand_down(s, REASON_OTHER_PROFILER, 0, name);
  EACH(name, s->settings.rank_variables) {
    const char *rank = s->libc.getenv(name);
    if (rank && !s->rank[0]) s->libc.memmove(s->rank, rank, s->libc.strnlen(rank, sizeof s->rank - 1));
  }

  // The thread must take none of the job's signals.
  sigset_t all, before;
  pthread_t thread;
  s->libc.sigfillset(&all);
  s->libc.pthread_sigmask(SIG_SETMASK, &all, &before);
  if (s->libc.pthread_create(&thread, NULL, trace, s) == 0) {
    s->libc.pthread_detach(thread);
    s->libc.__cxa_atexit(before_exit, s, NULL);
  }
  s->libc.pthread_sigmask(SIG_SETMASK, &before, NULL);
  return 1;
}

extern const char __start_gpuwrap_trace[], __stop_gpuwrap_trace[];

struct image gw_trace_image(void) {
  return (struct image){
      __start_gpuwrap_trace,   __stop_gpuwrap_trace,     (const char *)initialize,
      LIBC_FUNCTIONS(NAME_OF), CUPTI_FUNCTIONS(NAME_OF), offsetof(struct state, libc),
      sizeof(struct state),
  };
}
