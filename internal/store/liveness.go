package store

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	shortestSilence = 2 * time.Minute
	sealingTime     = 10 * time.Second
	// WorstSkew is how far another node's clock is believed to be off.
	WorstSkew = 24 * time.Hour
)

// ThisHost identifies this machine's boot, and the namespaces in which its clock and PIDs have meaning.
func ThisHost() record.Host {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	timeNamespace, _ := os.Readlink("/proc/self/ns/time")
	pidNamespace, _ := os.Readlink("/proc/self/ns/pid")
	return record.Host{
		BootID: strings.TrimSpace(string(bootID)), TimeNamespace: timeNamespace, PIDNamespace: pidNamespace,
	}
}

// HostOf is ThisHost with the process whose death ends a recording.
func HostOf(pid int) record.Host {
	host := ThisHost()
	host.PID = pid
	if stat, ok := processStat(pid); ok {
		host.PIDStartTicks = stat.Starttime
	}
	return host
}

func processStat(pid int) (procfs.ProcStat, bool) {
	// A /proc mounted for another PID namespace would describe a stranger.
	if self, err := procfs.Self(); err != nil || self.PID != os.Getpid() {
		return procfs.ProcStat{}, false
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, false
	}
	stat, err := process.Stat()
	return stat, err == nil
}

func (r *Recording) state(now time.Time, here record.Host) record.State {
	if r.Source == record.SourceImport {
		return record.Imported
	}
	if r.End != nil {
		return r.EndState()
	}
	limit, local := r.silenceLimit(), r.ranOn(here)
	switch last := r.Files[len(r.Files)-1]; {
	// The file's time comes from the file server, so the node's own clock does not matter.
	case now.Sub(last.modified) > limit, last.Packed != nil:
		return record.Killed
	case local && processGone(r.Host):
		return record.Killed
	// Copying an old journal makes its file look new.
	case !local && now.Sub(r.EndedAt().UTC()) > limit+WorstSkew:
		return record.Killed
	default:
		return record.Running
	}
}

func (r *Recording) silenceLimit() time.Duration { return max(shortestSilence, 3*r.Interval()) }

func (r *Recording) ranOn(here record.Host) bool {
	return here.BootID != "" && here.BootID == r.Host.BootID &&
		here.PIDNamespace == r.Host.PIDNamespace && r.Host.PID > 0
}

// Settled reports whether its recorder has done with its files, as far as can be told from here.
// A stopped job is silent, and one that has just ended is still being sealed.
func (r *Recording) Settled(now time.Time, here record.Host) bool {
	switch last := r.Files[len(r.Files)-1]; {
	case r.Active():
		return false
	case r.End != nil && last.Sealed, last.Packed != nil:
		return true
	case r.End != nil && now.Sub(last.modified) < sealingTime:
		return false
	case r.ranOn(here):
		return processGone(r.Host)
	default:
		return true
	}
}

// IsTorn reports whether a problem is only a journal's last entry, which a kill cut short.
func (p Problem) IsTorn() bool { return p.Partial && errors.Is(p.Err, errTorn) }

func processGone(host record.Host) bool {
	if errors.Is(unix.Kill(host.PID, 0), unix.ESRCH) {
		return true
	}
	stat, ok := processStat(host.PID)
	return ok && (stat.State == "Z" || host.PIDStartTicks != 0 && stat.Starttime != host.PIDStartTicks)
}
