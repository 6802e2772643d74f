// Appends the number of each signal that it gets to LOG, a line each, and writes its PID to LOG.pid once it is ready.
// It exits when LOG.stop appears. usage: count-signals LOG [group|session]
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int log_fd;

static void on_signal(int signal) {
  char line[] = {'0' + signal / 10, '0' + signal % 10, '\n'};
  if (write(log_fd, line, sizeof line) < 0) _exit(3);
}

int main(int argc, char **argv) {
  if (argc > 2 && !strcmp(argv[2], "group")) setpgid(0, 0);
  if (argc > 2 && !strcmp(argv[2], "session")) setsid();
  log_fd = open(argv[1], O_WRONLY | O_CREAT | O_APPEND, 0666);
  struct sigaction action = {.sa_handler = on_signal};
  sigfillset(&action.sa_mask);
  for (int signal = 1; signal < NSIG; signal++) sigaction(signal, &action, NULL);
  char path[4096];
  snprintf(path, sizeof path, "%s.pid", argv[1]);
  dprintf(open(path, O_WRONLY | O_CREAT, 0666), "%d\n", getpid());
  snprintf(path, sizeof path, "%s.stop", argv[1]);
  while (access(path, F_OK) != 0) usleep(20000);
  return 0;
}
