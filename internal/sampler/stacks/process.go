package stacks

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/cpython"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

// Member is one of the job's processes. Started tells it from a later one with the same PID.
type Member struct {
	PID, Parent int
	Started     int64
}

// process is what is known of a member.
type process struct {
	Member
	// ranks are its variables that say which rank it is, and nil until they have been read.
	ranks *rankVariables
	// name is as the last visit found it, and "" before the first.
	name     string
	isPython bool
	python   *cpython.Interpreter
	memory   *os.File
	problem  error
	activity frame.Activity
	usesGPU  bool
	// refusals counts the visits in a row that found an interpreter of an unknown kind.
	refusals int

	// These follow from the whole tree.
	role       record.ProcessRole
	workerRank *int
	// belowWorker is set for a helper that a worker started. Samples leave those alone.
	belowWorker bool
}

// rankVariables are the values of rankNames.
type rankVariables [len(rankNames)]string

// rankNames begins with those that count over the whole job.
var rankNames = [...]string{"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK"}

const globalRankNames = 3

func ranksIn(env envdetect.Env) *rankVariables {
	var ranks rankVariables
	for i, name := range rankNames {
		ranks[i] = strings.Clone(env[name]) // or it would keep the whole environment
	}
	return &ranks
}

// givenSince reports whether a launcher gave these variables, and with which rank, if it said.
func (r *rankVariables) givenSince(parent *rankVariables) (rank *int, given bool) {
	if *r == *parent || *r == (rankVariables{}) {
		return nil, false
	}
	for i, value := range r[:globalRankNames] {
		// Lightning sets only the local rank, from 1. The first worker of torchrun may repeat its parent's RANK.
		isOwn := value != parent[i] || i == 0 && r[globalRankNames] == "0"
		number, err := strconv.Atoi(value)
		if isOwn && err == nil && number >= 0 {
			return &number, true
		}
	}
	return nil, true
}

func (p *process) proc() (procfs.Proc, error) { return procfs.NewProc(p.PID) }

func (p *process) environment() envdetect.Env {
	proc, err := p.proc()
	if err != nil {
		return nil
	}
	entries, _ := proc.Environ()
	return envdetect.ParseEnv(entries)
}

// stat fails once the process has gone.
func (p *process) stat() (procfs.ProcStat, error) {
	proc, err := p.proc()
	if err != nil {
		return procfs.ProcStat{}, err
	}
	stat, err := proc.Stat()
	if err == nil && int64(stat.Starttime) != p.Started {
		err = os.ErrProcessDone
	}
	return stat, err
}

// attach looks for an interpreter. Only the memory of a process that has one is ever opened.
func (p *process) attach(client *memoryClient) {
	p.detach()
	p.isPython, p.problem = false, nil
	maps, err := os.Open(procPath(p.PID, "maps"))
	if err != nil {
		p.problem = errors.New("it belongs to another user, or does not let itself be read")
		return
	}
	images := cpython.Images(maps)
	_ = maps.Close()
	p.isPython = len(images) > 0
	if !p.isPython {
		return
	}
	p.memory, p.problem = client.open(p.PID)
	if p.problem == nil {
		_, p.problem = p.stat() // another process may have taken the PID
	}
	if p.problem == nil {
		p.python, p.problem = cpython.Attach(p.memory, images)
	}
	if p.problem != nil {
		p.detach()
	}
}

func (p *process) detach() {
	_ = p.memory.Close()
	p.python, p.memory = nil, nil
}

// mainStack attaches afresh after a failure, since the process may have called exec.
func (p *process) mainStack(client *memoryClient, names *cpython.Names) (stack frame.Stack) {
	if p.python != nil {
		stack, p.problem = p.python.MainStack(names)
		if p.problem == nil {
			return stack
		}
	}
	p.attach(client)
	if p.python != nil {
		stack, p.problem = p.python.MainStack(names)
	}
	return stack
}

func (p *process) descriptors() []string {
	proc, err := p.proc()
	if err != nil {
		return nil
	}
	targets, _ := proc.FileDescriptorTargets()
	return targets
}

// isComputeDevice is true of the files that CUDA and ROCm hold open.
func isComputeDevice(path string) bool { return path == "/dev/nvidia-uvm" || path == "/dev/kfd" }

// listDescendants adds to some members all that are below the job's first process now.
func listDescendants(root int, members []Member) []Member {
	procs, _ := procfs.AllProcs()
	children, listed := map[int][]Member{}, map[int]bool{}
	for _, member := range members {
		listed[member.PID] = true
	}
	for _, proc := range procs {
		stat, err := proc.Stat()
		if err != nil || listed[proc.PID] {
			continue
		}
		member := Member{PID: proc.PID, Parent: stat.PPID, Started: int64(stat.Starttime)}
		if proc.PID == root && stat.PPID == os.Getppid() {
			members = append(members, member)
		} else {
			children[stat.PPID] = append(children[stat.PPID], member)
		}
	}
	for i := 0; i < len(members); i++ {
		// A member that has ended may have left its PID to a stranger.
		if _, err := (&process{Member: members[i]}).stat(); err == nil {
			members = append(members, children[members[i].PID]...)
		}
	}
	return members
}
