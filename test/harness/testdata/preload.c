// A library for LD_PRELOAD of the awkward kind: it starts a thread, sets handlers, and leaves a sign in each program.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void *idle(void *unused) {
  for (;;) pause();
  return unused;
}

static void on_signal(int signal) { (void)signal; }

__attribute__((constructor)) static void start(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
  signal(SIGUSR1, on_signal);
  int fd = open("preloaded", O_WRONLY | O_CREAT | O_APPEND, 0666);
  dprintf(fd, "%s\n", program_invocation_short_name);
  close(fd);
}
