package stacks

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/cpython"
)

const (
	// maxProcesses bounds a capture, and maxFirstVisits what a sample spends on new processes.
	maxProcesses   = 256
	maxFirstVisits = 2
	// While there is a Python worker, only one sample in so many also visits a launcher.
	samplesPerReview = 4
	// An interpreter that seems unknown may be only half loaded. After so many tries, only captures look again.
	maxRefusals = 16
)

// reader turns the job's processes into rows. Any of its calls may block for ever, on a process that is stuck in the
// kernel. Use it from one goroutine at a time.
type reader struct {
	memory    memoryClient
	names     cpython.Names
	wrapper   *rankVariables
	processes []*process // oldest first
	// These are where the two rotations of samples stand.
	lastWorker, lastOther Member
	samples               int
}

func byAge(a, b Member) int {
	return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.PID, b.PID))
}

// follow replaces the list of processes, and keeps what is known of those that remain.
func (r *reader) follow(members []Member) {
	slices.SortFunc(members, byAge)
	members = members[:min(len(members), maxProcesses)]
	if slices.EqualFunc(members, r.processes, func(m Member, p *process) bool { return m == p.Member }) {
		return
	}
	before := r.processes
	r.processes = make([]*process, len(members))
	for i, member := range members {
		at, known := slices.BinarySearchFunc(before, member, func(p *process, m Member) int {
			return byAge(p.Member, m)
		})
		p := &process{}
		if known {
			p = before[at]
		}
		p.Member, r.processes[i] = member, p
		if !known {
			p.ranks = ranksIn(p.environment())
		}
	}
	for _, p := range before {
		if !slices.Contains(r.processes, p) {
			p.detach()
		}
	}
	assignRoles(r.processes, r.wrapper)
}

// visit reads a process's main thread, and reports whether the process is still there.
func (r *reader) visit(p *process, row *record.StreamRow, thorough bool) bool {
	stat, err := p.stat()
	if err != nil {
		return false
	}
	renamed := stat.Comm != p.name
	if renamed && p.name != "" { // perhaps by exec
		p.ranks = ranksIn(p.environment())
	}
	p.name = stat.Comm
	row.SetText(record.StackProcess, record.MaskText(stat.Comm))
	row.SetText(record.StackState, stat.State)
	readable := p.isPython && p.refusals < maxRefusals
	if stat.State == "Z" || !renamed && !readable && !thorough {
		return true
	}
	if stat.State != "R" {
		row.SetText(record.StackWaitChannel, waitChannel(p.PID, ""))
	}
	stack := p.mainStack(&r.memory, &r.names)
	p.refusals++
	if renamed || !errors.Is(p.problem, cpython.ErrUnsupported) {
		p.refusals = 0
	}
	if p.problem != nil {
		row.SetText(record.StackProblem, p.problem.Error())
		return true
	}
	p.activity = stack.Activity()
	if p.python != nil {
		function, location := stack.Place()
		row.SetText(record.StackPython, p.python.Version())
		row.SetText(record.StackFunction, function)
		row.SetText(record.StackLocation, location)
		row.SetList(record.StackFrames, stack.Texts())
	}
	return true
}

func identify(row *record.StreamRow, p *process, reason record.CaptureReason) {
	row.SetText(record.StackReason, string(reason))
	row.Set(record.StackPID, float64(p.PID))
	row.Set(record.StackParentPID, float64(p.Parent))
	row.SetText(record.StackRole, string(p.role))
	if p.workerRank != nil {
		row.Set(record.StackWorkerRank, float64(*p.workerRank))
	}
}

// sample reads the next Python worker in turn, if there is one.
func (r *reader) sample(at record.Time) (row record.StreamRow, taken bool) {
	r.reviewRoles()
	p := r.next(&r.lastWorker, (*process).isSampled)
	row = record.StacksStream.NewRow(at, 0)
	if p == nil || !r.visitForRole(p, &row) {
		return row, false
	}
	identify(&row, p, record.CaptureSample)
	return row, p.role == record.RoleWorker && row.List(record.StackFrames) != nil
}

func (p *process) isSampled() bool { return p.role == record.RoleWorker && p.isPython }

// reviewRoles visits a few new processes, or else one of the others that may yet turn out to be a worker.
func (r *reader) reviewRoles() {
	ignored, visits := record.StacksStream.NewRow(0, 0), 0
	for _, p := range r.processes {
		if p.name == "" && !p.belowWorker && visits < maxFirstVisits {
			r.visitForRole(p, &ignored)
			visits++
		}
	}
	r.samples++
	if visits > 0 || r.samples%samplesPerReview != 0 && slices.ContainsFunc(r.processes, (*process).isSampled) {
		return
	}
	if p := r.next(&r.lastOther, func(p *process) bool { return !p.belowWorker && !p.isSampled() }); p != nil {
		r.visitForRole(p, &ignored)
	}
}

func (r *reader) visitForRole(p *process, row *record.StreamRow) (alive bool) {
	name, activity, isPython := p.name, p.activity, p.isPython
	alive = r.visit(p, row, false)
	if p.name != name || p.activity != activity || p.isPython != isPython {
		assignRoles(r.processes, r.wrapper)
	}
	return alive
}

// next moves a rotation on to the next process that is wanted.
func (r *reader) next(last *Member, wanted func(*process) bool) *process {
	at := slices.IndexFunc(r.processes, func(p *process) bool { return byAge(p.Member, *last) > 0 && wanted(p) })
	if at < 0 {
		at = slices.IndexFunc(r.processes, wanted)
	}
	if at < 0 {
		return nil
	}
	*last = r.processes[at].Member
	return r.processes[at]
}

// capture reads every process, and every thread.
func (r *reader) capture(at record.Time, reason record.CaptureReason) (rows []record.StreamRow) {
	var alive []*process
	for _, p := range r.processes {
		row := record.StacksStream.NewRow(at, 0)
		if !r.visit(p, &row, true) {
			continue
		}
		if p.python != nil {
			row.SetList(record.StackThreadFrames, distinctStacks(p.python.OtherStacks(&r.names)))
		}
		row.SetList(record.StackThreadStates, threadStates(p.PID))
		p.usesGPU = slices.ContainsFunc(p.descriptors(), isComputeDevice)
		if p.belowWorker {
			p.detach()
		}
		rows, alive = append(rows, row), append(alive, p)
	}
	assignRoles(r.processes, r.wrapper)
	for i, p := range alive {
		identify(&rows[i], p, reason)
	}
	return rows
}
