// Package ending gathers the evidence of why a job ended: its workers' exits, its output, its cgroup's count of
// kills for memory, and its scheduler's word. Package failure weighs it.
package ending

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/cgroup"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/host"
)

// A kill for memory explains an end only if it came within the last one or two of these.
const oomPeriod = time.Minute

// Job is the wrapped command.
type Job struct {
	host.Job
	Task       record.Task
	WrapperPID int
	// StderrSize is what the wrapper's stderr held before the job began.
	StderrSize int64
}

// Watcher follows one job. Tick belongs to one goroutine, and the rest may be called from any.
type Watcher struct {
	job     Job
	workers *host.Workers
	slurm   *slurmJob // nil if this rank does not ask

	cgroups    cgroup.Groups
	oldKills   atomic.Int64 // those that are too long ago
	laterKills int
	countedAt  record.Time
}

// Watch begins to. The groups are this process's, which are the job's.
func Watch(job Job, cgroups cgroup.Groups, now func() record.Time) *Watcher {
	w := &Watcher{job: job, workers: host.NewWorkers(job.Job, now), cgroups: cgroups, countedAt: now()}
	w.slurm = slurmJobOf(job)
	w.laterKills, _ = cgroups.OOMKills()
	w.oldKills.Store(int64(w.laterKills))
	return w
}

// Tick takes in the job's processes.
func (w *Watcher) Tick(tree *host.Tree, now record.Time) {
	w.workers.Update(tree)
	if now.Sub(w.countedAt) >= oomPeriod {
		w.oldKills.Store(int64(w.laterKills))
		w.laterKills, _ = w.cgroups.OOMKills()
		w.countedAt = now
	}
}

// Observe adds what this node's kernel knows to the end of a job that did not complete. It does not block.
func (w *Watcher) Observe(end record.End) (_ record.End, workers []host.Worker) {
	if end.State() == record.Completed {
		return end, nil
	}
	end.PID, workers = w.job.PID, w.workers.Failed(end.At)
	for _, worker := range workers {
		end.Workers = append(end.Workers, worker.Exit)
	}
	kills, known := w.cgroups.OOMKills()
	if known && int64(kills) > w.oldKills.Load() && end.Reason == "" {
		end.Reason, end.Inferred = record.EndOutOfMemory, !wasKilled(end.ExitCode, end.Workers)
	}
	return end, workers
}

// Inquire adds what files and the scheduler say to an end that Observe gave. It may block for ever.
func (w *Watcher) Inquire(end record.End, workers []host.Worker, stop *record.Stop) record.End {
	stderr := fmt.Sprintf("/proc/%d/fd/2", w.job.WrapperPID)
	tail, isRegular := readTail(stderr, w.job.StderrSize)
	if w.slurm != nil {
		reason, output := w.slurm.ask(stop)
		// The kernel's count says where the memory ran out, and an earlier kill is not why Slurm stopped the job.
		if reason != "" && reason != record.EndOutOfMemory && (end.Reason == "" || end.Inferred) {
			end.Reason, end.Inferred = reason, false
		}
		if !isRegular { // srun's pipe, which ends in the job's file
			tail = output
		}
	}
	if end.State() == record.Completed {
		return end
	}
	end.Workers = slices.Clone(end.Workers)
	shared, _ := os.Readlink(stderr)
	for i, worker := range workers {
		end.Workers[i].Exception = readErrorFile(worker.ErrorFile)
		if end.Workers[i].Exception == "" && worker.Stderr != shared && worker.ExitCode != nil &&
			*worker.ExitCode == 1 {
			own, _ := readTail(worker.Stderr, 0)
			o := parseOutput(own)
			end.Workers[i].Exception = cmp.Or(o.lastException(worker.Rank, maxLinesAfter),
				o.lastException(unranked, maxLinesAfter))
		}
	}
	parseOutput(sinceLastWrapper(tail)).addTo(&end)
	return end
}

// WhyStopped asks the scheduler why it has signalled the job. It may block for ever.
func (w *Watcher) WhyStopped(stop record.Stop) string {
	if w.slurm == nil {
		return ""
	}
	reason, _ := w.slurm.ask(&stop)
	return reason
}

// TimeLimit asks the scheduler when the job must end. It is 0 if that is unknown, and may block for a while.
func (w *Watcher) TimeLimit() record.Time {
	if w.slurm == nil {
		return 0
	}
	return w.slurm.show().EndsAt()
}
