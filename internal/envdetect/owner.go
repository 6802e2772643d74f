package envdetect

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

// everyUID is the length of the range in uid_map outside any user namespace.
const everyUID = "4294967295"

// Owner names the user whose job this is. In a container that need not be the process's own user.
func Owner(env Env) string {
	uidMap, _ := os.ReadFile("/proc/self/uid_map")
	return owner(env, os.Geteuid(), string(uidMap), UserName)
}

func owner(env Env, uid int, uidMap string, nameOf func(int) string) string {
	login, hostUID, remapped := env.first("USER", "LOGNAME"), uid, false
	// A pod's uid on the host is nobody's; it is a batch system's containers that make a user root.
	if inApptainer(env) || env.first("SLURM_JOB_ID", "SLURM_JOBID", "FLUX_JOB_ID", "FLUX_ENCLOSING_ID") != "" {
		hostUID = outerUID(uid, uidMap)
		// Root in one user namespace may be root in its parent too, and only further out be the user.
		remapped = hostUID != uid || uid == 0 && uidMap != "" && !strings.Contains(uidMap, everyUID)
	}
	if told, ok := env.lookupCount("SLURM_JOB_UID", "FLUX_JOB_USERID"); ok {
		hostUID = told
	}
	if (remapped || hostUID != uid) && login == "root" {
		login = ""
	}
	// The image's passwd may give the host's uid to someone else, whereas USER came with the job.
	if remapped && login != "" {
		return login
	}
	return cmp.Or(nameOf(hostUID), login, fmt.Sprint(hostUID))
}

// outerUID is a uid as the parent user namespace sees it.
func outerUID(uid int, uidMap string) int {
	for line := range strings.Lines(uidMap) {
		var inner, outer, count int
		if _, err := fmt.Sscan(line, &inner, &outer, &count); err == nil && uid >= inner && uid-inner < count {
			return outer + uid - inner
		}
	}
	return uid
}
