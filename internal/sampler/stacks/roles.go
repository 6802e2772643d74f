package stacks

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

// family is the job's processes by their parent's PID.
type family map[int][]*process

// assignRoles works out which processes are the ranks. wrapper has the variables that the job began with.
func assignRoles(processes []*process, wrapper *rankVariables) {
	children, present := family{}, map[int]bool{}
	for _, p := range processes {
		children[p.Parent], present[p.PID] = append(children[p.Parent], p), true
	}
	var doubtful []*process
	top := &process{ranks: wrapper, role: record.RoleLauncher}
	for _, p := range processes {
		if !present[p.Parent] {
			doubtful = append(doubtful, children.assign(p, top)...)
		}
	}
	// What a script runs beside the real work, such as tee, is no rank.
	anyWorker := func(has func(*process) bool) bool {
		return slices.ContainsFunc(processes, func(p *process) bool { return p.role == record.RoleWorker && has(p) })
	}
	inPython := anyWorker(func(p *process) bool { return p.isPython })
	onGPU := anyWorker(func(p *process) bool { return p.usesGPU })
	for _, p := range doubtful {
		if !p.usesGPU && (onGPU || inPython && !p.isPython) {
			p.role = record.RoleHelper
		}
	}
}

// assign gives roles to a process and its descendants. It returns the workers that no launcher vouches for.
func (f family) assign(p, parent *process) (doubtful []*process) {
	rank, given := p.ranks.givenSince(parent.ranks)
	p.workerRank = parent.workerRank
	if given {
		p.workerRank = rank
	}
	opensGPU := p.usesGPU && p.isPython && !parent.usesGPU
	p.belowWorker = parent.role != record.RoleLauncher && !given && !opensGPU
	switch {
	case p.belowWorker || p.activity == frame.Serving:
		p.role = record.RoleHelper
	case f.launches(p, given):
		p.role = record.RoleLauncher
	default:
		p.role = record.RoleWorker
		if !given && !parent.isPython {
			doubtful = append(doubtful, p)
		}
	}
	for _, child := range f[p.PID] {
		doubtful = append(doubtful, f.assign(child, p)...)
	}
	return doubtful
}

func (f family) launches(p *process, hasOwnRank bool) bool {
	switch {
	case p.activity == frame.Launching:
		return true
	case p.usesGPU || len(f[p.PID]) == 0:
		return false
	case p.isPython:
		return p.activity == frame.WaitingForChild && !hasOwnRank && f.hasPythonBelow(p)
	default:
		return true
	}
}

// hasPythonBelow counts a process that has not been visited, so that it will be.
func (f family) hasPythonBelow(p *process) bool {
	return slices.ContainsFunc(f[p.PID], func(child *process) bool {
		return child.name == "" || child.isPython && child.activity != frame.Serving || f.hasPythonBelow(child)
	})
}
