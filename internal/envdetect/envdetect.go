// Package envdetect works out, from a process's surroundings, which job and rank it is and which GPUs are its own.
// Only Gather, ReadGres and askCUDA look beyond their arguments.
package envdetect

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Env is a process's variables.
type Env map[string]string

// ParseEnv reads NAME=VALUE entries. The first of a name wins, as in getenv.
func ParseEnv(entries []string) Env {
	env := Env{}
	for _, entry := range slices.Backward(entries) {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	return env
}

// first is the first value that is not empty.
func (e Env) first(names ...string) string {
	for _, name := range names {
		if value := e[name]; value != "" {
			return strings.ToValidUTF8(value, "\uFFFD")
		}
	}
	return ""
}

// lookupCount is the first value that is a whole number, not below 0.
func (e Env) lookupCount(names ...string) (int, bool) {
	for _, name := range names {
		if n, err := strconv.ParseInt(strings.TrimSpace(e[name]), 10, 32); err == nil && n >= 0 {
			return int(n), true
		}
	}
	return 0, false
}

func (e Env) count(names ...string) int {
	n, _ := e.lookupCount(names...)
	return n
}

// Process is the wrapper or one of its ancestors.
type Process struct {
	PID        int
	Name       string
	Args       []string
	StartTicks uint64
}

// Surroundings is all that detection looks at.
type Surroundings struct {
	Env      Env
	Lineage  []Process // the wrapper, its parent, and so on
	Hostname string
	User     string
	// ServiceAccountNamespace is the namespace that Kubernetes mounts into a pod.
	ServiceAccountNamespace string
	// PodUID and PodDomain come from the hosts file that the kubelet mounts:
	// from its path, and from the pod's line in it.
	PodUID, PodDomain string
}

// Request is what the user said.
type Request struct {
	Force   record.Orchestrator // empty to detect
	RunName string
	// Unique makes the run id when nothing identifies the job.
	Unique string
}

// Detect says which job and rank a process is.
func Detect(s Surroundings, request Request) record.Task {
	task := record.Task{
		Orchestrator: cmp.Or(request.Force, orchestrator(s)), RunName: record.MaskName(request.RunName),
		User: s.User, Node: s.Hostname,
	}
	switch task.Orchestrator {
	case record.Slurm:
		detectSlurm(s.Env, &task)
	case record.Flux:
		detectFlux(s.Env, &task)
	case record.Kubernetes:
		detectKubernetes(s, &task)
	}
	launch := detectLauncher(s, &task)
	if task.Orchestrator == record.Kubernetes {
		settlePodRank(s.Env, &task)
	}
	if rank, ok := s.Env.lookupCount("GPUWRAP_RANK"); ok {
		task.TaskRank, task.PodGroup, task.PodIndex = rank, "", 0
	}
	task.WorldSize = cmp.Or(s.Env.count("GPUWRAP_WORLD_SIZE"), task.WorldSize)

	prefix := string(task.Orchestrator) + "-"
	if task.Orchestrator == record.Standalone {
		prefix = "run-"
	}
	switch {
	case task.RunID != "":
	case launch.id != "":
		task.RunID = prefix + digest(task.User, launch.id, task.RunName)
		task.JoinedByName = launch.reusable
		task.Instance = launch.instance
		task.Attempt = launch.attempt
	case task.RunName != "":
		task.RunID, task.JoinedByName = prefix+digest(task.User, task.RunName), true
	default:
		task.RunID = prefix + digest(request.Unique)
	}
	return task
}

func orchestrator(s Surroundings) record.Orchestrator {
	slurm, flux := s.Env.first("SLURM_JOB_ID", "SLURM_JOBID") != "",
		s.Env.first("FLUX_JOB_ID", "FLUX_ENCLOSING_ID") != ""
	switch {
	case slurm && flux:
		return innerScheduler(s)
	case slurm:
		return record.Slurm
	case flux:
		return record.Flux
	case inPod(s.Env):
		return record.Kubernetes
	default:
		return record.Standalone
	}
}

// innerScheduler picks the one that launched this very task. The other's variables came from the submitter.
func innerScheduler(s Surroundings) record.Orchestrator {
	for _, process := range s.Lineage {
		switch {
		case strings.HasPrefix(process.Name, "flux-shell"), strings.HasPrefix(process.Name, "flux-broker"):
			return record.Flux
		case strings.HasPrefix(process.Name, "slurmstepd"), process.PID == s.Env.count("SLURM_TASK_PID"):
			return record.Slurm
		}
	}
	if s.Env.first("FLUX_TASK_RANK", "FLUX_ENCLOSING_ID") != "" {
		return record.Flux
	}
	return record.Slurm
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:6])
}

// runID joins parts readably if that is safe and unambiguous, and hashes them if not. The last part has no dash.
func runID(prefix string, parts ...string) string {
	id := strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), "-")
	unsafe := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	}
	if len(id) > 60 || strings.ContainsFunc(id, unsafe) || strings.Contains(parts[len(parts)-1], "-") {
		id = digest(parts...)
	}
	return prefix + "-" + id
}
