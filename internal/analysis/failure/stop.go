package failure

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A killed recording ends up to a tick early, and Slurm checks its limits only twice a minute,
	// then waits before it kills.
	earlyLimit, lateLimit = 5 * time.Second, 10 * time.Minute
	// A recording that did not see the request to stop ends about this long after it, at most.
	usualKillWait = time.Minute
)

// stop is a request from outside that the job end. It is zero if there was none.
type stop struct {
	at       record.Time
	signal   int
	reason   string
	inferred bool
}

var causeOfReason = map[string]Cause{
	record.EndTimeLimit: TimeLimit, record.EndNodeFailure: NodeFailure,
	record.EndCancelled: Cancelled, record.EndRequeued: Cancelled, record.EndPreempted: Cancelled,
	record.EndEvicted: Cancelled, record.EndDeleted: Cancelled,
	record.EndGuardIdle: Guard, record.EndGuardHang: Guard, record.EndGuardNoProgress: Guard,
}

// vagueReasons give way to any other: a job that is preempted or loses a node is requeued or cancelled too.
var vagueReasons = []string{"", record.EndCancelled, record.EndRequeued}

// findStop prefers what a scheduler said to what the signals suggest.
func findStop(attempt runs.Attempt, retried bool) (s stop) {
	var unseenAt record.Time
	for _, m := range attempt.Deciding() {
		// An early step's end is not the job's.
		if m.State == record.Completed && attempt.Span.To.Sub(m.Span().To) >= lateLimit {
			continue
		}
		if m.Stop != nil && (m.Stop.Reason != "" || m.EndedAt().Sub(m.Stop.At) < lateLimit) {
			s.learn(m.Stop.Reason)
			if s.at == 0 || m.Stop.At+m.Shift < s.at {
				s.at, s.signal = m.Stop.At+m.Shift, m.Stop.Signal
			}
		}
		if m.End != nil && causeOfReason[m.End.Reason] != "" {
			s.learn(m.End.Reason)
			unseenAt = min(cmp.Or(unseenAt, m.Span().To), m.Span().To)
		}
	}
	if s.reason == "" {
		s.reason = inferReason(attempt, s.signal, retried)
		s.inferred, unseenAt = s.reason != "", attempt.Span.To
	}
	if s.at == 0 && s.reason != "" {
		s.at = unseenAt.Add(-usualKillWait)
	}
	return s
}

func (s *stop) learn(reason string) {
	have, offered := slices.Index(vagueReasons, s.reason), slices.Index(vagueReasons, reason)
	if have >= 0 && (offered < 0 || offered > have) {
		s.reason = reason
	}
}

func inferReason(attempt runs.Attempt, received int, retried bool) string {
	signals := map[syscall.Signal]bool{syscall.Signal(received): true}
	atLimit, limitKnown, failedAlone, brokeOff := false, false, false, false
	for _, m := range attempt.Deciding() {
		if m.End != nil {
			signals[syscall.Signal(m.End.Signal)] = true
		}
		over := m.EndedAt().Sub(m.JobEndsAt)
		atLimit = atLimit || m.JobEndsAt != 0 && over > -earlyLimit-m.Interval() && over < lateLimit
		limitKnown = limitKnown || m.JobEndsAt != 0
		failedAlone = failedAlone || m.State == record.Failed && m.Stop == nil
		brokeOff = brokeOff || m.State == record.Killed && (m.End == nil || m.End.ExitCode == nil)
	}
	system := attempt.Members[0].Orchestrator
	terminated := signals[syscall.SIGTERM] && !failedAlone
	switch {
	case atLimit, signals[syscall.SIGXCPU], signals[syscall.SIGALRM] && system == record.Flux:
		return record.EndTimeLimit
	case signals[syscall.SIGINT] && !failedAlone:
		return record.EndCancelled
	case retried && system == record.Slurm && (terminated || brokeOff && !failedAlone):
		return record.EndRequeued
	case terminated && (system == record.Flux || system == record.Slurm && limitKnown):
		return record.EndCancelled
	default:
		return ""
	}
}

// allowsLostNode is false where the stop explains by itself why recordings broke off.
func (s stop) allowsLostNode() bool {
	return s.reason == "" || s.reason == record.EndNodeFailure || s.inferred && s.reason != record.EndTimeLimit
}

// precedes reports whether a process failed by itself, before anybody asked the job to end.
func (e exit) precedes(s stop) bool {
	// Where the stop is only a guess, or a signal that may have meant something else, the process's word counts more.
	if (s.reason == "" || s.signal == 0 && s.inferred) && (e.isOwnFault() || e.wasOutOfMemory()) {
		return true
	}
	return e.At != 0 && e.At.Add(sameMoment) < s.at && (e.isOwnFault() || e.wasOutOfMemory() || e.isPlainFailure())
}

func (f *Failure) explainStop(s stop, attempt runs.Attempt) {
	f.Cause, f.Reason, f.Inferred = cmp.Or(causeOfReason[s.reason], Signal), s.reason, s.inferred
	f.Signal, f.Span.To = cmp.Or(f.Signal, orNil(s.signal)), attempt.Span.To
	if f.Cause == NodeFailure {
		f.Process = Process{At: f.At} // a survivor is not the node that failed
	}
	f.Summary = describeStop(s, attempt)
	if s.reason != "" {
		f.Message = new("the job " + stopPhrases[s.reason] + ifInferred(s.inferred))
	}
}
