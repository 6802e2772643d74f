package envdetect

import (
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

const (
	namespaceFile  = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
	hostsFile      = "/etc/hosts"
	longestLineage = 32
	// A directory service that is down must not hold up the recording.
	userLookupPatience = 500 * time.Millisecond
)

// Gather reads this process's surroundings. pid is the wrapper, which may be this process's parent.
func Gather(pid int) Surroundings {
	s := Surroundings{Env: ParseEnv(os.Environ())}
	s.Hostname, _ = os.Hostname()
	s.User = Owner(s.Env)
	if inPod(s.Env) {
		namespace, _ := os.ReadFile(namespaceFile)
		s.ServiceAccountNamespace = strings.TrimSpace(string(namespace))
		mounts, _ := procfs.GetMounts()
		hosts, _ := os.ReadFile(hostsFile)
		s.PodUID, s.PodDomain = podUID(mounts), podDomain(string(hosts), s.Hostname)
	}
	for pid > 0 && len(s.Lineage) < longestLineage {
		process, err := procfs.NewProc(pid)
		if err != nil {
			break
		}
		stat, err := process.Stat()
		if err != nil {
			break
		}
		ancestor := Process{PID: pid, Name: stat.Comm, StartTicks: stat.Starttime}
		if strings.HasPrefix(stat.Comm, "hydra_") {
			ancestor.Args, _ = process.CmdLine()
		}
		s.Lineage, pid = append(s.Lineage, ancestor), stat.PPID
	}
	return s
}

// UserName is empty if the user is unknown, or the look-up is slow.
func UserName(uid int) string {
	name := make(chan string, 1)
	go func() {
		if found, err := user.LookupId(strconv.Itoa(uid)); err == nil {
			name <- found.Username
		}
		close(name)
	}()
	select {
	case found := <-name:
		return found
	case <-time.After(userLookupPatience):
		return ""
	}
}
