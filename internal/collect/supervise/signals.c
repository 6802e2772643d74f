// The wrapper's own signal handling. os/signal hides the sender, and cannot die of most signals.
#define _GNU_SOURCE
#include "native.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_DEPTH = 64 };

static int sightings[2];
static struct sigaction go_handlers[NSIG];

static int is_fault(int signal, const siginfo_t *info) {
  return info->si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE ||
      signal == SIGILL || signal == SIGTRAP || signal == SIGSYS);
}

// Returns 0 if the process is gone. It makes only calls that are safe in a signal handler.
static pid_t parent_of(pid_t pid) {
  char path[32] = "................/status", *start = strchr(path, '/');
  for (; pid; pid /= 10) *--start = '0' + pid % 10;
  int fd = open(memcpy(start - 6, "/proc/", 6), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  char text[512];
  ssize_t length = read(fd, text, sizeof text - 1);
  close(fd);
  text[length < 0 ? 0 : length] = 0;
  const char *digit = strstr(text, "\nPPid:\t");
  if (!digit) return 0;
  pid_t parent = 0;
  for (digit += 7; *digit >= '0' && *digit <= '9'; digit++) parent = parent * 10 + (*digit - '0');
  return parent;
}

// This cannot wait for Go: a sender such as kill(1) is gone within a millisecond.
static pid_t branch_of(pid_t pid) {
  if (pid == gw_prepared.job.pid) return pid;
  for (int depth = 0; pid > 0 && pid != getpid() && depth < MAX_DEPTH; depth++) {
    pid_t parent = parent_of(pid);
    if (parent == getpid()) return pid;
    pid = parent;
  }
  return 0;
}

static void on_signal(int signal, siginfo_t *info, void *context) {
  if (is_fault(signal, info)) {
    go_handlers[signal].sa_sigaction(signal, info, context);
    return;
  }
  int saved = errno;
  pid_t sender = info->si_code <= 0 ? info->si_pid : 0;
  struct sighting sighting = {signal, info->si_code, sender, branch_of(sender), (uintptr_t)info->si_value.sival_ptr};
  send(sightings[1], &sighting, sizeof sighting, MSG_DONTWAIT | MSG_NOSIGNAL);
  errno = saved;
}

// Returns a descriptor that yields a sighting per signal. SIGURG stays with Go, which sends it to itself.
int gw_catch_signals(void) {
  if (gw_socket_pair(SOCK_SEQPACKET, sightings) < 0) return -1;
  struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigfillset(&action.sa_mask);
  for (int signal = 1; signal < NSIG; signal++) {
    if (signal != SIGURG) sigaction(signal, &action, &go_handlers[signal]);
  }
  pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
  return sightings[0];
}

void gw_queue_signal(pid_t pid, int signal, uint64_t value) {
  sigqueue(pid, signal, (union sigval){.sival_ptr = (void *)(uintptr_t)value});
}

// Takes a signal's default action. Returns after a stop, or if the kernel spares this process.
void gw_raise_default(int signal) {
  struct sigaction by_default = {.sa_handler = SIG_DFL}, previous;
  int replaced = sigaction(signal, &by_default, &previous) == 0;
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, NULL);
  raise(signal);
  if (replaced) sigaction(signal, &previous, NULL);
}

void gw_give_terminal(int tty, pid_t group) {
  sigset_t ttou, previous;
  sigemptyset(&ttou);
  sigaddset(&ttou, SIGTTOU);
  pthread_sigmask(SIG_BLOCK, &ttou, &previous);
  tcsetpgrp(tty, group);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}
