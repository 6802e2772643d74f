package harness

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/sys/unix"
)

const (
	// SSHUser is the one account that the test hosts know.
	SSHUser = "ada"
	// SSHClusterAddress reaches any host of a cluster, as loopback does.
	SSHClusterAddress = "192.0.2.1"
	// resolveOnlySelf keeps launchers from waiting for DNS, and from taking another host for this one.
	resolveOnlySelf = `echo "127.0.0.1 localhost $(hostname)" >etc-hosts; mount --bind etc-hosts /etc/hosts; ` +
		`printf 'passwd: files\ngroup: files\nhosts: files\n' >etc-nsswitch; ` +
		`mount --bind etc-nsswitch /etc/nsswitch.conf`
)

// SSHCluster is some hosts on the loopback of a network namespace of its own.
// Its Lab is the user's workstation, where ssh is the real client with only the lab's files:
// ssh/config, ssh/known_hosts and the key ssh/id.
type SSHCluster struct {
	*Lab
	network string // the namespace's file
	userKey gossh.PublicKey
}

// StartSSH starts a cluster with no hosts yet, which ends with the test.
func StartSSH(t *testing.T) *SSHCluster {
	t.Helper()
	NeedRoot(t)
	client := Tool(t, "", "ssh")
	lab := New(t, "")
	// Open MPI's daemons will not call home over loopback, so there is one more address, on a link that leads nowhere.
	holder := lab.hold("network",
		"ip link set lo up; ip link add near type veth peer far; ip addr add "+SSHClusterAddress+"/24 dev near; "+
			"ip link set near up; ip link set far up; "+resolveOnlySelf, "--net", "--mount")
	c := &SSHCluster{network: fmt.Sprintf("/proc/%d/ns/net", holder.PID)}

	private, signer := newKey(t)
	block, err := gossh.MarshalPrivateKey(private, "")
	Must(t, err)
	Must(t, os.Chmod(lab.Write("ssh/id", string(pem.EncodeToMemory(block))), 0o600))
	// ssh finds ~/.ssh through the password database, so only -F keeps the real user's files out.
	config := lab.Write("ssh/config", fmt.Sprintf(
		"BatchMode yes\nStrictHostKeyChecking yes\nUserKnownHostsFile %s\nGlobalKnownHostsFile /dev/null\n"+
			"IdentityFile %s\n"+
			"KexAlgorithms curve25519-sha256\n", lab.Write("ssh/known_hosts", ""), lab.Path("ssh/id")))
	lab.Write("ssh/bin/ssh", fmt.Sprintf("#!/bin/sh\nexec '%s' -F '%s' \"$@\"\n", client, config))
	c.Lab, c.userKey = lab.With("PATH="+lab.Path("ssh/bin")+":"+lab.Getenv("PATH")), signer.PublicKey()
	c.Prefix = []string{
		"nsenter", "--net=" + c.network, fmt.Sprintf("--mount=/proc/%d/ns/mnt", holder.PID), "--", "env", "-C", lab.Dir,
	}
	return c
}

// hold keeps new namespaces alive until the test ends, or dies.
func (l *Lab) hold(name, setUp string, unshareFlags ...string) *Process {
	l.T.Helper()
	args := append(append([]string{"unshare"}, unshareFlags...), "sh", "-ec", setUp+`; echo up >"$0"; read -r _`,
		l.Path(name+".ready"))
	command := l.Command(args...)
	_, err := command.StdinPipe()
	Must(l.T, err)
	process := l.StartCommand(command)
	l.AwaitFile(name + ".ready")
	return process
}

func newKey(t testing.TB) (ed25519.PrivateKey, gossh.Signer) {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	Must(t, err)
	signer, err := gossh.NewSignerFromKey(private)
	Must(t, err)
	return private, signer
}

// AddHost starts a host with the scenario's cards, and adds it to ssh/config and ssh/known_hosts.
func (c *SSHCluster) AddHost(name, scenario string) *SSHHost {
	c.T.Helper()
	lab := New(c.T, scenario)
	lab.Store = lab.Path(".local/share/gpuwrap")
	lab = lab.With("GPUWRAP_DIR="+lab.Store, "PATH="+c.Getenv("PATH"))
	// In a PID namespace of its own, the workstation cannot see whether a job still runs.
	holder := lab.hold(name, "hostname "+name+"; "+resolveOnlySelf, "--uts", "--mount", "--pid", "--fork",
		"--mount-proc", "--kill-child")
	spaces := fmt.Sprintf("/proc/%d/ns/", holder.PID)
	lab.Prefix = []string{
		"nsenter", "--net=" + c.network, "--uts=" + spaces + "uts", "--mount=" + spaces + "mnt",
		"--pid=" + spaces + "pid_for_children", "--", "env", "-C", lab.Dir,
	}

	listener, err := inNetwork(c.network, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
	Must(c.T, err)
	_, key := newKey(c.T)
	host := &SSHHost{Lab: lab, Name: name, Port: listener.Addr().(*net.TCPAddr).Port, cluster: c, holder: holder}
	host.serve(listener, key)
	c.Configure(fmt.Sprintf("Host %s\nHostName 127.0.0.1\nPort %d\nUser %s", name, host.Port, SSHUser))
	c.Write("ssh/known_hosts",
		c.Read("ssh/known_hosts")+knownhosts.Line([]string{listener.Addr().String()}, key.PublicKey())+"\n")
	return host
}

// Configure appends to ssh/config.
func (c *SSHCluster) Configure(lines string) { c.Write("ssh/config", c.Read("ssh/config")+lines+"\n") }

// MoveKeyToAgent starts a real agent, and returns the workstation with that agent as the only holder of the key.
func (c *SSHCluster) MoveKeyToAgent() *Lab {
	c.T.Helper()
	socket := c.Path("ssh/agent")
	c.Start(Tool(c.T, "", "ssh-agent"), "-D", "-a", socket)
	lab := c.With("SSH_AUTH_SOCK=" + socket)
	c.Await("the agent to take the key", func() bool { return lab.Try("ssh-add", c.Path("ssh/id")).Code == 0 })
	Must(c.T, os.Remove(c.Path("ssh/id")))
	return lab
}

// inNetwork makes a socket in another network namespace.
func inNetwork[T any](namespace string, open func() (T, error)) (socket T, err error) {
	runtime.LockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return socket, err
	}
	defer func() {
		if unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		_ = own.Close()
	}()
	other, err := os.Open(namespace)
	if err != nil {
		return socket, err
	}
	defer func() { _ = other.Close() }()
	if err := unix.Setns(int(other.Fd()), unix.CLONE_NEWNET); err != nil {
		return socket, err
	}
	return open()
}

// Contents maps each file under the store, hidden ones too, to what it holds.
func (l *Lab) Contents() map[string]string {
	contents := map[string]string{}
	_ = filepath.WalkDir(l.Store, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			data, err := os.ReadFile(path)
			Must(l.T, err)
			contents[strings.TrimPrefix(path, l.Store+string(filepath.Separator))] = string(data)
		}
		return nil
	})
	return contents
}
