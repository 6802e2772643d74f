package host

import (
	"cmp"
	"os"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/sampler/marks"
)

// hostPIDNamespace is the kernel's fixed name for the first PID namespace, whose numbers drivers report.
const hostPIDNamespace = "pid:[4026531836]"

// Job is how to recognise the job's processes.
type Job struct {
	PID       int
	MarksPath string // unique to this wrapper, and inherited by all that the job starts
	Env       envdetect.Env
}

type relation int

const (
	unmatched relation = iota // no such PID here, as inside a container
	own                       // started by this wrapper's job
	sibling                   // another task of the same job
	stranger
)

type identity struct {
	relation     relation
	workerRank   *int
	user         string // of a stranger, unless it is the job's own user
	olderThanJob bool
}

// classifier says whose a PID is.
type classifier struct {
	job      Job
	jobStart uint64
	onHost   bool
}

func newClassifier(job Job) classifier {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	_, stat, _ := statOf(job.PID)
	return classifier{job: job, jobStart: stat.Starttime, onHost: namespace == hostPIDNamespace}
}

func (c classifier) identify(pid int) identity {
	process, stat, ok := statOf(pid)
	if !ok {
		return identity{}
	}
	entries, _ := process.Environ()
	env := envdetect.ParseEnv(entries)
	switch {
	case c.descendsFromJob(pid) || env[marks.Variable] == c.job.MarksPath && c.job.MarksPath != os.DevNull:
		return identity{relation: own, workerRank: c.workerRank(env)}
	case c.sameJob(env):
		return identity{relation: sibling}
	case !c.onHost:
		return identity{} // the same number, but not the driver's process
	}
	found := identity{relation: stranger, olderThanJob: stat.Starttime < c.jobStart}
	if status, err := process.NewStatus(); err == nil && int(status.UIDs[0]) != os.Getuid() {
		found.user = cmp.Or(envdetect.UserName(int(status.UIDs[0])), strconv.FormatUint(status.UIDs[0], 10))
	}
	return found
}

func (c classifier) descendsFromJob(pid int) bool {
	for range 64 {
		if pid == c.job.PID {
			return true
		}
		_, stat, ok := statOf(pid)
		if !ok {
			break
		}
		pid = stat.PPID
	}
	return false
}

// sameJob goes by the first variable that identifies this job.
func (c classifier) sameJob(env envdetect.Env) bool {
	for _, name := range []string{
		"FLUX_JOB_ID", "SLURM_JOB_ID", "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
		"TORCHELASTIC_RUN_ID", "GPUWRAP_RUN",
	} {
		if value := c.job.Env[name]; value != "" {
			return env[name] == value &&
				(name != "TORCHELASTIC_RUN_ID" || env["MASTER_PORT"] == c.job.Env["MASTER_PORT"])
		}
	}
	return false
}

// workerRank is the rank that a launcher inside the job, such as torchrun, gave the process.
// A value that the wrapper has too was only inherited, unless torchrun started the wrapper itself.
func (c classifier) workerRank(env envdetect.Env) *int {
	for _, names := range [][2]string{
		{"RANK", "LOCAL_RANK"}, {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"}, {"PMI_RANK", "MPI_LOCALRANKID"},
	} {
		rank, err := strconv.Atoi(env[names[0]])
		inherited := env[names[0]] == c.job.Env[names[0]] && env[names[1]] == c.job.Env[names[1]]
		if err == nil && rank >= 0 && (!inherited || c.job.Env["TORCHELASTIC_RUN_ID"] != "") {
			return &rank
		}
	}
	return nil
}
