// Lets one NVML call run at a time. The header says that NVML is thread-safe, but overlapping calls have crashed real
// drivers. A call that hangs loses its turn, so that the other cards can still be read.
#include "turn.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

// A waiter must itself see a call stall for some polls, since the whole process may have been stopped meanwhile.
enum { POLL_MS = 50, LEAST_POLLS = 5 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t freed;
static uint64_t turns, holder; // holder is 0 while nobody has the turn
static int64_t held_since_ms;
static int hung_calls;

__attribute__((constructor)) static void use_monotonic_clock(void) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&freed, &attributes);
}

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int poll_times_out(void) {
  int64_t until_ms = now_ms() + POLL_MS;
  struct timespec until = {.tv_sec = until_ms / 1000, .tv_nsec = until_ms % 1000 * 1000000};
  return pthread_cond_timedwait(&freed, &mutex, &until) == ETIMEDOUT;
}

// While one call hangs, more are likely to, and each would cost the healthy cards the whole wait again.
static int holder_hangs(int polls) {
  return polls >= LEAST_POLLS && (hung_calls > 0 || now_ms() - held_since_ms >= TURN_PATIENCE_MS);
}

uint64_t take_turn(void) {
  pthread_mutex_lock(&mutex);
  for (int polls = 0; holder != 0 && !holder_hangs(polls);) {
    uint64_t before = holder;
    int timed_out = poll_times_out();
    polls = holder == before ? polls + timed_out : 0;
  }
  hung_calls += holder != 0;
  uint64_t turn = holder = ++turns;
  held_since_ms = now_ms();
  pthread_mutex_unlock(&mutex);
  return turn;
}

void end_turn(uint64_t turn) {
  pthread_mutex_lock(&mutex);
  if (holder == turn) {
    holder = 0;
    pthread_cond_signal(&freed);
  } else {
    hung_calls--;
  }
  pthread_mutex_unlock(&mutex);
}
