// Forks the job before the Go runtime starts, since Go changes the signal mask, ignored signals,
// the limit on open files and closed standard descriptors. The job waits until Go releases it.
#define _GNU_SOURCE
#include "native.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

struct prepared gw_prepared = {{0, -1}, {0, -1}, {0, -1}, 0};

// Keeps clear of descriptors 0 to 2, which the caller may have closed.
int gw_socket_pair(int type, int fds[2]) {
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds) < 0) return -1;
  for (int i = 0; i < 2; i++) {
    if (fds[i] > STDERR_FILENO) continue;
    int moved = fcntl(fds[i], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fds[i]);
    fds[i] = moved;
  }
  return fds[0] < 0 || fds[1] < 0 ? -1 : 0;
}

static void fail_to_run(const char *name, int error) {
  char shown[256];
  snprintf(shown, sizeof shown, "%s", name);
  for (char *c = shown; *c; c++) {
    if ((unsigned char)*c < ' ' || *c == 0x7f) *c = '?';
  }
  int searched = error == ENOENT && !strchr(name, '/');
  dprintf(STDERR_FILENO, "gpuwrap: %s: %s\n", shown, searched ? "command not found" : strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

// The release is a list of NAME=VALUE strings, ended by an empty one.
static void run_when_released(int gate, char **command, const sigset_t *mask) {
  static char variables[8192];
  size_t length = 0;
  while (length == 0 || variables[length - 1] || (length > 1 && variables[length - 2])) {
    ssize_t count = read(gate, variables + length, sizeof variables - 1 - length);
    if (count <= 0) _exit(125);
    length += count;
  }
  close(gate);
  for (char *variable = variables; *variable; variable += strlen(variable) + 1) putenv(variable);
  sigprocmask(SIG_SETMASK, mask, NULL);
  execvp(command[0], command);
  fail_to_run(command[0], errno);
}

static char **find_command(int argc, char **argv) {
  if (argc < 3 || argv[1][0] != '-') return NULL;
  for (int i = 1; i < argc - 1; i++) {
    if (strcmp(argv[i], "--") == 0) return argv + i + 1;
  }
  return NULL;
}

static int do_nothing(void *unused) { return 0; }

// The limit counts all the user's threads, so where it may be near, only a trial tells.
static int has_room_for_threads(void) {
  enum { NEEDED = 32 };
  struct rlimit limit;
  struct sysinfo machine;
  if (getrlimit(RLIMIT_NPROC, &limit) || sysinfo(&machine)) return 1;
  if (limit.rlim_cur > (rlim_t)machine.procs + NEEDED) return 1;
  // Each child counts until it is reaped. It sends no CHLD, which the job could inherit as pending.
  static _Alignas(16) char stack[64 << 10];
  pid_t children[NEEDED];
  int started = 0;
  while (started < NEEDED && (children[started] = clone(do_nothing, stack + sizeof stack, 0, NULL)) > 0) started++;
  for (int i = 0; i < started; i++) waitpid(children[i], NULL, __WALL);
  return started == NEEDED;
}

// Returns what Go needs and lacks, or NULL.
static const char *find_shortage(void) {
  const rlim_t least_address_space = 2000000000, least_files = 32;
  struct rlimit limit;
  if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_max < least_address_space) return "a hard ulimit -v of 2 GB";
  if (!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_max < least_files) return "a ulimit -n of 32";
  return has_room_for_threads() ? NULL : "room for 32 threads under ulimit -u";
}

// Go cannot start under tight limits. The job may then run, if unrecorded.
static void step_aside_if_cramped(char **command) {
  const char *shortage = find_shortage();
  if (!shortage) return;
  dprintf(STDERR_FILENO, "gpuwrap: warning: the job is not recorded: gpuwrap needs %s\n", shortage);
  execvp(command[0], command);
  fail_to_run(command[0], errno);
}

// Undoes, for the wrapper alone, settings that are meant for the job and that could stop Go or make it speak.
static void make_room_for_go(char **environment) {
  for (int i = 0; i < 2; i++) {
    struct rlimit limit;
    if (getrlimit(i ? RLIMIT_AS : RLIMIT_NOFILE, &limit)) continue;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(i ? RLIMIT_AS : RLIMIT_NOFILE, &limit);
  }
  static const char *const names[] = {"GODEBUG=", "GOGC=", "GOMEMLIMIT=", "GOTRACEBACK="};
  for (; *environment; environment++) {
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
      if (strncmp(*environment, names[i], strlen(names[i])) == 0) **environment = '_';
    }
  }
}

// A thread's stack would be as large as ulimit -s, which HPC jobs set to gigabytes.
static void use_ordinary_stacks(void) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return;
  if (pthread_attr_setstacksize(&attributes, 8 << 20) == 0) pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

__attribute__((constructor)) static void prepare(int argc, char **argv, char **environment) {
  use_ordinary_stacks();
  char **command = find_command(argc, argv);
  if (!command) return;
  step_aside_if_cramped(command);

  sigset_t all, inherited;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &inherited);

  int gate[2];
  pid_t job = gw_socket_pair(SOCK_STREAM, gate) < 0 ? -1 : fork();
  if (job < 0) {
    gw_prepared.error = errno;
    return;
  }
  if (job == 0) {
    // Tied to the main thread, which Go never ends. An earlier death shows as a closed gate.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(gate[0]);
    run_when_released(gate[1], command, &inherited);
  }
  close(gate[1]);
  make_room_for_go(environment);
  gw_prepared.job = (struct helper){job, gate[0]};
  gw_hide_arguments(argc, argv);
  gw_prepared.inner = gw_fork_witness(0);
  gw_prepared.outer = gw_fork_witness(1);
  gw_set_title("gpuwrap");
}
