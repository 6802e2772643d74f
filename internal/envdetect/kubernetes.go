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
	// The host name of an Indexed Job's pod is <job>-<index>. In a JobSet, the subdomain is the JobSet's name.
	if job, indexed := strings.CutSuffix(host, "-"+env["JOB_COMPLETION_INDEX"]); indexed && env["JOB_COMPLETION_INDEX"] != "" {
		if rest, ok := strings.CutPrefix(job, subdomain); ok && subdomain != "" && jobSetMember.MatchString(rest) && cmp.Or(task.JobID, subdomain) == subdomain {
			task.JobID, task.PodGroup, task.PodIndex = subdomain, cmp.Or(task.PodGroup, job), env.count("JOB_COMPLETION_INDEX")
		}
		task.JobID = cmp.Or(task.JobID, job)
	} else {
		detectPyTorchJob(env, host, task)
	}
	task.JobName = task.JobID
	if uid := env.first("JOB_UID", "CONTROLLER_UID"); uid != "" {
		task.RunID = "k8s-" + digest(uid)
		task.JobID = cmp.Or(task.JobID, uid)
	} else if task.JobID != "" {
		task.RunID, task.JoinedByName = "k8s-"+digest(task.Namespace, task.JobID), true
	}
}

// detectPyTorchJob goes by the pods' names, <job>-master-0 and <job>-worker-<n>, at one of which they all meet.
func detectPyTorchJob(env Env, host string, task *record.Task) {
	meeting := env.first("MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT")
	parts := kubeflowHost.FindStringSubmatch(host)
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
		if task.TaskRank, _ = strconv.Atoi(parts[3]); hasMaster && role == "worker" {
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

// inPod needs more than the variable, which an ssh or a test may have carried out of the pod.
func inPod(env Env, mounts []*procfs.MountInfo) bool {
	return env["KUBERNETES_SERVICE_HOST"] != "" && (podUID(mounts) != "" || slices.ContainsFunc(mounts, func(mount *procfs.MountInfo) bool {
		return mount.MountPoint == "/" && mount.FSType == "overlay" || strings.HasSuffix(mount.MountPoint, "/secrets/kubernetes.io/serviceaccount")
	}))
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
	case mount.FSType == "tmpfs" && (mount.Root == "/" || strings.Contains(mount.Root, "/sandboxes/")): // a host's tmpfs is bound from below its root
		where = "in the pod's memory"
	default:
		return nil
	}
	return []Caution{{LosesData: true, Message: fmt.Sprintf("the store %s is not persistent: it is %s, so it will vanish with the pod", c.Store, where),
		Advice: "Mount a hostPath or a PersistentVolumeClaim, and set GPUWRAP_DIR to it."}}
}
