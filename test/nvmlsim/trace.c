// Replays a CSV log, such as nvidia-smi --query-gpu writes. Each row holds until its card's next.
#include "sim.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TIME, INDEX, UTIL, MEM_UTIL, MEM, POWER, TEMP, FIELDS, MAX_COLUMNS = 256 };

static int split(char *line, char **cells) {
  int count = 0;
  for (char *cell; count < MAX_COLUMNS && (cell = strsep(&line, ","));) cells[count++] = cell;
  return count;
}

static void find_columns(char *header, int *columns) {
  static const char *const names[FIELDS] = {"timestamp", "index", "utilization.gpu", "utilization.memory",
      "memory.used", "power", "temperature"};
  for (char *c = header; *c; c++) *c = *c == '_' ? '.' : tolower(*c);
  char *cells[MAX_COLUMNS];
  int count = split(header, cells);
  for (int field = 0; field < FIELDS; field++) {
    columns[field] = -1;
    for (int i = count - 1; i >= 0; i--) {
      if (strstr(cells[i], names[field]) && !strstr(cells[i], "limit")) columns[field] = i;
    }
  }
  if (columns[TIME] < 0) sim_die("the trace has no timestamp column");
}

static double parse_time(const char *cell) {
  struct tm date = {0};
  double seconds;
  if (sscanf(cell, "%d%*c%d%*c%d%*c%d:%d:%lf", &date.tm_year, &date.tm_mon, &date.tm_mday,
      &date.tm_hour, &date.tm_min, &seconds) != 6) return NAN;
  date.tm_year -= 1900;
  date.tm_mon -= 1;
  return timegm(&date) + seconds;
}

static double number_in(char **cells, int count, int column) {
  double value;
  return column >= 0 && column < count && sscanf(cells[column], "%lf", &value) == 1 ? value : NAN;
}

void sim_load_trace(const char *path, double skip) {
  FILE *file = fopen(path, "re");
  char line[8192], *cells[MAX_COLUMNS];
  if (!file || !fgets(line, sizeof line, file)) sim_die("cannot read the trace %s", path);
  int columns[FIELDS];
  find_columns(line, columns);
  double origin = NAN, held_since[MAX_CARDS] = {0};
  struct load held[MAX_CARDS];
  uint64_t seen = 0;
  while (fgets(line, sizeof line, file)) {
    int count = split(line, cells), number = 0;
    double at = columns[TIME] < count ? parse_time(cells[columns[TIME]]) : NAN;
    if (columns[INDEX] >= 0) number = columns[INDEX] < count ? atoi(cells[columns[INDEX]]) : -1;
    if (isnan(at) || number < 0 || number >= sim.card_count) continue;
    if (isnan(origin)) origin = at + skip;
    if (seen >> number & 1 && at - origin > held_since[number]) {
      sim_add_phase(&sim.cards[number], held[number], at - origin - held_since[number]);
      held_since[number] = at - origin;
    }
    struct load *load = &held[number];
    *load = sim_idle(&sim.cards[number]);
    load->util = number_in(cells, count, columns[UTIL]);
    load->mem_util = number_in(cells, count, columns[MEM_UTIL]);
    load->mem = number_in(cells, count, columns[MEM]);
    load->power = number_in(cells, count, columns[POWER]);
    load->temp = number_in(cells, count, columns[TEMP]);
    seen |= 1ULL << number;
  }
  fclose(file);
  for (int number = 0; number < sim.card_count; number++) {
    if (seen >> number & 1) sim_add_phase(&sim.cards[number], held[number], 1);
  }
}
