package envdetect

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var (
	hostsMount   = regexp.MustCompile(`(?:^|/)([0-9a-f-]{32,36})/etc-hosts$`)
	kubeflowHost = regexp.MustCompile(`^(.+)-(master|worker)-(\d+)$`)
	// What follows a JobSet's name in that of one of its Jobs: the replicated job, and the Job's index in it.
	jobSetMember = regexp.MustCompile(`^-.+-\d+$`)
)

// detectKubernetes reads what the Downward API was asked to set, and makes do with what every pod has.
func detectKubernetes(s Surroundings, task *record.Task) {
	env := s.Env
	host := cmp.Or(env.first("HOSTNAME"), s.Hostname)
	subdomain, namespace := splitPodDomain(s.PodDomain)
	task.PodName, task.PodUID = cmp.Or(env.first("POD_NAME"), host), cmp.Or(env.first("POD_UID"), s.PodUID)
	task.Namespace = cmp.Or(env.first("POD_NAMESPACE"), s.ServiceAccountNamespace, namespace)
	task.Node = cmp.Or(env.first("NODE_NAME"), task.Node)
	task.TaskRank = env.count("JOB_GLOBAL_INDEX", "JOB_COMPLETION_INDEX", "PET_NODE_RANK", "RANK")
	task.JobID = env.first("JOB_NAME", "CONTROLLER_NAME")
	if group, inJobSet := env.lookupCount("JOB_GLOBAL_INDEX"); inJobSet {
		task.PodGroup, task.PodIndex = strconv.Itoa(group), env.count("JOB_COMPLETION_INDEX")
	}
	if job := indexedJob(env, host); job != "" {
		set := cmp.Or(task.JobID, subdomain) // a JobSet's subdomain is its name by default
		if rest, ok := strings.CutPrefix(job, set); ok && set != "" && jobSetMember.MatchString(rest) {
			task.JobID = set
			task.PodGroup = cmp.Or(task.PodGroup, job)
			task.PodIndex = env.count("JOB_COMPLETION_INDEX")
		}
		task.JobID = cmp.Or(task.JobID, job)
	} else {
		detectPyTorchJob(env, task)
	}
	task.JobName = task.JobID
	if uid := env.first("JOB_UID", "CONTROLLER_UID"); uid != "" {
		task.RunID = "k8s-" + digest(uid)
		task.JobID = cmp.Or(task.JobID, uid)
	} else if task.JobID != "" {
		task.RunID, task.JoinedByName = "k8s-"+digest(task.Namespace, task.JobID), true
	}
}

// indexedJob goes by the pod's name, <job>-<index>-<random>, or else by its host name, <job>-<index>.
// On the host's network, the host name is the node's.
func indexedJob(env Env, host string) string {
	index, pod := env["JOB_COMPLETION_INDEX"], env.first("POD_NAME")
	if index == "" {
		return ""
	}
	fromHost, hostFits := strings.CutSuffix(host, "-"+index)
	fromPod, podFits := strings.CutSuffix(pod[:max(0, strings.LastIndexByte(pod, '-'))], "-"+index)
	switch {
	case podFits && (!hostFits || !strings.HasPrefix(fromHost, fromPod)): // a long job's name is cut short in the pod's
		return fromPod
	case hostFits:
		return fromHost
	default:
		return ""
	}
}

// detectPyTorchJob goes by the pods' names, <job>-master-0 and <job>-worker-<n>, at one of which they all meet.
func detectPyTorchJob(env Env, task *record.Task) {
	meeting := env.first("MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT")
	parts := kubeflowHost.FindStringSubmatch(task.PodName)
	if parts == nil {
		return
	}
	job, role := parts[1], parts[2]
	hasMaster := strings.HasPrefix(meeting, job+"-master-0")
	if !hasMaster && !strings.HasPrefix(meeting, job+"-worker-0") && (role != "master" || meeting != "localhost") {
		return
	}
	task.JobID = cmp.Or(task.JobID, job)
	if _, told := env.lookupCount("PET_NODE_RANK", "RANK"); !told { // an elastic job's pods have no rank of their own
		task.TaskRank, _ = strconv.Atoi(parts[3])
		if hasMaster && role == "worker" {
			task.TaskRank++
		}
	}
}

// settlePodRank comes after the launchers. Kubeflow's WORLD_SIZE counts processes, and its RANK pods.
func settlePodRank(env Env, task *record.Task) {
	if task.Launcher != "" && (task.Launcher != "torch" || env["LOCAL_RANK"] != "") {
		task.PodGroup, task.PodIndex = "", 0
	} else if env["PET_NNODES"] != "" {
		task.WorldSize = env.count("PET_NNODES") // unknown for an elastic job's range
	}
}

// podUID is in the path of the hosts file that the kubelet made for the pod.
func podUID(mounts []*procfs.MountInfo) string {
	for _, mount := range mounts {
		if found := hostsMount.FindStringSubmatch(mount.Root); found != nil && mount.MountPoint == hostsFile {
			return found[1]
		}
	}
	return ""
}

// podDomain is the rest of a pod's full name. It has one only if it has a subdomain.
func podDomain(hosts, hostname string) string {
	for _, name := range strings.Fields(hosts) {
		if domain, ok := strings.CutPrefix(name, hostname+"."); ok {
			return domain
		}
	}
	return ""
}

func splitPodDomain(domain string) (subdomain, namespace string) {
	if parts := strings.Split(domain, "."); len(parts) > 2 && parts[2] == "svc" {
		return parts[0], parts[1]
	}
	return "", ""
}

func inPod(env Env) bool { return env["KUBERNETES_SERVICE_HOST"] != "" }

// hasPodMounts is surer than the variable, which may have been carried out of a pod.
func (c Container) hasPodMounts() bool {
	return podUID(c.Mounts) != "" || slices.ContainsFunc(c.Mounts, func(mount *procfs.MountInfo) bool {
		return mount.MountPoint == "/" && mount.FSType == "overlay" ||
			strings.HasSuffix(mount.MountPoint, "/secrets/kubernetes.io/serviceaccount")
	})
}

func (c Container) podCautions() []Caution {
	var where string
	switch mount := c.mountOf(c.Store); {
	case mount == nil:
		return nil
	case mount.MountPoint == "/":
		where = "in the container's own file system"
	case strings.Contains(mount.Root, "kubernetes.io~empty-dir"):
		where = "on an emptyDir volume"
	case mount.FSType == "tmpfs" && (mount.Root == "/" || strings.Contains(mount.Root, "/sandboxes/")):
		// a host's tmpfs is bound from below its root
		where = "in the pod's memory"
	default:
		return nil
	}
	return []Caution{
		{
			LosesData: c.hasPodMounts(),
			Message: fmt.Sprintf("the store %s is not persistent: it is %s, so it will vanish with the pod", c.Store,
				where),
			Advice: "Mount a hostPath or a PersistentVolumeClaim, and set GPUWRAP_DIR to it.",
		},
	}
}
