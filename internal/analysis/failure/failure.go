// Package failure says why an attempt did not complete, and which of its processes failed first.
// It works from facts alone, so that a wrapper can use it too. docs/failures.md describes it.
package failure

import (
	"cmp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Cause is the kind of a failure.
type Cause string

// The values of a failure's cause.
const (
	Exception       Cause = "exception"
	Signal          Cause = "signal"
	HostOutOfMemory Cause = "host_out_of_memory"
	GPUOutOfMemory  Cause = "gpu_out_of_memory"
	TimeLimit       Cause = "time_limit"
	Cancelled       Cause = "cancelled"
	NodeFailure     Cause = "node_failure"
	Hardware        Cause = "hardware"
	Guard           Cause = "guard"
	Unknown         Cause = "unknown"
)

// Process is one that did not complete. What is unknown is nil.
type Process struct {
	Rank     *int         `json:"rank"`
	Node     *string      `json:"node"`
	PID      *int         `json:"pid"`
	At       *record.Time `json:"at"`
	ExitCode *int         `json:"exit_code"`
	Signal   *int         `json:"signal"`
}

// Failure is why an attempt did not complete. Its Process is the first that failed or was stopped.
type Failure struct {
	Process
	Cause Cause `json:"cause"`
	// Message is the exception's last line, or the words for a stop from outside.
	Message   *string   `json:"message"`
	Followers []Process `json:"followers"`

	// Reason is one of record's End constants, or empty.
	Reason   string `json:"-"`
	Inferred bool   `json:"-"`
	// Summary says it all in a sentence or two.
	Summary string `json:"-"`
	// Followed is set if the process only reported the failure of a peer that is not on record.
	Followed bool `json:"-"`
	// Span is the part of the attempt that came to nothing: steps that completed before or after it are left out.
	Span record.Span `json:"-"`
}

// Hints are what the attempt's own facts do not tell.
type Hints struct {
	// Retried is set if another attempt followed, and GPUFilled if a GPU's memory filled just before the end.
	Retried, GPUFilled bool
}

const (
	// A fault of a card kills its process at once, but the others only when a collective times out.
	promptFault, lateFault = 2 * time.Minute, 35 * time.Minute
	// Ends that are this close, on different nodes' clocks, may have come in either order.
	sameMoment = 2 * time.Second
)

// Of is nil for an attempt that completed, or still runs.
func Of(attempt runs.Attempt, hints Hints) *Failure {
	state, _ := attempt.Outcome()
	if state == record.Running || state == record.Imported {
		return nil
	}
	stopped := findStop(attempt, hints.Retried)
	if state == record.Completed && (stopped.reason == "" || stopped.inferred) {
		return nil
	}
	step := failedStep(attempt)
	exits := exitsOf(step, attempt)
	first := firstOf(exits)
	f := &Failure{Process: first.process(), Followers: []Process{}, Span: wastedSpan(attempt, step)}
	lost := lostNode(attempt, first)
	switch {
	case lost != nil && stopped.allowsLostNode():
		first = ownExit(lost)
		f.explainLostNode(first, stopped)
	case stopped.at != 0 && (!first.precedes(stopped) || f.Span.To < attempt.Span.To):
		f.explainStop(stopped, attempt)
		return f
	default:
		first = f.explainExit(first, exits, attempt, hints)
	}
	f.addFollowers(first, exits)
	if first.precedes(stopped) && stopped.reason != "" && !stopped.inferred && f.Cause != NodeFailure {
		f.Reason = cmp.Or(f.Reason, stopped.reason)
		f.Summary += " The job then " + stopPhrases[stopped.reason] + "."
	}
	return f
}

// explainExit is for a process that ended with nobody asking it to. It returns the one to blame.
func (f *Failure) explainExit(first exit, exits []exit, attempt runs.Attempt, hints Hints) exit {
	f.Message, f.Followed = orNil(first.Exception), BlamesPeer(first.Exception)
	note := ""
	fault, faulty := cardFault(attempt, first)
	outOfMemory, inferred := killedForMemory(first, attempt)
	switch {
	case outOfMemory:
		f.Cause, f.Reason, f.Inferred = HostOutOfMemory, record.EndOutOfMemory, inferred
	case saysGPUMemory(first.Exception):
		f.Cause, f.Reason = GPUOutOfMemory, record.EndOutOfMemory
	case saysHostMemory(first.Exception):
		f.Cause, f.Reason = HostOutOfMemory, record.EndOutOfMemory
	case saysHardware(first.Exception):
		f.Cause = Hardware
	case faulty != nil:
		f.Cause, f.Inferred, note = Hardware, true, describeFault(fault, faulty)
		user := userOf(fault.UUID, attempt, first.member, faulty)
		at := slices.IndexFunc(exits, func(e exit) bool { return e.member == user })
		if at >= 0 && first.member != user {
			first = exits[at]
			f.Process, f.Message, f.Followed = first.process(), orNil(first.Exception), false
		}
	case first.Exception != "":
		f.Cause = Exception
	case hints.GPUFilled && first.ExitCode != nil && (first.Signal == 0 || record.IsCrash(first.Signal)):
		f.Cause, f.Reason, f.Inferred = GPUOutOfMemory, record.EndOutOfMemory, true
		note = "a GPU's memory had just filled"
	case first.signal() != 0:
		f.Cause, f.Inferred = Signal, first.Signal == 0
	default:
		f.Cause = Unknown
	}
	f.Summary = f.describeExit(first, len(exits) > 1, note)
	return first
}

func (f *Failure) explainLostNode(lost exit, stopped stop) {
	f.Process, f.Cause, f.Reason = lost.process(), NodeFailure, record.EndNodeFailure
	f.Inferred = stopped.reason != record.EndNodeFailure
	f.Summary = "Node " + lost.Node + " was lost."
	if f.Inferred {
		f.Summary = "Node " + lost.Node + " was lost (inferred): its recordings stop while other nodes' continue."
	}
}

func (f *Failure) addFollowers(first exit, exits []exit) {
	if f.Cause == Unknown && first.isUnseen() {
		return // nothing shows an order
	}
	for _, e := range exits {
		if e.Rank != first.Rank || e.Node != first.Node || e.PID != first.PID {
			f.Followers = append(f.Followers, e.process())
		}
	}
	slices.SortStableFunc(f.Followers, func(a, b Process) int {
		return cmp.Compare(*cmp.Or(a.Rank, new(0)), *cmp.Or(b.Rank, new(0)))
	})
	f.Summary += describeOthers(first, exits)
}

// killedForMemory takes a kill on any node to explain a process whose own recording cannot speak for it.
func killedForMemory(first exit, attempt runs.Attempt) (killed, inferred bool) {
	wasKilled := first.signal() == int(syscall.SIGKILL) || first.ExitCode == nil
	for _, m := range attempt.Deciding() {
		if m.End == nil || m.End.Reason != record.EndOutOfMemory {
			continue
		}
		// A shared cgroup counts the kills of strangers too, so an exception of the process's own outweighs one.
		unexplained := first.Exception == "" || BlamesPeer(first.Exception) || saysKilled(first.Exception)
		if m == first.member && (!m.End.Inferred || unexplained) || wasKilled || !m.IsRank() && unexplained {
			inferred, killed = m.End.Inferred && (!killed || inferred), true
		}
	}
	return killed, inferred
}

// cardFault finds the first fault that a card reported shortly before a process failed.
func cardFault(attempt runs.Attempt, first exit) (fault record.Event, member *runs.Member) {
	window := promptFault
	switch {
	case BlamesPeer(first.Exception) || namesDevice(first.Exception):
		window = lateFault
	case first.Exception != "":
		return fault, nil // the program's own error
	}
	failedAt := cmp.Or(first.At, attempt.Span.To)
	for _, m := range attempt.Members {
		for _, event := range m.Events {
			event.At += m.Shift
			blames := event.Cause == record.CauseGPULost ||
				event.Cause == record.CauseXid && record.XidBlamesCard(event.Code)
			before := failedAt.Sub(event.At)
			inTime := before < window && before > -sameMoment-m.Interval()
			if blames && inTime && (member == nil || event.At < fault.At) {
				fault, member = event, m
			}
		}
	}
	return fault, member
}

// lostNode finds a node whose recordings all broke off while another's went on to an end.
// Ranks that the launcher kills because one has failed break off too, but not before it.
func lostNode(attempt runs.Attempt, first exit) (lost *runs.Member) {
	lastSeen, survived := map[string]*runs.Member{}, map[string]bool{}
	for _, m := range attempt.Deciding() {
		if slices.ContainsFunc(m.Events, func(e record.Event) bool { return e.Cause == record.CauseNodeRestarted }) {
			return m
		}
		if last := lastSeen[m.Node]; last == nil || m.Span().To > last.Span().To {
			lastSeen[m.Node] = m
		}
	}
	for node, m := range lastSeen {
		survived[node] = m.End != nil || m.Stop != nil
	}
	for node, m := range lastSeen {
		silence := attempt.Span.To.Sub(m.Span().To)
		if first.Exception != "" && !BlamesPeer(first.Exception) || record.IsCrash(first.signal()) {
			silence = cmp.Or(first.At, attempt.Span.To).Sub(m.Span().To) - lateLimit
		}
		earlier := lost == nil || cmp.Or(cmp.Compare(m.Span().To, lost.Span().To), strings.Compare(node, lost.Node)) < 0
		if !survived[node] && silence > sameMoment+2*m.Interval() && earlier {
			lost = m
		}
	}
	return lost
}

// wastedSpan leaves out the steps that completed before the failed one began, or began after it ended.
func wastedSpan(attempt runs.Attempt, step []*runs.Member) record.Span {
	wasted := attempt.Span
	if len(step) == 0 {
		return wasted
	}
	failed := step[0].Span()
	for _, m := range step {
		failed = record.Span{From: min(failed.From, m.Span().From), To: max(failed.To, m.Span().To)}
	}
	for _, m := range attempt.Members {
		switch {
		case m.State != record.Completed || !m.IsRank():
		case m.Span().To <= failed.From:
			wasted.From = max(wasted.From, m.Span().To)
		case m.Span().From >= failed.To:
			wasted.To = failed.To
		}
	}
	return wasted
}

func orNil[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
