// A Flux shell plugin that puts "gpuwrap --" before each task's command, which Lua cannot do.
// gpuwrap.lua decides which jobs it is loaded for. No fault here may fail a job.
#define _GNU_SOURCE
#define FLUX_SHELL_PLUGIN_NAME "gpuwrap"

#include <elf.h>
#include <fcntl.h>
#include <flux/core.h>
#include <flux/shell.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Zero for a script, or a file that cannot be read.
static int machine_of(const char *path) {
  Elf64_Ehdr header;
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  ssize_t count = read(fd, &header, sizeof header);
  close(fd);
  return count == sizeof header && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 ? header.e_machine : 0;
}

// A job's PATH comes from the login node, whose processor may be of another kind.
static bool runs_here(const char *path) {
  struct stat status;
  if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || access(path, X_OK) < 0) return false;
  int its = machine_of(path), ours = machine_of("/proc/self/exe");
  return !its || !ours || its == ours;
}

// Relative directories are passed over: the user did not ask to run whatever the working directory holds.
static char *find_gpuwrap(const char *search_path) {
  for (const char *dir = search_path; *dir; dir += strspn(dir, ":")) {
    char path[PATH_MAX];
    int length = strcspn(dir, ":");
    if (dir[0] == '/' && snprintf(path, sizeof path, "%.*s/gpuwrap", length, dir) < PATH_MAX && runs_here(path))
        return strdup(path);
    dir += length;
  }
  return NULL;
}

static int wrap_task(flux_plugin_t *plugin, const char *topic, flux_plugin_arg_t *args, void *gpuwrap) {
  flux_cmd_t *command = flux_shell_task_cmd(flux_shell_current_task(flux_plugin_get_shell(plugin)));
  if (command && flux_cmd_argv_insert(command, 0, "--") == 0) {
    if (flux_cmd_argv_insert(command, 0, gpuwrap) == 0) return 0;
    flux_cmd_argv_delete(command, 0);
  }
  shell_warn("cannot change the task's command, so it runs unrecorded");
  return 0;
}

int flux_plugin_init(flux_plugin_t *plugin) {
  const char *search_path;
  flux_plugin_set_name(plugin, FLUX_SHELL_PLUGIN_NAME);
  // Flux loads all that is in its own plugin directory with no settings, for every job.
  if (flux_plugin_conf_unpack(plugin, "{s:s}", "search_path", &search_path) < 0) return 0;

  char *gpuwrap = find_gpuwrap(search_path);
  if (!gpuwrap) {
    shell_warn("gpuwrap was not found for this node, so the job runs unrecorded. Put it on the job's PATH.");
    return 0;
  }
  if (flux_plugin_aux_set(plugin, NULL, gpuwrap, free) < 0) {
    free(gpuwrap);
    return -1;
  }
  return flux_plugin_add_handler(plugin, "task.init", wrap_task, gpuwrap);
}
