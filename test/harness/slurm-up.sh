#!/bin/bash
# Runs a private two-node Slurm in DIR until its stdin closes. Start it as root in new net, mount and PID namespaces.
# usage: slurm-up.sh DIR CGROUP    CGROUP is a name for ConstrainDevices, or empty; DIR/extra.conf is added to slurm.conf
# DIR/extra-gres.conf replaces gres.conf, and DIR/node-gres holds each node's Gres.
# If DIR/constrain-memory exists, --mem is a limit.
set -eu
dir=$1 cgroup=$2
mkdir -p "$dir"/{state,log,dev}
export SLURM_CONF=$dir/slurm.conf

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # getaddrinfo wants an address besides 127.0.0.1
printf '%s\n' "127.0.0.1 localhost n1 n2 $(hostname)" "::ffff:127.0.0.1 mapped-localhost" >"$dir/hosts"
mount --bind "$dir/hosts" /etc/hosts
mount -t tmpfs tmpfs /run

# With no driver behind it, such a device gives ENXIO, or EPERM if the cgroup denies it.
for minor in 0 1 2 3; do mknod -m 666 "$dir/dev/nvidia$minor" c 195 $minor; done
mkdir "$dir/dev/nvidia-caps" # MIG's: the first three GPU instances of nvidia0
for minor in 12 13 21 22 30 31; do mknod -m 666 "$dir/dev/nvidia-caps/nvidia-cap$minor" c 120 $minor; done
echo "Name=gpu File=$dir/dev/nvidia[0-3]" >"$dir/gres.conf"
[ ! -e "$dir/extra-gres.conf" ] || cp "$dir/extra-gres.conf" "$dir/gres.conf"
: >"$dir/plugstack.conf"

tracker=cgroup tasks=cgroup
if [ -z "$cgroup" ]; then
	tracker=linuxproc tasks=none
	if slurmd -V | grep -q ' 2[23]\.'; then echo CgroupPlugin=autodetect; else echo CgroupPlugin=disabled; fi >"$dir/cgroup.conf"
	[ ! -d /sys/fs/cgroup/devices ] || sed -i 's,autodetect,cgroup/v1,' "$dir/cgroup.conf"
elif [ -d /sys/fs/cgroup/devices ]; then
	# A cgroup of its own, since a killed cluster's deny rules would apply to the next one's jobs.
	for controller in devices freezer; do
		mkdir -p "/sys/fs/cgroup/$controller/$cgroup" "$dir/cgroup/$controller"
		mount --bind "/sys/fs/cgroup/$controller/$cgroup" "$dir/cgroup/$controller"
	done
	printf 'CgroupPlugin=cgroup/v1\nCgroupMountpoint=%s\nConstrainDevices=yes\n' "$dir/cgroup" >"$dir/cgroup.conf"
else
	printf 'CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\nConstrainDevices=yes\n' >"$dir/cgroup.conf"
fi

resources=CR_Core
if [ -e "$dir/constrain-memory" ]; then
	resources=$'CR_Core_Memory\nDefMemPerNode=1000'
	printf 'ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n' >>"$dir/cgroup.conf"
	if [ -d /sys/fs/cgroup/memory ]; then
		own=/sys/fs/cgroup/memory$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup)
		mkdir -p "$own/$cgroup" "$dir/cgroup/memory"
		mount --bind "$own/$cgroup" "$dir/cgroup/memory"
	fi
fi

node="NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=8 ThreadsPerCore=1 RealMemory=64000 Gres=$(cat "$dir/node-gres")"
cat - "$dir/extra.conf" >"$SLURM_CONF" <<CONF
ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket=$dir/munge.sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool-%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd-%n.pid
SlurmctldLogFile=$dir/log/slurmctld.log
SlurmdLogFile=$dir/log/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/$tracker
TaskPlugin=task/$tasks
SelectType=select/cons_tres
SelectTypeParameters=$resources
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=10
GresTypes=gpu
NodeName=n1 Port=16821 $node
NodeName=n2 Port=16822 $node
PartitionName=p Nodes=n[1-2] Default=YES MaxTime=INFINITE State=UP
CONF

head -c 128 /dev/urandom >"$dir/munge.key"
chmod 600 "$dir/munge.key"
munged -F -f --socket="$dir/munge.sock" --key-file="$dir/munge.key" --pid-file="$dir/munged.pid" --seed-file="$dir/munge.seed" >"$dir/log/munged.log" 2>&1 &
until [ -S "$dir/munge.sock" ]; do sleep 0.05; done
slurmctld -D -c -i >"$dir/log/slurmctld.out" 2>&1 &
for name in n1 n2; do
	unshare --uts sh -c "hostname $name; exec slurmd -D -N $name" >"$dir/log/$name.out" 2>&1 &
done
# One partition, since sinfo lists a node once for each.
until [ "$(timeout 2 sinfo -h -N -p p -t idle -o %t 2>/dev/null | grep -cx idle)" = 2 ]; do sleep 0.1; done
echo up >"$dir/ready"
read -r _ || true
