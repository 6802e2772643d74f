package failure

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	noRank = -1
	// A shell exits with this much more than the signal that ended its command.
	shellOffset = 128
)

// exit is a process that did not complete, with its time on the run's timeline.
type exit struct {
	record.Exit
	member *runs.Member // nil if only a log tells of it
}

func (e exit) process() Process {
	p := Process{
		Node: orNil(e.Node), PID: orNil(e.PID), At: orNil(e.At), ExitCode: e.ExitCode, Signal: orNil(e.signal()),
	}
	if e.Rank != noRank {
		p.Rank = new(e.Rank)
	}
	return p
}

// signal takes in the status of a shell whose command died of one.
func (e exit) signal() int {
	if e.Signal != 0 || e.ExitCode == nil {
		return e.Signal
	}
	signal := *e.ExitCode - shellOffset
	if record.IsCrash(signal) || signal == int(syscall.SIGKILL) || signal == int(syscall.SIGTERM) {
		return signal
	}
	return 0
}

// isOwnFault is true of an end that no peer brings about. NCCL aborts a process whose peer has gone.
func (e exit) isOwnFault() bool {
	if e.Exception != "" {
		return !BlamesPeer(e.Exception) && !saysInterrupted(e.Exception)
	}
	return record.IsCrash(e.signal()) && e.signal() != int(syscall.SIGABRT)
}

// isUnseen is true of a process whose wrapper was killed with it.
func (e exit) isUnseen() bool { return e.ExitCode == nil && e.PID == 0 }

func (e exit) isPlainFailure() bool {
	return e.ExitCode != nil && (e.signal() == 0 || record.IsCrash(e.signal()))
}

func (e exit) wasOutOfMemory() bool {
	return e.signal() == int(syscall.SIGKILL) && e.member != nil && e.member.End != nil &&
		e.member.End.Reason == record.EndOutOfMemory
}

// failedStep is the recordings of the step that failed last. A batch script only passes on a step's failure.
func failedStep(attempt runs.Attempt) []*runs.Member {
	ranks := slices.DeleteFunc(slices.Clone(attempt.Deciding()), func(m *runs.Member) bool {
		return m.Source == record.SourceHook
	})
	failed := slices.DeleteFunc(slices.Clone(ranks), func(m *runs.Member) bool { return m.State == record.Completed })
	if len(failed) == 0 {
		return nil
	}
	isStep := func(m *runs.Member) bool { return m.StepID != record.BatchStep }
	last := slices.MaxFunc(failed, func(a, b *runs.Member) int {
		return cmp.Or(compareBool(isStep(a), isStep(b)), cmp.Compare(a.Span().To, b.Span().To))
	})
	return slices.DeleteFunc(ranks, func(m *runs.Member) bool { return m.StepID != last.StepID })
}

func ownExit(m *runs.Member) exit {
	e := exit{record.Exit{Rank: m.TaskRank, Node: m.Node, At: m.Span().To}, m}
	if m.End != nil {
		e.PID, e.ExitCode, e.Signal = m.End.PID, m.End.ExitCode, m.End.Signal
		if m.End.At != 0 { // the last tick comes a little later
			e.At = m.End.At + m.Shift
		}
	}
	if m.Source == record.SourceHook {
		e.Rank = noRank
	}
	return e
}

// exitsOf lists the processes of a step that did not complete, each once. It is never empty.
func exitsOf(step []*runs.Member, attempt runs.Attempt) (exits []exit) {
	// A hook reads the whole job's output, so it is heard only if no wrapper saw a process fail.
	witnesses := step
	if len(step) == 0 {
		witnesses = attempt.Deciding()
	}
	logged, unranked := loggedBy(witnesses)
	underLauncher := slices.ContainsFunc(logged, func(e record.Exit) bool { return e.PID != 0 })
	for _, m := range step {
		switch {
		case m.State == record.Completed:
		case m.End != nil && len(m.End.Workers) > 0:
			for _, worker := range m.End.Workers {
				worker.Node, worker.At = m.Node, worker.At+m.Shift
				exits = append(exits, exit{worker, m})
			}
		case !underLauncher || m.Launcher == "torchrun":
			exits = append(exits, ownExit(m))
		}
	}
	exits = addLogged(exits, logged, witnesses)
	if len(exits) == 0 {
		exits = append(exits, wholeJobExit(attempt))
	}
	giveUnranked(exits, unranked)
	return exits
}

// loggedBy gathers what the recordings read in the job's output. unranked is an exception in a file that they share.
func loggedBy(members []*runs.Member) (logged []record.Exit, unranked string) {
	for _, m := range members {
		if m.End == nil {
			continue
		}
		logged = append(logged, m.End.Logged...)
		if unranked == "" || BlamesPeer(unranked) && m.End.Exception != "" {
			unranked = m.End.Exception
		}
	}
	return logged, unranked
}

// addLogged fills in what was not seen at first hand.
func addLogged(exits []exit, logged []record.Exit, witnesses []*runs.Member) []exit {
	positions := map[int]int{}
	for i, e := range exits {
		positions[e.Rank] = i
	}
	for _, entry := range logged {
		at, known := positions[entry.Rank]
		if !known {
			completed := func(m *runs.Member) bool {
				return m.IsRank() && m.TaskRank == entry.Rank && m.State == record.Completed
			}
			if entry.PID == 0 && slices.ContainsFunc(witnesses, completed) {
				continue // it logged an exception, and went on
			}
			at, exits = len(exits), append(exits, exit{Exit: entry})
			positions[entry.Rank] = at
		}
		e := &exits[at]
		e.Node, e.PID = cmp.Or(e.Node, entry.Node), cmp.Or(e.PID, entry.PID)
		if e.ExitCode == nil {
			e.ExitCode, e.Signal = entry.ExitCode, entry.Signal
		}
		if e.mayHaveRaised() {
			e.Exception = cmp.Or(e.Exception, entry.Exception)
		}
	}
	for i := range exits {
		if exits[i].member == nil && len(witnesses) == 1 {
			exits[i].member = witnesses[0]
		}
	}
	return exits
}

// mayHaveRaised is false of a process that a crash or a kill ended, whatever it printed before.
// A launcher may terminate one that has raised, before it has had time to exit.
func (e exit) mayHaveRaised() bool {
	return slices.Contains([]syscall.Signal{0, syscall.SIGABRT, syscall.SIGTERM}, syscall.Signal(e.signal()))
}

// giveUnranked gives an exception that names no rank to the earliest process that may have raised it:
// one that wrote it to a file of its own, or else any.
func giveUnranked(exits []exit, shared string) {
	slices.SortStableFunc(exits, compareTimes)
	given := map[string]bool{}
	for i := range exits {
		e := &exits[i]
		exception := shared
		if e.member != nil && e.member.End != nil {
			exception = cmp.Or(e.member.End.Exception, shared)
		}
		raised := e.mayHaveRaised() && e.signal() != int(syscall.SIGTERM)
		if raised && e.Exception == "" && !given[exception] {
			e.Exception = exception
		}
		given[e.Exception] = true
	}
}

// wholeJobExit is all that a hook knows, or the end of a job that took its stop well.
func wholeJobExit(attempt runs.Attempt) exit {
	state, code := attempt.Outcome()
	members := attempt.Deciding()
	at := slices.IndexFunc(members, func(m *runs.Member) bool {
		return m.State == state && (code == nil || m.End != nil && m.End.ExitCode == code)
	})
	e := ownExit(members[at])
	if e.Rank == noRank && slices.ContainsFunc(members, func(m *runs.Member) bool { return m.Node != e.Node }) {
		e.Node = ""
	}
	return e
}

// compareTimes puts last the processes whose end nobody saw: the launcher may have killed them, wrapper and all,
// up to a tick after they were last seen.
func compareTimes(a, b exit) int {
	unseen := func(e exit) bool { return e.At == 0 || e.isUnseen() }
	terminated := func(e exit) bool { return e.At == 0 && e.Exception == "" && e.signal() == int(syscall.SIGTERM) }
	return cmp.Or(compareBool(unseen(a), unseen(b)), compareBool(terminated(a), terminated(b)), cmp.Compare(a.At, b.At))
}

// firstOf takes exits in order of time. A process that raises closes its connections before it exits,
// so a peer that only noticed may end sooner.
func firstOf(exits []exit) exit {
	first := exits[0]
	if first.isOwnFault() || first.wasOutOfMemory() {
		return first
	}
	follows := BlamesPeer(first.Exception)
	for _, e := range exits[1:] {
		near := e.At.Sub(first.At) < sameMoment
		// The first may be a launcher that spawned e, or a peer that the launcher stopped.
		weightier := e.Exception == "" || e.At == 0 || first.Signal == int(syscall.SIGTERM)
		if (e.isOwnFault() || e.wasOutOfMemory()) && (follows || near && weightier) {
			return e
		}
	}
	if !follows {
		return first
	}
	for _, e := range exits[1:] {
		silent := e.Exception == "" && e.signal() != int(syscall.SIGTERM)
		if silent && (e.At.Sub(first.At) < sameMoment || e.ExitCode == nil) {
			return e
		}
	}
	return first
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}
