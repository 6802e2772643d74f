//go:build k8s

package k8s

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// nodeIP exists only in the cluster's own network namespace.
const nodeIP = "10.88.0.1"

// cluster is a real one-node Kubernetes. Its Lab runs commands outside it, on the node's store.
type cluster struct {
	*harness.Lab
	pid       string // of the process that holds its namespaces
	namespace string
	cards     []string // UUIDs, by number
	client    *http.Client
}

// patience is longer than the harness's: to a busy machine's scheduler, the cluster's cgroup is a single process.
const patience = 2 * harness.Patience

// Await replaces the lab's. It rests for longer than each look took,
// since the subtests' polling would otherwise starve the pods.
func (c *cluster) Await(what string, holds func() bool) {
	c.T.Helper()
	for deadline := time.Now().Add(patience); ; {
		began := time.Now()
		if holds() {
			return
		}
		if began.After(deadline) {
			c.T.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(min(300*time.Millisecond+3*time.Since(began), 5*time.Second))
	}
}

func tool(t testing.TB, name string) string { return harness.Tool(t, "kubernetes", name) }

func shipped(path string) string { return filepath.Join(harness.Root(), "deploy", path) }

// startCluster returns when the node offers its GPUs and has the test's images.
func startCluster(t *testing.T) *cluster {
	harness.NeedRoot(t)
	if _, err := os.Stat("/sys/fs/cgroup/devices"); err != nil {
		harness.Missing(t, "cgroup v1")
	}
	lab := harness.New(t, scenario())
	lab.Store = lab.Path("k8s/lib/gpuwrap")
	c := &cluster{
		namespace: "default",
		Lab: lab.With("GPUWRAP_DIR="+lab.Store, "KUBECONFIG="+lab.Path("k8s/kubeconfig"), "NVMLSIM_NODE=node1",
			"PATH="+lab.Getenv("PATH")+":/usr/sbin:/sbin"),
	}
	c.installDriver()
	c.boot()
	c.connect()
	c.inside().Run(filepath.Join(harness.Root(), "test/k8s/build-images.sh"), harness.Root())
	c.serveDevicePlugin()
	c.Await("the node to offer its GPUs", func() bool {
		var node struct {
			Spec   struct{ Taints []struct{ Key string } }
			Status struct{ Allocatable map[string]string }
		}
		return c.get("/api/v1/nodes/node1", &node) == nil && len(node.Spec.Taints) == 0 &&
			node.Status.Allocatable["nvidia.com/gpu"] == fmt.Sprint(cardCount)
	})
	return c
}

// cpuTime is what the cluster's daemons and pods have used.
func (c *cluster) cpuTime() time.Duration {
	usage, _ := filepath.Glob("/proc/" + c.pid + "/root/sys/fs/cgroup/*cpuacct*/cpuacct.usage")
	text, err := os.ReadFile(usage[0])
	harness.Must(c.T, err)
	used, err := time.ParseDuration(strings.TrimSpace(string(text)) + "ns")
	harness.Must(c.T, err)
	return used
}

func (c *cluster) boot() {
	c.Write("k8s/log/init", "")
	log, err := os.OpenFile(c.Path("k8s/log/init"), os.O_WRONLY|os.O_APPEND, 0)
	harness.Must(c.T, err)
	init := c.With("PATH="+filepath.Dir(tool(c.T, "kubelet"))+":"+c.Getenv("PATH")).Command(
		filepath.Join(harness.Root(), "test/k8s/cluster-up.sh"), c.Path("k8s"))
	init.Stdout, init.Stderr, init.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := init.StdinPipe() // if the test dies, this closes and the cluster ends
	harness.Must(c.T, err)
	harness.Must(c.T, init.Start())
	c.T.Cleanup(func() {
		if c.T.Failed() {
			c.T.Log(c.Try("bash", "-c",
				"tail -n 8 k8s/log/{init,kubelet,prometheus,adapter} k8s/var-log/pods/*/*/*.log | cut -c -400").Stdout)
		}
		_, _ = stdin.Close(), log.Close()
		if err := init.Wait(); err != nil {
			c.T.Errorf("ending the cluster: %v\n%s", err, c.Read("k8s/log/init"))
		}
	})
	c.AwaitFile("k8s/ready")
	c.pid = c.AwaitFile("k8s/pid")
}

// connect makes a client that reaches the cluster's addresses, and is an administrator of its API.
func (c *cluster) connect() {
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM([]byte(c.Read("k8s/ca.crt")))
	c.client = &http.Client{Timeout: harness.Patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: authority, Certificates: []tls.Certificate{c.certificate("admin")}},
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return inNetwork(c, func() (net.Conn, error) { return net.Dial(network, address) })
		},
	}}
}

func (c *cluster) certificate(name string) tls.Certificate {
	certificate, err := tls.LoadX509KeyPair(c.Path("k8s/"+name+".crt"), c.Path("k8s/"+name+".key"))
	harness.Must(c.T, err)
	return certificate
}

// inNetwork opens a socket in the cluster's network namespace.
func inNetwork[T any](c *cluster, open func() (T, error)) (socket T, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		var namespace *os.File
		namespace, err = os.Open("/proc/" + c.pid + "/ns/net")
		if err != nil {
			return
		}
		defer func() { _ = namespace.Close() }()
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}

func (c *cluster) listen(port string) net.Listener {
	listener, err := inNetwork(c, func() (net.Listener, error) { return net.Listen("tcp", nodeIP+":"+port) })
	harness.Must(c.T, err)
	c.T.Cleanup(func() { _ = listener.Close() })
	return listener
}

// inside runs commands on the node.
func (c *cluster) inside() *harness.Lab {
	lab, namespaces := c.With(), "/proc/"+c.pid+"/ns/"
	lab.Prefix = []string{
		"nsenter", "--net=" + namespaces + "net", "--mount=" + namespaces + "mnt",
		"--pid=" + namespaces + "pid_for_children", "--", "env", "-C", c.Dir,
	}
	return lab
}

// daemon runs a program on the node until the cluster ends.
func (c *cluster) daemon(args ...string) {
	log := c.Path("k8s/log/" + filepath.Base(args[0]))
	c.inside().Run(append([]string{"sh", "-c", `"$@" >"$0" 2>&1 &`, log}, args...)...)
}

// in returns the same cluster for a subtest, with a new namespace.
func (c *cluster) in(t *testing.T, namespace string) *cluster {
	other := *c
	other.Lab, other.namespace = c.With(), namespace
	other.T = t
	// On a busy machine, a pod that requests no CPU waits tens of seconds for any.
	other.create(`---
{apiVersion: v1, kind: Namespace, metadata: {name: ` + namespace + `}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: cpu},
    spec: {limits: [{type: Container, defaultRequest: {cpu: 50m}}]}}`)
	other.Await("the service account", func() bool {
		return c.get("/api/v1/namespaces/"+namespace+"/serviceaccounts/default", &struct{}{}) == nil
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(other.kubectl("get", "pods") + other.kubectl("get", "events",
				"--field-selector=reason!=MissingClusterDNS"))
		}
	})
	return &other
}

func (c *cluster) kubectl(args ...string) string {
	c.T.Helper()
	return c.inside().Run(append([]string{tool(c.T, "kubectl"), "--namespace", c.namespace}, args...)...).Stdout
}

func (c *cluster) helm(args ...string) string {
	c.T.Helper()
	return c.inside().Run(append([]string{tool(c.T, "helm"), "--namespace", c.namespace}, args...)...).Stdout
}

// create takes objects as YAML or JSON.
func (c *cluster) create(manifest string) {
	c.T.Helper()
	c.kubectl("create", "-f", c.Write("manifests/"+c.namespace, manifest))
}

// get decodes JSON from an address in the cluster, or from a path of its API.
func (c *cluster) get(address string, into any) error {
	if strings.HasPrefix(address, "/") {
		address = "https://127.0.0.1" + address
	}
	response, err := c.client.Get(address)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s: %s", address, response.Status, body)
	}
	return json.NewDecoder(response.Body).Decode(into)
}

type pod struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Status struct {
		Phase             string
		ContainerStatuses []struct {
			State struct{ Terminated *struct{ ExitCode int } }
		}
	}
}

func (c *cluster) pods() []pod {
	var list struct{ Items []pod }
	harness.Must(c.T, c.get("/api/v1/namespaces/"+c.namespace+"/pods", &list))
	return list.Items
}

// logOf is what all of a pod's containers have printed.
func (c *cluster) logOf(pod string) (log string) {
	paths, _ := filepath.Glob(c.Path(fmt.Sprintf("k8s/var-log/pods/%s_%s_*/*/*.log", c.namespace, pod)))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		log += string(text)
	}
	return log
}

// awaitRunning waits for that many pods in the namespace to run, and returns their names in order.
func (c *cluster) awaitRunning(count int) (names []string) {
	c.T.Helper()
	c.Await(fmt.Sprint(count, " running pods"), func() bool {
		names = nil
		for _, pod := range c.pods() {
			if pod.Status.Phase == "Running" {
				names = append(names, pod.Metadata.Name)
			}
		}
		return len(names) >= count
	})
	return names
}

// finish makes a pod's workload exit, and checks that Kubernetes sees that status.
func (c *cluster) finish(name string, status int) {
	c.T.Helper()
	c.Write("k8s/simulator/exit/"+name, fmt.Sprint(status))
	var ended pod
	c.Await(name+" to end", func() bool {
		harness.Must(c.T, c.get("/api/v1/namespaces/"+c.namespace+"/pods/"+name, &ended))
		return ended.Status.ContainerStatuses[0].State.Terminated != nil
	})
	if got := ended.Status.ContainerStatuses[0].State.Terminated.ExitCode; got != status {
		c.T.Errorf("pod %s ended with %d, want %d", name, got, status)
	}
}
