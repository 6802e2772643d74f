// What ps shows of the wrapper's processes. A search by the job's command line must find only the job.
#define _GNU_SOURCE
#include "native.h"

#include <stdlib.h>
#include <string.h>

static char *title_area;
static size_t title_size;

// Points argv at a copy, for Go to read, which frees the memory that the kernel shows as the command line.
void gw_hide_arguments(int argc, char **argv) {
  char *start = argv[0];
  size_t size = 0;
  for (int i = 0; i < argc; i++) {
    if (argv[i] != start + size) return; // a preloaded library has moved them
    size += strlen(argv[i]) + 1;
  }
  char *copy = malloc(size);
  if (!copy) return;
  memcpy(copy, start, size);
  for (int i = 0; i < argc; i++) argv[i] = copy + (argv[i] - start);
  title_area = start;
  title_size = size;
}

// The last byte stays 0. Otherwise some kernels would go on to show the environment.
void gw_set_title(const char *title) {
  if (title_area) strncpy(title_area, title, title_size - 1);
}
