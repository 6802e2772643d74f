#include <stdint.h>

// How long a call may take before it is held to hang.
#define TURN_PATIENCE_MS 2000

uint64_t take_turn(void);
void end_turn(uint64_t turn);
