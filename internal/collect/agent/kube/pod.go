package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const highestSignal = 64

// Pod is the part of the API's pod that the agent uses.
type Pod struct {
	Metadata struct {
		Name, Namespace, UID, ResourceVersion string
		DeletionTimestamp                     *time.Time
		Labels, Annotations                   map[string]string
		OwnerReferences                       []owner
	}
	Spec struct {
		Containers []struct {
			Env []struct{ Name, Value string }
		}
	}
	Status struct {
		Phase, Reason                            string
		Conditions                               []struct{ Type, Status, Reason string }
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
	goneAt time.Time
}

type owner struct {
	Kind, Name, UID string
	Controller      bool
}

type containerStatus struct {
	Name             string
	RestartCount     int
	State, LastState struct{ Terminated *termination }
}

type termination struct {
	ExitCode   int
	Reason     string
	FinishedAt time.Time
}

func (p *Pod) name() PodName { return PodName{p.Metadata.Namespace, p.Metadata.Name} }

// Finished reports whether the pod has given up its devices for good.
func (p *Pod) Finished() bool { return p.Status.Phase == "Succeeded" || p.Status.Phase == "Failed" }

// Gone reports whether the API server has no more to say of the pod.
func (p *Pod) Gone() bool { return !p.goneAt.IsZero() }

// Task is who a wrapper in the pod would be, if the Downward API told it everything.
func (p *Pod) Task(node string) record.Task {
	labels := p.Metadata.Labels
	env := envdetect.Env{
		"NODE_NAME": node, "POD_NAME": p.Metadata.Name, "POD_NAMESPACE": p.Metadata.Namespace,
		"POD_UID":          p.Metadata.UID,
		"JOB_GLOBAL_INDEX": labels["jobset.sigs.k8s.io/job-global-index"],
		"JOB_COMPLETION_INDEX": cmp.Or(labels["batch.kubernetes.io/job-completion-index"],
			p.Metadata.Annotations["batch.kubernetes.io/job-completion-index"]),
		"RANK": cmp.Or(p.variable("PET_NODE_RANK"), p.variable("RANK"),
			labels["training.kubeflow.org/replica-index"], labels["apps.kubernetes.io/pod-index"]),
	}
	env["JOB_NAME"], env["JOB_UID"] = p.owner()
	task := envdetect.Detect(envdetect.Surroundings{Env: env},
		envdetect.Request{Force: record.Kubernetes, Unique: p.Metadata.UID})
	if task.PodGroup == "" && labels["jobset.sigs.k8s.io/jobset-name"] != "" { // an older JobSet has no global index
		task.PodGroup, task.PodIndex = labels["batch.kubernetes.io/job-name"], task.TaskRank
	}
	return task
}

// Task is what can be said of a pod from its name alone. unique makes its run id.
func (n PodName) Task(node, unique string) record.Task {
	env := envdetect.Env{"NODE_NAME": node, "POD_NAME": n.Name, "POD_NAMESPACE": n.Namespace}
	return envdetect.Detect(envdetect.Surroundings{Env: env},
		envdetect.Request{Force: record.Kubernetes, Unique: unique})
}

// Labels picks those that the pod has among some keys.
func (p *Pod) Labels(keys []string) map[string]string {
	labels := map[string]string{}
	for _, key := range keys {
		if value, has := p.Metadata.Labels[key]; has {
			labels[key] = value
		}
	}
	return labels
}

// owner is empty for a pod that stands alone.
func (p *Pod) owner() (name, uid string) {
	labels := p.Metadata.Labels
	if name := labels["jobset.sigs.k8s.io/jobset-name"]; name != "" {
		return name, labels["jobset.sigs.k8s.io/jobset-uid"]
	}
	for _, o := range p.Metadata.OwnerReferences {
		if o.Controller && o.Kind != "Node" { // a static pod's owner is its node
			// a ReplicaSet goes by its Deployment's name
			return strings.TrimSuffix(o.Name, "-"+labels["pod-template-hash"]), o.UID
		}
	}
	return "", ""
}

// variable is a whole number that the pod's controller put in its environment, or empty.
func (p *Pod) variable(name string) string {
	for _, container := range p.Spec.Containers {
		for _, variable := range container.Env {
			if _, err := strconv.Atoi(variable.Value); variable.Name == name && err == nil {
				return variable.Value
			}
		}
	}
	return ""
}

// Ending is how a pod ended.
type Ending struct {
	record.End        // without its time
	Words      string // Kubernetes' own
	FinishedAt time.Time
	// Cause is set where the recording ends for another reason than the pod's own end.
	Cause record.Cause
}

// Ending goes by the containers that had GPUs, since a sidecar's status is not the job's.
func (p *Pod) Ending(gpuContainers []string) (e Ending) {
	var words []string
	if name, last := p.decisive(gpuContainers); last != nil {
		e.ExitCode, e.FinishedAt = &last.ExitCode, last.FinishedAt
		if signal := last.ExitCode - 128; signal > 0 && signal <= highestSignal {
			e.Signal = signal
		}
		if last.Reason == "OOMKilled" {
			e.Reason = record.EndOutOfMemory
		}
		words = append(words, "container "+name+" ended with "+last.String())
	} else if p.Status.Phase == "Succeeded" {
		e.ExitCode = new(0)
	}
	cause := p.Status.Reason
	for _, condition := range p.Status.Conditions {
		if condition.Type == "DisruptionTarget" && condition.Status == "True" {
			cause = cmp.Or(cause, condition.Reason)
		}
	}
	switch cause {
	case "DeadlineExceeded":
		e.Reason = record.EndTimeLimit
	case "PreemptionByScheduler", "Preempting":
		e.Reason = record.EndPreempted
	case "Evicted", "Terminated", "EvictionByEvictionAPI", "TerminationByKubelet", "DeletionByTaintManager":
		e.Reason = record.EndEvicted
	case "", "DeletionByPodGC":
		// A controller may delete a pod as soon as it has succeeded.
		if deleted := p.Metadata.DeletionTimestamp != nil ||
			p.Gone(); deleted && (e.ExitCode == nil || *e.ExitCode != 0) {
			e.Reason, cause = cmp.Or(e.Reason, record.EndDeleted), cmp.Or(cause, "deleted")
		}
	}
	if cause != "" {
		words = append(words, "the pod's reason: "+cause)
	}
	e.Words = strings.Join(words, "; ")
	return e
}

// decisive is the first to have failed, or else any that ended. If none ran, it is an init container that failed.
func (p *Pod) decisive(gpuContainers []string) (name string, last *termination) {
	for _, c := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
		if t := c.State.Terminated; t != nil && slices.Contains(gpuContainers, c.Name) &&
			(last == nil || last.ExitCode == 0 && t.ExitCode != 0) {
			name, last = c.Name, t
		}
	}
	for _, c := range p.Status.InitContainerStatuses {
		if t := c.State.Terminated; last == nil && t != nil && t.ExitCode != 0 {
			name, last = c.Name, t
		}
	}
	// The kubelet makes up a status for a container that it has lost track of.
	if last != nil && last.Reason == "ContainerStatusUnknown" {
		return "", nil
	}
	return name, last
}

func (t *termination) String() string {
	return fmt.Sprintf("exit code %d (%s)", t.ExitCode, cmp.Or(t.Reason, "no reason given"))
}

// Restarts describes the latest restart of each of some containers.
func (p *Pod) Restarts(containers []string) (restarts []record.Event) {
	for _, c := range p.Status.ContainerStatuses {
		if last := c.LastState.Terminated; c.RestartCount > 0 && last != nil && slices.Contains(containers, c.Name) &&
			c.State.Terminated == nil {
			restarts = append(restarts, record.Event{Cause: record.CauseContainerRestarted, Subject: c.Name,
				Code: last.ExitCode, EndedAt: record.TimeOf(last.FinishedAt), Detail: last.Reason})
		}
	}
	return restarts
}
