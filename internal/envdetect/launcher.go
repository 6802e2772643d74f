package envdetect

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// launch is what identifies one call of mpirun or torchrun, for where no scheduler identifies the job.
type launch struct {
	id       string
	reusable bool // the next launch may have the same id
	instance string
	attempt  int
}

// detectLauncher takes the rank from a launcher between the scheduler and this task.
// Slurm and Flux set PMI_RANK themselves, so there it proves no launcher.
func detectLauncher(s Surroundings, task *record.Task) launch {
	env := s.Env
	scheduled := task.JobID != "" && task.Orchestrator != record.Kubernetes
	take := func(name, rank, localRank, size string) {
		task.Launcher = name
		task.TaskRank = env.count(rank)
		task.LocalRank = env.count(localRank)
		task.WorldSize = env.count(size)
	}
	switch {
	case env["RANK"] != "" && env["TORCHELASTIC_RUN_ID"] != "":
		take("torchrun", "RANK", "LOCAL_RANK", "WORLD_SIZE")
		return torchLaunch(s)
	case env["OMPI_COMM_WORLD_RANK"] != "":
		take("openmpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE")
		if id := env.first("OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE",
			"OMPI_MCA_ess_base_jobid"); id != "" {
			return launch{id: id, reusable: true, instance: daemonID(s)}
		}
		return localLaunch(s, "OMPI_COMM_WORLD_LOCAL_SIZE", task.WorldSize)
	case env["PMI_RANK"] != "" && (!scheduled || env["MPI_LOCALNRANKS"] != ""):
		take("pmi", "PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE")
		if id := cmp.Or(env.first("PMI_JOBID", "PMI_KVSNAME"), hydraControlPort(s.Lineage)); id != "" {
			return launch{id: id, reusable: true, instance: daemonID(s)}
		}
		return localLaunch(s, "MPI_LOCALNRANKS", task.WorldSize)
	case env["PMIX_RANK"] != "" && !scheduled:
		take("pmix", "PMIX_RANK", "", "")
		return launch{id: env["PMIX_NAMESPACE"], reusable: true}
	case env["RANK"] != "" && env["WORLD_SIZE"] != "" && !scheduled && env["JOB_COMPLETION_INDEX"] == "":
		take("torch", "RANK", "LOCAL_RANK", "WORLD_SIZE")
		return torchLaunch(s)
	default:
		return launch{}
	}
}

// torchLaunch cannot rely on the run id, which is "none" unless the user gives one.
func torchLaunch(s Surroundings) launch {
	env := s.Env
	l := launch{reusable: true, attempt: env.count("TORCHELASTIC_RESTART_COUNT")}
	if id := env["TORCHELASTIC_RUN_ID"]; id != "" && id != "none" {
		l.id = id
	} else if address := env["MASTER_ADDR"]; address != "" {
		l.id = address + ":" + env["MASTER_PORT"]
		if address == "localhost" || strings.HasPrefix(address, "127.") {
			l.id += " on " + s.Hostname
		}
	}
	// The agent's log directory is new for each launch, and the same across its restarts.
	if errorFile := env["TORCHELASTIC_ERROR_FILE"]; strings.Contains(errorFile, "/attempt_") {
		l.instance = digest(errorFile[:strings.LastIndex(errorFile, "/attempt_")])
		if env["GROUP_WORLD_SIZE"] == "1" { // every rank has this agent
			l.id, l.reusable = l.id+" "+l.instance, false
		}
	} else if env["TORCHELASTIC_RUN_ID"] != "" {
		l.instance = parentID(s)
	}
	return l
}

// localLaunch identifies a launch whose ranks are all children of one process.
func localLaunch(s Surroundings, localSize string, worldSize int) launch {
	if worldSize == 0 || s.Env.count(localSize) != worldSize {
		return launch{}
	}
	return launch{id: parentID(s)}
}

func parentID(s Surroundings) string {
	if len(s.Lineage) < 2 {
		return ""
	}
	return processID(s, s.Lineage[1])
}

// daemonID names the launcher's process on this node. It tells launches apart when their id comes again:
// MPICH's holds a port, which a firewall may fix, and Open MPI's a PID, which a container repeats.
func daemonID(s Surroundings) string {
	for _, process := range s.Lineage {
		name, _, _ := strings.Cut(process.Name, ".")
		if strings.HasPrefix(name, "hydra_") ||
			slices.Contains([]string{"prted", "prterun", "orted", "orterun", "mpirun", "mpiexec"}, name) {
			return processID(s, process)
		}
	}
	return ""
}

func processID(s Surroundings, process Process) string {
	return digest(s.Hostname, fmt.Sprint(process.PID, process.StartTicks))
}

// hydraControlPort is the address of MPICH's mpiexec, which its proxy on every node is given.
func hydraControlPort(lineage []Process) string {
	for _, process := range lineage {
		if at := slices.Index(process.Args, "--control-port"); strings.HasPrefix(process.Name, "hydra_") && at >= 0 &&
			at+1 < len(process.Args) {
			return process.Args[at+1]
		}
	}
	return ""
}

// ReachWarning says so if the command will run on nodes that this wrapper cannot see, and gives the right form.
func ReachWarning(task record.Task, env Env, command []string) string {
	const onlyHere = ", so only this node is measured. Wrap each task instead:\n  "
	if launcher := launcherName(command); launcher != "" {
		return "the command is a launcher" + onlyHere + launcher + " [OPTIONS] gpuwrap -- COMMAND"
	}
	switch {
	case task.Launcher != "":
		return ""
	case task.Orchestrator == record.Slurm && !inSlurmStep(env) && task.NodeCount > 1:
		return fmt.Sprintf("this job has %d nodes and gpuwrap runs outside srun%ssrun gpuwrap -- COMMAND",
			task.NodeCount, onlyHere)
	case task.Orchestrator == record.Flux && task.StepID == record.BatchStep:
		return "gpuwrap runs in a Flux batch script" + onlyHere + "flux run [OPTIONS] gpuwrap -- COMMAND"
	default:
		return ""
	}
}

// launcherName looks past commands that only prefix another, such as env and time.
func launcherName(command []string) string {
	prefixes := []string{"env", "time", "timeout", "nice", "nohup", "stdbuf", "numactl", "taskset"}
	for i, word := range command {
		name := filepath.Base(word)
		base, _, _ := strings.Cut(name, ".") // mpirun.openmpi
		switch {
		case slices.Contains([]string{
			"srun", "mpirun", "mpiexec", "orterun", "prterun", "jsrun", "aprun", "ibrun", "pdsh",
		}, base):
			return base
		case name == "sbatch" || name == "salloc":
			return "srun"
		case name == "flux" && i+1 < len(command) &&
			slices.Contains([]string{"run", "submit", "batch", "alloc", "bulksubmit"}, command[i+1]):
			return "flux run"
		case i == 0 && !slices.Contains(prefixes, name):
			return ""
		}
	}
	return ""
}
