// What the cards do over time, and how calls go wrong.
#include "sim.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Real sensors update about this often.
static const double SENSOR_PERIOD = 0.1;

// Seconds since the epoch. The wall clock is read once, so that a step in it disturbs nothing.
double sim_now(void) {
  static double offset;
  struct timespec wall, steady;
  clock_gettime(CLOCK_MONOTONIC, &steady);
  if (offset == 0) {
    clock_gettime(CLOCK_REALTIME, &wall);
    offset = wall.tv_sec - steady.tv_sec + (wall.tv_nsec - steady.tv_nsec) / 1e9;
  }
  return (steady.tv_sec + steady.tv_nsec / 1e9 + offset - sim.epoch) * sim.speed;
}

// Finds the phase at *t, which it moves back by whole loops.
static const struct phase *phase_at(const struct card *card, double *t, double *loops) {
  const struct phase *last = &card->phases[card->phase_count - 1];
  *loops = 0;
  *t = fmax(*t, 0);
  if (card->loop_from >= 0 && card->loop_from < card->phase_count && *t > card->phases[card->loop_from].start) {
    double start = card->phases[card->loop_from].start, length = last->start + last->seconds - start;
    *loops = floor((*t - start) / length);
    *t -= *loops * length;
  }
  int low = 0, high = card->phase_count - 1;
  while (low < high) {
    int middle = (low + high + 1) / 2;
    if (card->phases[middle].start <= *t) low = middle; else high = middle - 1;
  }
  return &card->phases[low];
}

// The same for every process that asks about that card in that sensor period.
static double gaussian(int card, double t, int stream) {
  uint64_t x = (uint64_t)(t / SENSOR_PERIOD) * 1000003 + card * 131 + stream;
  double sum = -6;
  for (int i = 0; i < 12; i++) {
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ULL + 1;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL;
    sum += (x >> 11) / 9007199254740992.0;
  }
  return sum;
}

// Lets a test change the load at a moment of its choosing. The file reads "UTIL [KEY=VALUE...]".
static void override_load(const struct card *card, struct load *load) {
  const char *dir = getenv("NVMLSIM_UTIL");
  char path[4096], key[32];
  if (!dir) return;
  snprintf(path, sizeof path, "%s/%d", dir, card->number);
  FILE *file = fopen(path, "re");
  if (!file) return;
  double value;
  if (fscanf(file, "%lf", &value) == 1) load->util = value;
  while (fscanf(file, " %31[a-z_]=%lf", key, &value) == 2) *sim_reading(load, key) = value;
  fclose(file);
}

struct load sim_load_at(const struct card *card, double t) {
  double looped = t, loops;
  struct load load = phase_at(card, &looped, &loops)->load;
  override_load(card, &load);
  double *noisy[] = {&load.util, &load.mem_util, &load.sm, &load.tensor, &load.power, &load.pcie};
  for (int i = 0; i < 6 && load.noise > 0; i++) {
    *noisy[i] = fmax(0, *noisy[i] * (1 + load.noise / 100 * gaussian(card->number, t, i)));
    if (i < 4) *noisy[i] = fmin(100, *noisy[i]);
  }
  for (const struct rule *rule = sim.rules; rule < sim.rules + sim.rule_count; rule++) {
    if (!sim_applies(rule, "misread", card->number) || t < rule->from || t >= rule->to) continue;
    *sim_reading(&load, rule->subject) = rule->value;
  }
  return load;
}

#define INTEGRAL(name, rate, before)                                               \
  static double name(const struct card *card, double t) {                          \
    double loops;                                                                  \
    const struct phase *phase = phase_at(card, &t, &loops);                        \
    const struct phase *last = &card->phases[card->phase_count - 1];               \
    double total = phase->before + phase->load.rate * (t - phase->start);          \
    if (loops == 0) return total;                                                  \
    return total + loops * (last->before + last->load.rate * last->seconds - card->phases[card->loop_from].before); \
  }
INTEGRAL(joules_until, power, joules_before)
INTEGRAL(nvlink_until, nvlink, nvlink_before)

double sim_nvlink_mib(const struct card *card, double t) { return 5e6 + nvlink_until(card, t); }

int sim_applies(const struct rule *rule, const char *kind, int card) {
  return !strcmp(rule->kind, kind) && (card == ANY_CARD ? rule->cards == UINT64_MAX : rule->cards >> card & 1);
}

// The energy counter. Noise is left out: it has no mean.
double sim_joules(const struct card *card, double t) {
  t = floor(t / SENSOR_PERIOD) * SENSOR_PERIOD;
  double joules = 3e6 + joules_until(card, t) + card->model.cpu_power * t;
  for (const struct rule *rule = sim.rules; rule < sim.rules + sim.rule_count; rule++) {
    if (!sim_applies(rule, "counter", card->number) || t < rule->from) continue;
    if (!strcmp(rule->subject, "reset")) joules = joules_until(card, t) - joules_until(card, rule->from);
    if (!strcmp(rule->subject, "frozen"))
        joules -= joules_until(card, fmin(t, rule->to)) - joules_until(card, rule->from);
    if (!strcmp(rule->subject, "jump") && t < rule->to) joules += rule->value;
    if (!strcmp(rule->subject, "stale") && t < rule->to)
        joules -= joules_until(card, t) - joules_until(card, rule->from);
  }
  return joules;
}

double sim_event_total(const struct card *card, const char *subject, double t) {
  double total = 0;
  for (const struct rule *rule = sim.rules; rule < sim.rules + sim.rule_count; rule++) {
    if (sim_applies(rule, "event", card->number) && !strcmp(rule->subject, subject) && t >= rule->from)
        total += rule->value;
  }
  return total;
}

int sim_exists(const struct device *device) {
  if (!device->serial) return 1;
  double t = sim_now();
  return device->from <= t && t < device->to;
}

int sim_mig_enabled(const struct card *card) { return sim_now() >= card->mig_from; }

static void log_call(const char *function, int card, double t) {
  int fd = sim.log ? open(sim.log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
  if (fd < 0) return;
  dprintf(fd, "%.6f %s %d\n", t, function, card);
  close(fd);
}

static void wait_for(double seconds) {
  for (double until = sim_now() + seconds, left = seconds; left > 0; left = until - sim_now()) {
    if (left > 100e-6) usleep(fmin(left, 1) * 1e6); // shorter calls spin, since a sleep would overshoot
  }
}

// The calls in progress, and those that have ever hung.
static int calls, hung_calls;

static void hang_for(double seconds) {
  __atomic_add_fetch(&hung_calls, 1, __ATOMIC_SEQ_CST);
  wait_for(seconds);
}

// Real drivers have crashed in overlapping calls. Once a call has hung, a caller has no way round them.
static void crash_on_overlap(const char *function) {
  int others = __atomic_fetch_add(&calls, 1, __ATOMIC_SEQ_CST);
  if (others == 0 || sim.allow_overlap || __atomic_load_n(&hung_calls, __ATOMIC_SEQ_CST)) return;
  fprintf(stderr, "nvmlsim: %s overlaps another call\n", function);
  log_call("overlap", ANY_CARD, sim_now());
  *(volatile int *)NULL = 0;
}

static nvmlReturn_t apply_rules(const char *function, const struct card *card, double t) {
  int number = card ? card->number : ANY_CARD;
  log_call(function, number, t);
  for (const struct rule *rule = sim.rules; rule < sim.rules + sim.rule_count; rule++) {
    int named = !strcmp(rule->subject, "*") ? card != NULL : strstr(function, rule->subject) != NULL;
    if (!named || !sim_applies(rule, "call", number) || t < rule->from || t >= rule->to) continue;
    if (!strcmp(rule->action, "error")) return (nvmlReturn_t)rule->value;
    if (!strcmp(rule->action, "crash")) *(volatile int *)NULL = 0;
    if (!strcmp(rule->action, "hang")) hang_for(rule->to - t);
    if (!strcmp(rule->action, "delay_us")) wait_for(rule->value / 1e6);
  }
  return NVML_SUCCESS;
}

nvmlReturn_t sim_enter(const char *function, const struct card *card) {
  double t = sim_now();
  crash_on_overlap(function);
  nvmlReturn_t fault = apply_rules(function, card, t);
  __atomic_sub_fetch(&calls, 1, __ATOMIC_SEQ_CST);
  if (sim.waited_ns) __atomic_fetch_add(sim.waited_ns, (uint64_t)((sim_now() - t) * 1e9), __ATOMIC_RELAXED);
  return fault;
}
