package failure

import (
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const maxRanksWidth = 40

// stopPhrases follow "the job".
var stopPhrases = map[string]string{
	record.EndTimeLimit:       "reached its time limit",
	record.EndCancelled:       "was cancelled",
	record.EndRequeued:        "was requeued",
	record.EndPreempted:       "was preempted",
	record.EndEvicted:         "was evicted",
	record.EndDeleted:         "was deleted",
	record.EndNodeFailure:     "lost a node",
	record.EndGuardIdle:       "was stopped by the guard, as its GPUs were idle",
	record.EndGuardHang:       "was stopped by the guard, as it hung",
	record.EndGuardNoProgress: "was stopped by the guard, as it made no progress",
}

func ifInferred(inferred bool) string {
	if inferred {
		return " (inferred)"
	}
	return ""
}

func signalName(signal int) string {
	name := unix.SignalName(syscall.Signal(signal))
	switch {
	case name == "":
		return fmt.Sprintf("signal %d", signal)
	case record.IsCrash(signal):
		return fmt.Sprintf("%s (%s)", name, syscall.Signal(signal))
	default:
		return name
	}
}

func describeStop(s stop, attempt runs.Attempt) string {
	after := " after " + text.Duration(attempt.Span.Duration().Seconds())
	switch {
	case s.reason == "":
		return "The job was stopped from outside by " + signalName(s.signal) + after + "; the reason is unknown."
	case causeOfReason[s.reason] == Guard:
		return "The job " + stopPhrases[s.reason] + "."
	default:
		return "The job " + stopPhrases[s.reason] + after + ifInferred(s.inferred) + "."
	}
}

// subject is such as "Rank 3 on node7 (PID 4242)".
func (e exit) subject() string {
	subject := "The job"
	if e.Rank != noRank {
		subject = fmt.Sprintf("Rank %d", e.Rank)
	}
	if e.Node != "" {
		subject += " on " + e.Node
	}
	if e.PID != 0 {
		subject += fmt.Sprintf(" (PID %d)", e.PID)
	}
	return subject
}

// status is such as " with exit status 1", or empty.
func (e exit) status() string {
	switch {
	case e.Signal != 0:
		return " with " + signalName(e.Signal)
	case e.signal() != 0:
		return fmt.Sprintf(" with exit status %d, as after %s", *e.ExitCode, signalName(e.signal()))
	case e.ExitCode != nil:
		return fmt.Sprintf(" with exit status %d", *e.ExitCode)
	default:
		return ""
	}
}

// describeExit takes a note on what an inferred cause rests on.
func (f *Failure) describeExit(first exit, hasPeers bool, note string) string {
	if f.Cause == Unknown && first.isUnseen() {
		return "The job was killed with no warning, and its recorder with it; the cause is unknown."
	}
	if first.Exception != "" && first.Signal == int(syscall.SIGTERM) {
		first.ExitCode, first.Signal = nil, 0 // the launcher's, once it had raised
	}
	why := map[Cause]string{
		HostOutOfMemory: "ran out of host memory", GPUOutOfMemory: "ran out of GPU memory",
		Hardware: "met a hardware error",
	}[f.Cause]
	if why != "" {
		why += ifInferred(f.Inferred) + " and "
	}
	line := first.subject() + " " + why + "failed"
	if hasPeers && !f.Followed {
		line += " first"
	}
	line += first.status()
	switch {
	case note != "":
		line += ": " + note
	case first.Exception != "":
		line += ": " + first.Exception
	case f.Cause == Unknown:
		line += "; the cause is unknown"
	}
	line = strings.TrimRight(line, ".") + "."
	if f.Followed && f.Cause == Exception {
		line += " It only noticed that another rank had failed or hung."
	}
	return line
}

func describeFault(fault record.Event, m *runs.Member) string {
	place := "a GPU"
	if at := slices.IndexFunc(m.GPUs, func(g record.GPU) bool { return g.UUID == fault.UUID }); at >= 0 {
		place = fmt.Sprintf("GPU %d", m.GPUs[at].Index)
	}
	if fault.Cause == record.CauseXid {
		return fmt.Sprintf("%s on %s had reported Xid %d", place, m.Node, fault.Code)
	}
	return fmt.Sprintf("%s on %s had stopped answering the driver", place, m.Node)
}

// describeOthers tells the ranks that failed in the same way from those that only followed.
func describeOthers(first exit, exits []exit) (line string) {
	var alike, followers []int
	for _, e := range exits {
		switch {
		case e.Rank == first.Rank || e.Rank == noRank:
		case e.isOwnFault() || e.wasOutOfMemory() || BlamesPeer(first.Exception):
			alike = append(alike, e.Rank)
		default:
			followers = append(followers, e.Rank)
		}
	}
	if len(alike) > 0 {
		line += " " + nameRanks(alike) + " failed too."
	}
	if len(followers) > 0 {
		line += " " + nameRanks(followers) + " followed."
	}
	return line
}

func nameRanks(ranks []int) string {
	slices.Sort(ranks)
	ranks = slices.Compact(ranks)
	switch list := text.Ranges(ranks); {
	case len(ranks) == 1:
		return "Rank " + list
	case len(list) > maxRanksWidth:
		return text.Plural(len(ranks), "other rank")
	default:
		return "Ranks " + list
	}
}
