#!/bin/bash
# Builds the test's images from this machine's files, and gives them to the cluster's containerd. Run it inside the cluster.
# usage: build-images.sh CHECKOUT
set -euo pipefail
checkout=$1
mkdir images && cd images
buildah=(buildah --root "$PWD/store" --runroot "$PWD/run" --storage-driver vfs)

# copy_libraries ROOT PROGRAM... copies what the programs load.
copy_libraries() { { ldd "${@:2}" 2>&1 || true; } | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp -L --parents -t "$1"; }

# build NAME ROOT COMMAND makes an image of a folder.
build() {
	printf 'FROM scratch\nCOPY . /\nENV PATH=/usr/local/bin:/bin\nCMD %s\n' "$3" >"$2.containerfile"
	"${buildah[@]}" build --quiet --file "$2.containerfile" --tag "$1" "$2" >/dev/null
}

load() {
	"${buildah[@]}" push --quiet --disable-compression "$1" "docker-archive:image.tar:$1"
	until ctr version >/dev/null 2>&1; do sleep 0.2; done
	ctr --namespace k8s.io images import image.tar >/dev/null
	rm image.tar
}

mkdir -p pause/{bin,etc,tmp}
chmod 1777 pause/tmp
cp "$(command -v busybox)" pause/bin/
for tool in cat chgrp chmod cp find head sh sleep test; do ln -s busybox "pause/bin/$tool"; done
echo root:x:0:0::/root:/bin/sh >pause/etc/passwd
build localhost/pause:1 pause '["sleep", "inf"]'
load localhost/pause:1

# A user's image has glibc, and nothing of ours.
cp -a pause train
copy_libraries train "$checkout/bin/gpuwrap" "$checkout/build/nvmlsim/libnvidia-ml.so.1"
install "$checkout/test/k8s/testdata/python" train/bin/
build registry.example.com/train:1 train '["python"]'
load registry.example.com/train:1
ctr --namespace k8s.io images tag registry.example.com/{train,inference}:1 >/dev/null

cp -a pause base
copy_libraries base "$checkout"/bin/* "$checkout/build/nvmlsim/libnvidia-ml.so.1"
cp --parents /etc/ssl/certs/ca-certificates.crt base/
build localhost/base base '["sh"]'
"${buildah[@]}" build --quiet --pull-never --isolation chroot --build-arg BASE=localhost/base \
	--file "$checkout/deploy/Containerfile" --tag registry.example.com/gpuwrap:0.1.0 "$checkout" >/dev/null
load registry.example.com/gpuwrap:0.1.0
