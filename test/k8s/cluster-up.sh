#!/bin/bash
# Runs a private one-node Kubernetes in DIR until its stdin closes. It needs root, and cgroup v1.
# All of it is in namespaces of its own with no route out, so that its end takes every pod and mount with it.
# usage: cluster-up.sh DIR    DIR/nvidia-runtime is the container runtime
set -euo pipefail
dir=$1
cgroup=$(basename "$(dirname "$dir")")
node_ip=10.88.0.1

# Each line is a cgroup v1 hierarchy's controllers, and this process's place in it.
hierarchies() { awk -F: '$2 != "" { print $2, $3 }' /proc/self/cgroup; }

# The cluster's cgroups are children of the caller's, whose limits therefore still hold.
outside() {
	local controllers path parent groups=()
	while read -r controllers path; do
		parent=/sys/fs/cgroup/${controllers#name=}$path
		mkdir "$parent/$cgroup"
		groups+=("$parent/$cgroup")
		[[ $controllers != cpuset ]] || for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$parent/$cgroup/$file"; done
	done < <(hierarchies)
	(
		for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
		echo $BASHPID >"$dir/pid"
		exec unshare --net --mount --pid --uts --ipc --cgroup --fork --mount-proc --kill-child "$0" "$dir" inside
	) || true
	for _ in {1..100}; do
		find "${groups[@]}" -depth -type d -delete 2>/dev/null || true
		[[ -n $(ls -d "${groups[@]}" 2>/dev/null) ]] || return 0
		sleep 0.1
	done
	echo "could not remove ${groups[*]}" >&2
	return 1
}

mount_private_files() {
	local controllers setting
	mkdir -p lib var-log etc etc-work sysctl
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r controllers _; do
		mkdir "/sys/fs/cgroup/${controllers#name=}"
		mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
	done < <(hierarchies)
	mount -t tmpfs tmpfs /run
	mount -t overlay -o "lowerdir=/etc,upperdir=$dir/etc,workdir=$dir/etc-work" overlay /etc
	mount --bind lib /var/lib
	mount --bind var-log /var/log
	# These settings are the whole machine's. The kubelet is shown the values that it wants, so that it sets none.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		echo "${setting#*=}" >"sysctl/${setting//\//.}"
		mount --bind "sysctl/${setting//\//.}" "/proc/sys/${setting%=*}"
	done
	mount --make-rshared /
}

# The node itself holds the API's service address, which spares the cluster kube-proxy and iptables.
make_network() {
	hostname node1
	ip link set lo up
	ip link add pods type bridge
	ip link set pods address 02:00:00:00:00:01 up
	ip addr add $node_ip/24 dev pods
	ip addr add 10.96.0.1/32 dev lo
	mkdir cni
	cat >cni/pods.conflist <<-EOF
		{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true,
		  "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "10.96.0.1/32"}]}}]}
	EOF
}

make_credentials() {
	local name subject new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
	"${new[@]}" -subj /CN=ca -keyout ca.key -out ca.crt 2>/dev/null
	while read -r name subject; do
		"${new[@]}" -subj "$subject" -CA ca.crt -CAkey ca.key -keyout "$name.key" -out "$name.crt" \
			-addext basicConstraints=CA:FALSE -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip,IP:10.96.0.1" 2>/dev/null
	done <<-EOF
		server /CN=server
		admin /O=system:masters/CN=admin
		aggregator /CN=aggregator
	EOF
	cat >kubeconfig <<-EOF
		apiVersion: v1
		kind: Config
		clusters: [{name: test, cluster: {server: "https://127.0.0.1:443", certificate-authority: $dir/ca.crt}}]
		users: [{name: admin, user: {client-certificate: $dir/admin.crt, client-key: $dir/admin.key}}]
		contexts: [{name: test, context: {cluster: test, user: admin}}]
		current-context: test
	EOF
}

# Root may lack CAP_SYS_RESOURCE, as in a container, so nothing lowers an OOM score or raises a limit.
configure_node() {
	cat >containerd.toml <<-EOF
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		restrict_oom_score_adj = true
		disable_apparmor = true
		cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		options = {BinaryName = "$dir/nvidia-runtime"}
	EOF
	cat >kubelet.yaml <<-EOF
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		authentication: {x509: {clientCAFile: $dir/ca.crt}}
		cgroupDriver: cgroupfs
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		evictionHard: {memory.available: 100Mi}
		failCgroupV1: false
		failSwapOn: false
		imageGCHighThresholdPercent: 100
		makeIPTablesUtilChains: false
		maxOpenFiles: 10000
		nodeStatusUpdateFrequency: 1s
		oomScoreAdj: 0
		protectKernelDefaults: true
		resolvConf: ""
		volumePluginDir: /var/lib/kubelet/volume-plugins
	EOF
}

start() { GOGC=400 "$@" >"log/$1" 2>&1 </dev/null & }

start_daemons() {
	start containerd --config containerd.toml
	start etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
	start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --secure-port=443 --advertise-address=$node_ip --service-cluster-ip-range=10.96.0.0/24 \
		--tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt --authorization-mode=RBAC --allow-privileged \
		--enable-priority-and-fairness=false \
		--service-account-key-file=server.crt --service-account-signing-key-file=server.key --service-account-issuer=https://kubernetes.default.svc \
		--kubelet-client-certificate=admin.crt --kubelet-client-key=admin.key --kubelet-preferred-address-types=InternalIP \
		--enable-aggregator-routing --proxy-client-cert-file=aggregator.crt --proxy-client-key-file=aggregator.key \
		--requestheader-client-ca-file=ca.crt --requestheader-allowed-names=aggregator --requestheader-username-headers=X-Remote-User \
		--requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra-
	until curl --fail --silent --noproxy '*' --cacert ca.crt https://127.0.0.1/readyz >/dev/null; do sleep 0.5; done
	start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --root-ca-file=ca.crt --service-account-private-key-file=server.key \
		--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins --horizontal-pod-autoscaler-sync-period=1s --node-monitor-period=1s \
		--controllers=daemonset,deployment,endpoint,garbagecollector,horizontalpodautoscaling,job,nodelifecycle,replicaset,root-ca-cert-publisher,serviceaccount
	start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
	start kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --node-ip=$node_ip
}

if [[ ${2:-} != inside ]]; then
	outside
	exit
fi
cd "$dir"
mount_private_files
make_network
make_credentials
configure_node
start_daemons &
echo up >ready
read -r _ || true
