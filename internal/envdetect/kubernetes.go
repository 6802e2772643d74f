package envdetect

import (
	"cmp"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// detectKubernetes reads what the Downward API was asked to set, and makes do with what every pod has.
func detectKubernetes(s Surroundings, task *record.Task) {
	env := s.Env
	task.PodName = cmp.Or(env.first("POD_NAME", "HOSTNAME"), s.Hostname)
	task.Namespace = cmp.Or(env.first("POD_NAMESPACE"), s.ServiceAccountNamespace)
	task.Node = cmp.Or(env.first("NODE_NAME"), task.Node)
	task.TaskRank = env.count("JOB_GLOBAL_INDEX", "JOB_COMPLETION_INDEX", "RANK")
	task.JobID = env.first("JOB_NAME", "CONTROLLER_NAME")
	if index := env["JOB_COMPLETION_INDEX"]; index != "" && task.JobID == "" {
		// The host name of an Indexed Job's pod is <job>-<index>.
		if name, ok := strings.CutSuffix(cmp.Or(env.first("HOSTNAME"), s.Hostname), "-"+index); ok {
			task.JobID = name
		}
	}
	task.JobName = task.JobID
	if uid := env.first("JOB_UID", "CONTROLLER_UID"); uid != "" {
		task.RunID = "k8s-" + digest(uid)
		task.JobID = cmp.Or(task.JobID, uid)
	} else if task.JobID != "" {
		task.RunID, task.JoinedByName = "k8s-"+digest(task.Namespace, task.JobID), true
	}
}
