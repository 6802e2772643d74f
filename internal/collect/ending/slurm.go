package ending

import (
	"cmp"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// AskingRanks is how many ranks may ask the controller, so that a large job's end is no burden to it.
	AskingRanks        = 16
	controllerPatience = time.Second
)

// slurmJob asks Slurm about the job that this process is in.
type slurmJob struct {
	task       record.Task
	wrapperPID int
	dirs       []string

	mutex  sync.Mutex
	stderr string
	reason string // once there is one, it stands
}

func slurmJobOf(job Job) *slurmJob {
	if job.Task.Orchestrator != record.Slurm || job.Task.JobID == "" || job.Task.TaskRank >= AskingRanks {
		return nil
	}
	return &slurmJob{task: job.Task, wrapperPID: job.WrapperPID, dirs: filepath.SplitList(job.Env["PATH"])}
}

// show asks only from inside a step. Elsewhere Slurm's variables may be left over, with no controller to answer.
func (s *slurmJob) show() slurmctl.Job {
	if !descendsFrom(s.wrapperPID, "slurmstepd") {
		return nil
	}
	return slurmctl.Show(s.dirs, controllerPatience, s.task.JobID)
}

// ask gives the reason for which Slurm is stopping the job, if it is, and the end of the job's stderr.
func (s *slurmJob) ask(stop *record.Stop) (reason, tail string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var job slurmctl.Job
	if s.reason == "" {
		job = s.show()
		s.stderr = cmp.Or(job["StdErr"], s.stderr)
	}
	tail, _ = readTail(s.stderr, 0)
	stepNotice := SlurmNotice(tail, "STEP "+s.task.JobID+"."+s.task.StepID)
	notice := cmp.Or(SlurmNotice(tail, "JOB "+s.task.JobID), stepNotice)
	s.reason = cmp.Or(s.reason, job.StopReason(s.task.Attempt, notice))
	switch terminated := stop != nil && stop.Signal == int(syscall.SIGTERM); {
	case s.reason != "" || !terminated:
	case job.IsEnding():
		s.reason = record.EndCancelled
	case stepNotice == record.EndTimeLimit: // the step's own
		s.reason = stepNotice
	}
	return s.reason, tail
}

func descendsFrom(pid int, name string) bool {
	for range 64 {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return false
		}
		stat, err := process.Stat()
		if err != nil || stat.Comm == name {
			return err == nil
		}
		pid = stat.PPID
	}
	return false
}
