// A witness is an idle process beside the job that reports the signals it gets.
// If it got one, so did the job. The inner one shares the wrapper's process group; the outer one does not.
#define _GNU_SOURCE
#include "native.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WATCH_PERIOD_MS = 100 };

static void close_all_but(int keep) {
  DIR *open_fds = opendir("/proc/self/fd");
  if (!open_fds) {
    for (int fd = 0; fd < 1024; fd++) {
      if (fd != keep) close(fd);
    }
    return;
  }
  for (struct dirent *entry; (entry = readdir(open_fds));) {
    int fd = atoi(entry->d_name);
    if (entry->d_name[0] != '.' && fd != keep && fd != dirfd(open_fds)) close(fd);
  }
  closedir(open_fds);
}

static int is_stopped(pid_t pid) {
  char text[512];
  snprintf(text, sizeof text, "/proc/%d/stat", pid);
  int fd = open(text, O_RDONLY);
  if (fd < 0) return 0;
  ssize_t length = read(fd, text, sizeof text - 1);
  close(fd);
  text[length < 0 ? 0 : length] = 0;
  char *name_end = strrchr(text, ')');
  return name_end && name_end[1] && name_end[2] == 'T';
}

static void report(int link, struct sighting sighting) {
  send(link, &sighting, sizeof sighting, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Returns when the wrapper is gone.
static void observe(int link, pid_t wrapper) {
  sigset_t all;
  sigfillset(&all);
  struct pollfd waits[2] = {{link, POLLIN, 0}, {signalfd(-1, &all, SFD_NONBLOCK), POLLIN, 0}};
  for (int watching = 0;;) {
    // While the wrapper is stopped in sympathy, someone may continue or kill the job alone.
    if (poll(waits, 2, watching ? WATCH_PERIOD_MS : -1) == 0 && !is_stopped(gw_prepared.job.pid))
        kill(wrapper, SIGCONT);
    char request = 0;
    if (waits[0].revents && read(link, &request, 1) <= 0) return;
    for (struct signalfd_siginfo info; read(waits[1].fd, &info, sizeof info) == sizeof info;) {
      report(link, (struct sighting){.signal = info.ssi_signo, .code = info.ssi_code, .sender = info.ssi_pid});
    }
    if (request == WITNESS_PING) report(link, (struct sighting){0});
    if (request == WITNESS_WATCH || request == WITNESS_UNWATCH) watching = request == WITNESS_WATCH;
  }
}

struct helper gw_fork_witness(int outside) {
  int link[2];
  if (gw_socket_pair(SOCK_SEQPACKET, link) < 0) return (struct helper){0, -1};
  // "pkill -f gpuwrap" hits the outer one alone, which shows the relay how the signal was aimed.
  gw_set_title(outside ? "gpuwrap witness" : "witness");
  pid_t wrapper = getpid(), pid = fork();
  if (pid == 0) {
    prctl(PR_SET_NAME, "witness");
    prctl(PR_SET_DUMPABLE, 0); // hides the executable from pidof and killall
    close_all_but(link[1]);
    observe(link[1], wrapper);
    if (outside) {
      // The wrapper was killed. That misses a group that the job made, and a job that changed its user.
      kill(gw_prepared.job.pid, SIGKILL);
      kill(-gw_prepared.job.pid, SIGKILL); // last, since this process may have joined that group
    }
    _exit(0);
  }
  close(link[1]);
  if (pid < 0) {
    close(link[0]);
    return (struct helper){0, -1};
  }
  if (outside) setpgid(pid, pid);
  return (struct helper){pid, link[0]};
}
