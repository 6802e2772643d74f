// Package fakekube stands in for a kubelet's pod-resources API and for an API server, on a socket and on loopback.
package fakekube

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// Kubelet serves List over gRPC.
type Kubelet struct {
	podresources.UnimplementedPodResourcesListerServer
	Socket string
	Hangs  atomic.Bool
	t      testing.TB
	server *grpc.Server

	mutex sync.Mutex
	pods  []*podresources.PodResources
	lists int
}

// StartKubelet begins with one pod that has no GPU.
func StartKubelet(t testing.TB, socket string) *Kubelet {
	k := &Kubelet{Socket: socket, t: t}
	k.Admit("kube-system", "sriov", "nvidia.com/hostdev", "0")
	k.Start()
	t.Cleanup(k.Stop)
	return k
}

// Start follows Stop.
func (k *Kubelet) Start() {
	listener, err := net.Listen("unix", k.Socket)
	harness.Must(k.t, err)
	server := grpc.NewServer()
	podresources.RegisterPodResourcesListerServer(server, k)
	k.server = server
	go func() { _ = server.Serve(listener) }()
}

// Stop removes the socket.
func (k *Kubelet) Stop() { k.server.Stop() }

// Admit gives devices to a pod's container "main". Like a kubelet, it makes an entry of each.
func (k *Kubelet) Admit(namespace, name, resource string, ids ...string) {
	main := &podresources.ContainerResources{Name: "main"}
	for _, id := range ids {
		main.Devices = append(main.Devices,
			&podresources.ContainerDevices{ResourceName: resource, DeviceIds: []string{id}})
	}
	k.add(namespace, name, main)
}

// AdmitByClaim is Admit by Dynamic Resource Allocation.
func (k *Kubelet) AdmitByClaim(namespace, name, driver, device string) {
	claim := &podresources.DynamicResource{
		ClaimName: name, ClaimResources: []*podresources.ClaimResource{{DriverName: driver, DeviceName: device}},
	}
	k.add(namespace, name,
		&podresources.ContainerResources{Name: "main", DynamicResources: []*podresources.DynamicResource{claim}})
}

// AdmitToShare gives a pod one share of a device that allows several allocations.
func (k *Kubelet) AdmitToShare(namespace, name, driver, device string) {
	share := &podresources.ClaimResource{DriverName: driver, DeviceName: device, ShareId: new("share-of-" + name)}
	claim := &podresources.DynamicResource{ClaimName: name, ClaimResources: []*podresources.ClaimResource{share}}
	k.add(namespace, name,
		&podresources.ContainerResources{Name: "main", DynamicResources: []*podresources.DynamicResource{claim}})
}

func (k *Kubelet) add(namespace, name string, main *podresources.ContainerResources) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.pods = append(k.pods, &podresources.PodResources{
		Namespace: namespace, Name: name, Containers: []*podresources.ContainerResources{{Name: "sidecar"}, main},
	})
}

// Drop stops listing the pods of a name.
func (k *Kubelet) Drop(name string) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.pods = slices.DeleteFunc(k.pods, func(pod *podresources.PodResources) bool { return pod.Name == name })
}

// Lists counts the calls so far.
func (k *Kubelet) Lists() int {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.lists
}

// List implements the API.
func (k *Kubelet) List(
	ctx context.Context, _ *podresources.ListPodResourcesRequest,
) (*podresources.ListPodResourcesResponse, error) {
	if k.Hangs.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.lists++
	return &podresources.ListPodResourcesResponse{PodResources: slices.Clone(k.pods)}, nil
}
