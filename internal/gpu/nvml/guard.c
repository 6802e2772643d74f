// go-nvml leaves its symbols undefined, so a call that the driver lacks would exit 127, and LD_BIND_NOW=1
// would kill the program before main. Here each is defined, hidden, and looks the real one up on first use.
// Every call passes through here, so this is also where they take turns.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <sys/prctl.h>

#include "turn.h"

enum { FUNCTION_NOT_FOUND = 13 };

// Every NVML argument is an integer or a pointer, so passing on more words than any function takes serves them all.
typedef uintptr_t word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j
typedef word (*nvml_function)(PARAMETERS);

// The recorder's timers are slack, but the driver times its own measurements by sleeping.
static void use_exact_timers(void) {
  static __thread int done;
  if (!done) prctl(PR_SET_TIMERSLACK, 50000UL, 0UL, 0UL, 0UL); // Linux's default
  done = 1;
}

static nvml_function resolve(nvml_function *cache, const char *name) {
  use_exact_timers();
  nvml_function function = __atomic_load_n(cache, __ATOMIC_ACQUIRE);
  if (function) return function;
  // The handle is never closed, which keeps the cached address valid.
  void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library) function = (nvml_function)dlsym(library, name);
  __atomic_store_n(cache, function, __ATOMIC_RELEASE);
  return function;
}

#define GUARD_OR(name, fallback)                                \
  __attribute__((visibility("hidden"))) word name(PARAMETERS) { \
    static nvml_function cache;                                 \
    nvml_function real = resolve(&cache, #name);                \
    if (!real) return (word)fallback;                           \
    uint64_t turn = take_turn();                                \
    word result = real(a, b, c, d, e, f, g, h, i, j);           \
    end_turn(turn);                                             \
    return result;                                              \
  }
#define GUARD(name) GUARD_OR(name, FUNCTION_NOT_FOUND)

GUARD_OR(nvmlErrorString, "unknown error")
#include "guard_gen.h"
