package diagnose

import (
	"fmt"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	// A host is bound by storage if a thread waited for it in this share of the time in which its GPUs waited.
	ioBoundShare = 0.4
	// Below this, in MiB/s, a job moves no data worth the name.
	trickleMBps = 0.1
)

// ioBound finds hosts that waited for storage.
func (d *diagnosis) ioBound() {
	var causes []hostCause
	for _, h := range d.waitingHosts {
		if h.isIOBound() {
			causes = append(causes, d.storageCause(h))
		}
	}
	d.reportCause(IOBound, "waited for storage", causes)
}

// storageShare is the share of the GPUs' waiting in which a thread waited for storage.
func (h *hostProfile) storageShare() float64 {
	var both, waiting, blocked, buckets float64
	for b := h.window.from; b < h.window.to && h.Values[series.HostIOWait] != nil; b++ {
		if threads := h.At(series.HostIOWait, b); series.Known(threads) {
			both, waiting = both+min(threads, h.weight(b)), waiting+h.weight(b)
			blocked, buckets = blocked+min(threads, 1), buckets+1
		}
	}
	// Readings that are far apart cannot be matched with stalls. Then it is enough that the totals are alike,
	// and that the two coincide about as often as chance has it.
	if h.sparse && blocked >= 0.75*waiting && both >= 0.5*blocked*waiting/buckets {
		return min(1, blocked/waiting)
	}
	return both / waiting
}

// isIOBound is false where a few threads wait for storage beside more that compute.
func (h *hostProfile) isIOBound() bool {
	computing := orZero(h.level(series.HostCPU))
	if len(h.gpus) > 0 {
		computing -= float64(len(h.gpus)) // a thread that waits for a GPU or a peer may spin
	}
	return h.storageShare() >= ioBoundShare && h.level(series.HostIOWait) >= computing/2
}

func (d *diagnosis) storageCause(h *hostProfile) hostCause {
	share, threads := h.storageShare(), h.level(series.HostIOWait)
	read, written := h.level(series.HostRead), h.level(series.HostWrite)
	cause := hostCause{
		host: h, severity: share, detail: "waited for storage " + percent(share) + " of the time",
		figures: map[string]float64{"io_wait_pct": 100 * share, "read_mbps": read, "write_mbps": written},
	}
	if threads >= 1.5 {
		cause.detail += fmt.Sprintf(" (%.0f threads at once)", threads)
	}
	copyFirst := "Copy the data to a node-local disk first" + d.byScheduler(` (sbcast, or cp -r DATA "$TMPDIR")`,
		` (cp -r DATA "$TMPDIR")`, " (an emptyDir volume)", ` (cp -r DATA "$TMPDIR")`)
	switch {
	case written > read && written >= trickleMBps:
		cause.detail += ", writing " + text.Number(written) + " MiB/s"
		cause.advice = "Write less often, in the background, or to a node-local disk."
	case read >= trickleMBps:
		cause.detail += ", reading " + text.Number(read) + " MiB/s"
		cause.advice = copyFirst + ", or keep more reads in flight (DataLoader's num_workers and prefetch_factor)."
	case series.Known(read):
		cause.detail += ", reading only " + text.Number(read) + " MiB/s: it opens many small files, or maps its data"
		cause.advice = copyFirst + ", and pack small files into large ones."
	default:
		cause.advice = copyFirst + "."
	}
	return cause
}
