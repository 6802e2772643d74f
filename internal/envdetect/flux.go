package envdetect

import (
	"path"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// detectFlux makes the outermost job the run, and any job inside it a step.
// SLURMD_NODENAME is no use here: under Slurm, Flux copies the first node's to every task.
func detectFlux(env Env, task *record.Task) {
	task.FluxURI = env.first("FLUX_URI")
	ids := strings.FieldsFunc(env.first("FLUX_JOB_ID_PATH"), func(r rune) bool { return r == '/' })
	own, enclosing := env.first("FLUX_JOB_ID"), env.first("FLUX_ENCLOSING_ID")
	switch {
	case own == "" && enclosing == "":
		return
	case own == "":
		ids = []string{enclosing, record.BatchStep}
	case len(ids) > 0 && ASCIIJobID(ids[len(ids)-1]) == ASCIIJobID(own):
	case enclosing != "":
		ids = []string{enclosing, own}
	default:
		ids = []string{own}
	}
	task.JobID, task.StepID = ids[0], strings.Join(ids[1:], "/")
	if own != "" {
		task.TaskRank, task.LocalRank = env.count("FLUX_TASK_RANK"), env.count("FLUX_TASK_LOCAL_ID")
		task.WorldSize, task.NodeCount = env.count("FLUX_JOB_SIZE"), env.count("FLUX_JOB_NNODES")
	}

	// No variable names the instance alike on all its nodes: each broker may have a directory of its own.
	// So the directory is part of the run id only where a single node has to agree on it.
	instance := ""
	if task.StepID == "" && task.FluxURI != "" {
		task.Instance = digest(path.Dir(task.FluxURI))[:6]
		if task.NodeCount == 1 {
			instance = task.Instance
		}
	}
	task.RunID = runID("flux", instance, ASCIIJobID(task.JobID))
}

// ASCIIJobID spells a Flux job id as FLUX_F58_FORCE_ASCII does.
func ASCIIJobID(id string) string { return strings.ReplaceAll(id, "ƒ", "f") }
