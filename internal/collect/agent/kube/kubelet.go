// Package kube finds out which pods have a node's GPUs, from the kubelet, and what those pods are, from the API server.
package kube

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

const (
	// DefaultSocket is where a kubelet serves its pod-resources API.
	DefaultSocket = "/var/lib/kubelet/pod-resources/kubelet.sock"

	listPeriod   = time.Second
	listTimeout  = 3 * time.Second
	maxListBytes = 16 << 20
	// warmUp is how long a kubelet that has restarted may leave out pods that still run.
	warmUp = 15 * time.Second
)

// PodName identifies a pod at one moment. Later the name may be another pod's.
type PodName struct{ Namespace, Name string }

func (n PodName) String() string { return n.Namespace + "/" + n.Name }

// Claim is one device id that the kubelet gave to a container.
type Claim struct {
	Pod                     PodName
	Container, Resource, ID string
	AskedAt                 time.Time // when the kubelet was
	// Shared is set for a device of Dynamic Resource Allocation that other pods have, or may get.
	Shared bool
}

// Listing is the kubelet's answer. After an error, Claims is as it last was.
type Listing struct {
	Claims []Claim
	Err    error
}

// WatchKubelet sends a listing about once a second, until ctx ends.
func WatchKubelet(ctx context.Context, socket string, listings chan<- Listing) {
	var claims []Claim
	var known os.FileInfo
	var restartedAt time.Time
	for ticker := time.NewTicker(listPeriod); ; {
		file, err := os.Stat(socket)
		var listed []Claim
		if err == nil {
			listed, err = list(ctx, socket)
		}
		if err == nil {
			if known != nil && (!os.SameFile(known, file) || !known.ModTime().Equal(file.ModTime())) {
				restartedAt = time.Now()
			}
			known = file
			if time.Since(restartedAt) < warmUp {
				listed = withUnlisted(listed, claims)
			}
			claims = listed
		}
		select {
		case listings <- Listing{claims, err}:
		case <-ctx.Done():
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// list connects afresh, so that no back-off delays the return of a kubelet.
func list(ctx context.Context, socket string) (claims []Claim, err error) {
	connection, err := grpc.NewClient("passthrough:///kubelet",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}))
	if err != nil {
		return nil, err
	}
	defer func() { _ = connection.Close() }()
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	askedAt := time.Now()
	answer, err := podresources.NewPodResourcesListerClient(connection).List(ctx,
		&podresources.ListPodResourcesRequest{}, grpc.MaxCallRecvMsgSize(maxListBytes))
	if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	for _, pod := range answer.GetPodResources() {
		for _, container := range pod.GetContainers() {
			claims = append(claims, gpuClaims(PodName{pod.GetNamespace(), pod.GetName()}, container, askedAt)...)
		}
	}
	// The kubelet's order changes from call to call.
	slices.SortFunc(claims, func(a, b Claim) int {
		return cmp.Or(cmp.Compare(a.Pod.String(), b.Pod.String()), cmp.Compare(a.Container, b.Container),
			cmp.Compare(a.ID, b.ID))
	})
	markShared(claims)
	return claims, nil
}

// markShared finds the pods that name one ResourceClaim. Their device has no replica's number to show it.
func markShared(claims []Claim) {
	for i, claim := range claims {
		isOtherPods := func(other Claim) bool {
			return other.Resource == draDriver && other.ID == claim.ID && other.Pod != claim.Pod
		}
		claims[i].Shared = claim.Shared || claim.Resource == draDriver && slices.ContainsFunc(claims, isOtherPods)
	}
}

func gpuClaims(pod PodName, container *podresources.ContainerResources, askedAt time.Time) (claims []Claim) {
	for _, devices := range container.GetDevices() {
		for _, id := range devices.GetDeviceIds() {
			claims = append(claims, Claim{pod, container.GetName(), devices.GetResourceName(), id, askedAt, false})
		}
	}
	for _, dynamic := range container.GetDynamicResources() {
		for _, device := range dynamic.GetClaimResources() {
			claims = append(claims, Claim{
				pod, container.GetName(), device.GetDriverName(), device.GetDeviceName(), askedAt,
				device.GetShareId() != "",
			})
		}
	}
	return slices.DeleteFunc(claims, func(claim Claim) bool { return !claim.isGPU() })
}

// withUnlisted keeps the earlier claims on devices that nobody has now.
func withUnlisted(listed, earlier []Claim) []Claim {
	all := slices.Clone(listed)
	for _, claim := range earlier {
		if !slices.ContainsFunc(listed, func(other Claim) bool { return other.ID == claim.ID }) {
			all = append(all, claim)
		}
	}
	return all
}
