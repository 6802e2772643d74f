// What Go cannot do for itself. See the package comment in supervise.go.
#ifndef GPUWRAP_NATIVE_H
#define GPUWRAP_NATIVE_H

#include <stdint.h>
#include <sys/types.h>

// A signal as the wrapper or a witness received it. Signal 0 answers a ping.
struct sighting {
  int32_t signal, code, sender;
  int32_t branch; // the wrapper's child that the sender is, or descends from; 0 if there is none
  uint64_t value;
};

// Requests to a witness, one byte each.
enum { WITNESS_PING = 'p', WITNESS_WATCH = 'w', WITNESS_UNWATCH = 'u' };

struct helper {
  pid_t pid; // 0 if it could not be started
  int fd;
};

struct prepared {
  struct helper job, inner, outer;
  int error; // errno, if there is no job
};

extern struct prepared gw_prepared;

int gw_socket_pair(int type, int fds[2]);
struct helper gw_fork_witness(int outside);

void gw_hide_arguments(int argc, char **argv);
void gw_set_title(const char *title);

int gw_catch_signals(void);
void gw_queue_signal(pid_t pid, int signal, uint64_t value);
void gw_raise_default(int signal);
void gw_give_terminal(int tty, pid_t group);

#endif
