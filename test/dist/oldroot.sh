#!/bin/bash
# Runs a command with ROOT as its root directory. Start it in new user and mount namespaces.
# usage: oldroot.sh ROOT COMMAND...    If ROOT has /qemu-aarch64, that runs arm64 programs.
set -eu
root=$1
shift
mount --rbind /proc "$root/proc"
mount --rbind /dev "$root/dev"
if [ -e "$root/qemu-aarch64" ]; then
	# gpuwrap starts itself again, so the kernel has to know of the emulator. Since Linux 6.7 a user namespace can tell it privately.
	mount -t binfmt_misc none "$root/sys" || { echo "oldroot.sh: running arm64 needs Linux 6.7 or later, with binfmt_misc" >&2; exit 1; }
	printf '%s' ":arm64:M:18:\\xb7\\x00::$root/qemu-aarch64:F" >"$root/sys/register"
fi
exec "$(PATH=$PATH:/usr/sbin command -v chroot)" "$root" "$@"
