package host

import (
	"bytes"
	"cmp"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// Up to this many new PIDs are tried one by one. For more, /proc is listed.
	longestRange = 12
	// Where the machine makes processes all the time, listings slow down to this as the job goes on.
	longestListingGap = 5 * time.Second
)

// newProcesses finds the processes that the machine has made, from the last PID that it gave out.
type newProcesses struct {
	loadavg procFile
	// A PID is given out a moment before its process can be seen, so each range is tried twice.
	older, last int
	listed      map[int]bool // by the last listing
	firstAt     record.Time
	listedAt    record.Time
}

// candidates may include threads, processes that have ended, and ones that it gave before.
func (n *newProcesses) candidates(now record.Time, buffer []byte) (pids []int) {
	load := n.loadavg.read(buffer)
	from, to := n.older, int(leadingNumber(load[bytes.LastIndexByte(load, ' ')+1:]))
	few := from > 0 && from <= to && to-from <= longestRange
	n.firstAt = cmp.Or(n.firstAt, now)
	if !few && now.Sub(n.listedAt) < min(now.Sub(n.firstAt)/10, longestListingGap) {
		return nil
	}
	n.older, n.last = n.last, to
	if few {
		for pid := from + 1; pid <= to; pid++ {
			pids = append(pids, pid)
		}
		return pids
	}
	all, _ := procfs.AllProcs()
	listed := make(map[int]bool, len(all))
	for _, process := range all {
		pid := process.PID
		givenOut := from > 0 && (from < pid && pid <= to || to < from && (pid > from || pid <= to))
		listed[pid] = true
		if givenOut || !n.listed[pid] {
			pids = append(pids, pid)
		}
	}
	n.listed, n.listedAt = listed, now
	return pids
}
