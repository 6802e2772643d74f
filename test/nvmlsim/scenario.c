// Reads the scenario.
#include "sim.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct scenario sim = {.driver = "560.35.03", .speed = 1};

static const struct model models[] = {
    {"h100", "NVIDIA H100 80GB HBM3", 81559, 479, 700, 70, 1980, 2619, 18, 1, 9, 0, 16, 87, 0},
    {"gh200", "NVIDIA GH200 480GB", 97871, 550, 900, 80, 1980, 2619, 18, 1, 9, 0, 16, 87, 150},
    {"a100", "NVIDIA A100-SXM4-40GB", 40960, 620, 400, 55, 1410, 1215, 12, 0, 8, 0, 14, 85, 0},
    {"b200", "NVIDIA B200", 183359, 720, 1000, 140, 1965, 3996, 18, 1, 10, 0, 18, 90, 0},
    {"t4", "Tesla T4", 15360, 260, 70, 10, 1590, 5001, 0, 0, 7, 5, 0, 85, 0},
    {"gb10", "NVIDIA GB10", NAN, 0, NAN, 5, 2400, NAN, 0, 0, 12, 1, 0, NAN, 0},
};

void sim_die(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("nvmlsim: ", stderr);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  _exit(70);
}

static char *next_word(void) { return strtok(NULL, " \t\r\n"); }

static char *need_word(const char *what) {
  char *word = next_word();
  if (!word) sim_die("missing %s", what);
  return word;
}

// "all", "2", "0-3" or "0,2".
static uint64_t card_set(void) {
  char *list = need_word("cards");
  if (!strcmp(list, "all")) return UINT64_MAX;
  uint64_t set = 0;
  for (char *at = list; *at; at += *at == ',') {
    char *end;
    long first = strtol(at, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
    if (end == at || first < 0 || last >= sim.card_count) sim_die("no such cards: %s", list);
    while (first <= last) set |= 1ULL << first++;
    at = end;
  }
  return set;
}

// UUIDs differ between nodes, and end in the card's number.
static void name_device(struct device *device, const char *prefix, const char *profile) {
  char host[256] = "";
  const char *node = getenv("NVMLSIM_NODE");
  if (!node) gethostname(host, sizeof host - 1);
  uint32_t hash = 2166136261u;
  for (const char *c = node ? node : host; *c; c++) hash = (hash ^ (unsigned char)*c) * 16777619u;
  unsigned number = device->card->number;
  snprintf(device->uuid, sizeof device->uuid, "%s-%08x-5111-4000-8%03x-%08x%04x", prefix,
      (hash + number * 8 + device->serial) * 2654435761u, device->serial, hash, number);
  snprintf(device->name, sizeof device->name, "Simulated %s%s%.20s", device->card->model.name,
      *profile ? " MIG " : "", profile);
}

static void add_cards(void) {
  int count = atoi(need_word("count"));
  const char *key = need_word("model");
  const struct model *model = models;
  while (strcmp(model->key, key)) {
    if (++model == models + sizeof models / sizeof *models) sim_die("no such model: %s", key);
  }
  for (; count > 0 && sim.card_count < MAX_CARDS; count--, sim.card_count++) {
    struct card *card = &sim.cards[sim.card_count];
    *card = (struct card){.number = sim.card_count, .minor = sim.card_count, .model = *model, .mig_from = INFINITY,
                          .self = {.card = card, .mem_total = model->mem_total}, .loop_from = -1};
    name_device(&card->self, "GPU", "");
  }
}

static void set_minors(void) {
  for (int number = 0; number < sim.card_count; number++) sim.cards[number].minor = atoi(need_word("minor"));
}

// Like the driver, reuses the place of a slice that is gone.
static int free_position(const struct card *card, double from, double to) {
  unsigned taken = 0;
  for (const struct device *other = card->slices; other < card->slices + card->slice_count; other++) {
    if (other->from < to && from < other->to) taken |= 1u << other->position;
  }
  return __builtin_ctz(~taken);
}

// PROFILE[@GI[/CI[:START]]]
static void add_slice(struct card *card, char *profile, double from, double to) {
  int position = free_position(card, from, to), instance = position + 1, compute_instance = 0, start = position;
  if (position == MAX_SLICES || card->slice_count == MAX_SLICES_EVER) sim_die("too many slices");
  char *ids = strchr(profile, '@');
  if (ids) {
    sscanf(ids, "@%d/%d:%d", &instance, &compute_instance, &start);
    *ids = 0;
  }
  const char *whole = strstr(profile, "c.") ? strstr(profile, "c.") + 2 : profile, *size = strchr(whole, '.');
  struct device *slice = &card->slices[card->slice_count++];
  *slice = (struct device){.card = card, .serial = card->slice_count, .position = position, .from = from, .to = to,
                           .instance = instance, .compute_instance = compute_instance, .start = start,
                           .mem_total = size ? atoi(size + 1) * 1024 : 0,
                           .gpu_slices = atoi(whole), .compute_slices = atoi(profile)};
  name_device(slice, "MIG", profile);
}

static void add_slices(void) {
  struct card *card = &sim.cards[__builtin_ctzll(card_set())];
  double from = -INFINITY, to = INFINITY;
  char *profiles[MAX_SLICES];
  int count = 0;
  for (char *word; (word = next_word());) {
    if (sscanf(word, "from=%lf", &from) == 1 || sscanf(word, "to=%lf", &to) == 1) continue;
    if (count == MAX_SLICES) sim_die("too many slices");
    profiles[count++] = word;
  }
  card->mig_from = fmin(card->mig_from, from);
  for (int i = 0; i < count; i++) add_slice(card, profiles[i], from, to);
}

static void join_clique(void) {
  uint64_t cards = card_set();
  int clique = atoi(need_word("clique"));
  for (int number = 0; number < sim.card_count; number++) {
    if (cards >> number & 1) sim.cards[number].clique = clique;
  }
}

struct load sim_idle(const struct card *card) {
  return (struct load){.power = card->model.idle_power, .temp = 32, .clock = card->model.clock, .mask = 1};
}

void sim_add_phase(struct card *card, struct load load, double seconds) {
  struct phase phase = {.load = load, .seconds = seconds};
  if (card->phase_count > 0) {
    const struct phase *last = &card->phases[card->phase_count - 1];
    phase.start = last->start + last->seconds;
    phase.joules_before = last->joules_before + last->load.power * last->seconds;
    phase.nvlink_before = last->nvlink_before + last->load.nvlink * last->seconds;
  }
  card->phases = realloc(card->phases, (card->phase_count + 1) * sizeof phase);
  card->phases[card->phase_count++] = phase;
}

// The key may be followed by "=".
double *sim_reading(struct load *load, const char *key) {
#define KEY(name) {#name, offsetof(struct load, name)}
  static const struct {
    const char *key;
    size_t offset;
  } keys[] = {KEY(util), KEY(mem_util), KEY(mem), KEY(power), KEY(temp), KEY(sm), KEY(tensor),
      KEY(clock), KEY(mask), KEY(pcie), KEY(nvlink), KEY(noise)};
  size_t length = strcspn(key, "=");
  for (size_t k = 0; k < sizeof keys / sizeof *keys; k++) {
    if (strlen(keys[k].key) != length || strncmp(key, keys[k].key, length)) continue;
    return (double *)((char *)load + keys[k].offset);
  }
  sim_die("no such reading: %s", key);
}

static void add_phases(void) {
  uint64_t cards = card_set();
  double seconds = atof(need_word("seconds"));
  char *words[32];
  int count = 0;
  while (count < 32 && (words[count] = next_word())) count++;
  for (int number = 0; number < sim.card_count; number++) {
    struct load load = sim_idle(&sim.cards[number]);
    load.mask = 0;
    for (int i = 0; i < count; i++) {
      const char *equals = strchr(words[i], '=');
      if (!equals) sim_die("want KEY=VALUE: %s", words[i]);
      *sim_reading(&load, words[i]) = strtod(equals + 1, NULL);
    }
    if (cards >> number & 1) sim_add_phase(&sim.cards[number], load, seconds);
  }
}

static void start_loop(void) {
  uint64_t cards = card_set();
  for (int number = 0; number < sim.card_count; number++) {
    if (cards >> number & 1) sim.cards[number].loop_from = sim.cards[number].phase_count;
  }
}

// KIND SUBJECT CARDS [ACTION[=VALUE]] [from=S] [to=S]
static void add_rule(const char *kind) {
  if (sim.rule_count == MAX_RULES) sim_die("too many rules");
  struct rule *rule = &sim.rules[sim.rule_count++];
  *rule = (struct rule){.from = -INFINITY, .to = INFINITY};
  snprintf(rule->kind, sizeof rule->kind, "%s", kind);
  snprintf(rule->subject, sizeof rule->subject, "%s", need_word("subject"));
  rule->cards = card_set();
  for (char *word; (word = next_word());) {
    if (sscanf(word, "from=%lf", &rule->from) != 1 && sscanf(word, "to=%lf", &rule->to) != 1)
        sscanf(word, "%23[a-z_]=%lf", rule->action, &rule->value);
  }
}

static void read_line(char *line) {
  line[strcspn(line, "#")] = 0;
  const char *word = strtok(line, " \t\r\n");
  if (!word) return;
  if (!strcmp(word, "driver")) {
    snprintf(sim.driver, sizeof sim.driver, "%s", need_word("version"));
  } else if (!strcmp(word, "cards")) {
    add_cards();
  } else if (!strcmp(word, "mig")) {
    add_slices();
  } else if (!strcmp(word, "minors")) {
    set_minors();
  } else if (!strcmp(word, "clique")) {
    join_clique();
  } else if (!strcmp(word, "phase")) {
    add_phases();
  } else if (!strcmp(word, "loop")) {
    start_loop();
  } else if (!strcmp(word, "count_denied")) {
    sim.count_denied = 1;
  } else if (!strcmp(word, "trace")) {
    const char *path = need_word("file"), *skip = next_word();
    sim_load_trace(path, skip ? atof(skip) : 0);
  } else if (!strcmp(word, "call") || !strcmp(word, "counter") || !strcmp(word, "event") || !strcmp(word, "misread")) {
    add_rule(word);
  } else {
    sim_die("no such directive: %s", word);
  }
}

// A device cgroup answers EPERM. An allowed device with no driver behind it answers ENXIO.
static int is_denied(int minor) {
  const char *dev = getenv("NVMLSIM_DEV");
  char path[4096];
  if (!dev) return 0;
  snprintf(path, sizeof path, "%s/nvidia%d", dev, minor);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd >= 0) close(fd);
  return fd < 0 && errno != ENXIO && errno != ENODEV;
}

static uint64_t *map_counter(const char *path) {
  int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  void *counter = fd < 0 || ftruncate(fd, sizeof(uint64_t)) ? MAP_FAILED
      : mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (counter == MAP_FAILED) sim_die("cannot map %s", path);
  close(fd);
  return counter;
}

void sim_load(void) {
  const char *path = getenv("NVMLSIM_SCENARIO"), *epoch = getenv("NVMLSIM_EPOCH");
  FILE *file = path ? fopen(path, "re") : NULL;
  if (!file) sim_die("NVMLSIM_SCENARIO must name a scenario file");
  char line[4096];
  while (fgets(line, sizeof line, file)) read_line(line);
  fclose(file);
  for (int number = 0; number < sim.card_count; number++) {
    struct card *card = &sim.cards[number];
    card->denied = is_denied(card->minor);
    if (card->phase_count == 0) sim_add_phase(card, sim_idle(card), 1);
  }
  sim.epoch = epoch ? atof(epoch) : sim_now();
  const char *speed = getenv("NVMLSIM_SPEED"), *waited = getenv("NVMLSIM_WAITED");
  if (speed) sim.speed = atof(speed);
  if (waited) sim.waited_ns = map_counter(waited);
  sim.allow_overlap = getenv("NVMLSIM_ALLOW_OVERLAP") != NULL;
  sim.log = getenv("NVMLSIM_LOG");
}
