// What the injected library and gpuwrap both know.
#pragma once
#include <stdint.h>

enum {
  // STATE_DISTANCE is how far after the library's entry point its state lies.
  STATE_DISTANCE = 1 << 20,
  NAME_SLOTS = 8192,
  MAX_NAME_BYTES = 4096,
  MAX_DEVICES = 64,
};

// Go fills these in. A list is strings, one after another, ended by an empty one.
struct settings {
  int64_t window_ns, period_ns;
  char socket_path[108];
  char cupti_libraries[4096], cupti_functions[512];
  char driver_library[32], get_device[32], get_uuid[32];
  char rank_variables[128], profiler_variables[256];
};

// The library connects once for each window, and sends BEGIN, then records, then END.
// A window without END is discarded. STAND_DOWN has a connection of its own.
enum message_type {
  MESSAGE_BEGIN = 1,  // start is CUPTI's clock and end CLOCK_MONOTONIC; the text is the process's rank
  MESSAGE_DEVICE,     // the text is the device's UUID, as 16 bytes
  MESSAGE_NAME,       // the text is the name in the slot `number`, until another replaces it
  MESSAGE_KERNEL,     // number is the slot of its name
  MESSAGE_COPY,       // number is its direction
  MESSAGE_SET,
  MESSAGE_INCOMPLETE, // a buffer ended in a record that CUPTI had not filled in
  MESSAGE_END,        // end is CUPTI's clock
  MESSAGE_STAND_DOWN, // number is the reason and start a code; the text is a variable's or a function's name
};

enum reason { REASON_NO_CUPTI = 1, REASON_UNKNOWN_CUPTI, REASON_OTHER_PROFILER, REASON_BUFFER_FULL, REASON_FAILED };

// text_bytes of text follow it.
struct message {
  uint32_t what, device, number, text_bytes;
  uint64_t start, end;
};

// Where the library's code lies in this program, and what its state needs.
struct image {
  const char *start, *end, *entry;
  const char *imports, *cupti_functions; // names, with a space after each
  uint64_t imports_offset, state_bytes;
};

struct image gw_trace_image(void);
