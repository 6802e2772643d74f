// A stand-in for libnvidia-ml.so.1, driven by a scenario file. docs/simulator.md gives the grammar.
#ifndef NVMLSIM_H
#define NVMLSIM_H
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { MAX_CARDS = 64, MAX_SLICES = 7, MAX_SLICES_EVER = 32, MAX_RULES = 128, ANY_CARD = -1 };

// What a card does at one moment. NAN is a reading that it lacks.
struct load {
  double util, mem_util, mem, power, temp, sm, tensor, clock, mask, pcie, nvlink, noise;
};

struct phase {
  struct load load;
  double start, seconds;
  double joules_before, nvlink_before;
};

struct model {
  const char *key, *name;
  double mem_total, reserved, limit, idle_power, clock, mem_clock;
  int links, has_gpm;
  int compute_major, compute_minor, slice_multiprocessors; // the last is 0 without MIG
  double slowdown_temp;
  double cpu_power; // of a CPU on the same module, which the energy counter includes
};

// A handle: a card, or one of its MIG slices.
struct device {
  struct card *card;
  int serial; // 0 for the card itself; slices count from 1, in the scenario's order
  int position, instance, compute_instance, start;
  double from, to; // when a slice exists
  char uuid[96], name[96];
  double mem_total;
  int gpu_slices, compute_slices;
};

struct card {
  int number, minor; // number is its place on the PCI bus, and its name in scenarios
  struct model model;
  struct device self, slices[MAX_SLICES_EVER];
  int slice_count;
  double mig_from; // INFINITY if MIG is never on
  int clique; // 0 off the fabric
  struct phase *phases;
  int phase_count, loop_from; // loop_from is -1 if the last phase holds for ever
  int denied;
};

// A line of the scenario that applies to some cards for some time.
struct rule {
  char kind[16], subject[48], action[24];
  uint64_t cards;
  double from, to, value;
};

struct scenario {
  char driver[32];
  struct card cards[MAX_CARDS];
  int card_count, count_denied;
  struct rule rules[MAX_RULES];
  int rule_count;
  double epoch, speed;
  const char *log;
  int allow_overlap;
  uint64_t *waited_ns; // in a file that other processes can read
};

extern struct scenario sim;

// scenario.c
void sim_load(void);
void sim_die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));
void sim_add_phase(struct card *card, struct load load, double seconds);
double *sim_reading(struct load *load, const char *key);
struct load sim_idle(const struct card *card);
// trace.c
void sim_load_trace(const char *path, double skip);
// model.c
double sim_now(void);
struct load sim_load_at(const struct card *card, double t);
double sim_joules(const struct card *card, double t);
double sim_nvlink_mib(const struct card *card, double t);
double sim_event_total(const struct card *card, const char *subject, double t);
int sim_applies(const struct rule *rule, const char *kind, int card);
int sim_exists(const struct device *device);
int sim_mig_enabled(const struct card *card);
nvmlReturn_t sim_enter(const char *function, const struct card *card);

#pragma GCC visibility pop

#define DEVICE(handle_value) ((struct device *)(handle_value).handle)

// Starts a call about a device: applies latency and faults, and declares d and card.
#define ENTER(handle_value)                           \
  struct device *d = DEVICE(handle_value);            \
  if (!d) return NVML_ERROR_INVALID_ARGUMENT;         \
  struct card *card = d->card;                        \
  nvmlReturn_t fault = sim_enter(__func__, card);     \
  if (fault != NVML_SUCCESS) return fault;            \
  if (!sim_exists(d)) return NVML_ERROR_NOT_FOUND

#endif
