package harness

import (
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gliderlabs/ssh"
	"github.com/pkg/sftp"
	gossh "golang.org/x/crypto/ssh"
)

// SSHHost has its own name, processes, cards and home directory, with the default store in it.
// Its Lab runs commands there without SSH.
type SSHHost struct {
	*Lab
	Name string
	Port int
	// Sent counts the bytes of all connections, and Jumps the connections that went on to another host.
	Sent, Jumps atomic.Int64

	cluster *SSHCluster
	holder  *Process
	mutex   sync.Mutex
	links   []*link
	next    fault
}

// fault ends or silences a connection once it has sent some bytes.
type fault struct {
	after int64 // 0 for never
	stall bool
}

// DropAfter cuts the next connection when the host has sent that many bytes.
func (h *SSHHost) DropAfter(bytes int64) { h.plan(fault{after: bytes}) }

// StallAfter leaves the next connection open and silent when the host has sent that many bytes.
func (h *SSHHost) StallAfter(bytes int64) { h.plan(fault{after: bytes, stall: true}) }

func (h *SSHHost) plan(next fault) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.next = next
}

// Drop cuts every connection. As under sshd with no terminal, their commands go on.
func (h *SSHHost) Drop() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, link := range h.links {
		_ = link.Close()
	}
}

// Crash kills every process of the host at once. Its files can still be pulled.
func (h *SSHHost) Crash() {
	Must(h.T, syscall.Kill(h.holder.PID, syscall.SIGKILL))
	h.holder.Wait()
}

type link struct {
	net.Conn
	host *SSHHost
	fault
	sent atomic.Int64
}

func (l *link) Write(data []byte) (int, error) {
	if l.after == 0 || l.sent.Add(int64(len(data))) <= l.after {
		l.host.Sent.Add(int64(len(data)))
		return l.Conn.Write(data)
	}
	if l.stall {
		return len(data), nil
	}
	// Closing with unread requests would reset the connection, and the client could lose what was sent.
	_ = l.Conn.(*net.TCPConn).CloseWrite()
	return len(data), nil
}

func (h *SSHHost) serve(listener net.Listener, key gossh.Signer) {
	server := &ssh.Server{
		HostSigners: []ssh.Signer{key},
		PublicKeyHandler: func(ctx ssh.Context, offered ssh.PublicKey) bool {
			return ctx.User() == SSHUser && ssh.KeysEqual(offered, h.cluster.userKey)
		},
		ConnCallback: func(_ ssh.Context, conn net.Conn) net.Conn {
			h.mutex.Lock()
			defer h.mutex.Unlock()
			accepted := &link{Conn: conn, host: h, fault: h.next}
			h.links, h.next = append(h.links, accepted), fault{}
			return accepted
		},
		Handler:           h.runCommand,
		SubsystemHandlers: map[string]ssh.SubsystemHandler{"sftp": h.serveFiles},
		ChannelHandlers:   map[string]ssh.ChannelHandler{"session": ssh.DefaultSessionHandler, "direct-tcpip": h.jump},
	}
	go func() { _ = server.Serve(listener) }()
	h.T.Cleanup(func() { _, _ = server.Close(), listener.Close() })
}

func (h *SSHHost) runCommand(session ssh.Session) {
	command := h.Command("sh", "-c", session.RawCommand())
	command.Stdout, command.Stderr = session, session.Stderr()
	stdin, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		_, _ = io.WriteString(session.Stderr(), err.Error()+"\n")
		_ = session.Exit(255)
		return
	}
	go func() {
		_, _ = io.Copy(stdin, session)
		_ = stdin.Close()
	}()
	_ = command.Wait()
	_ = session.Exit(command.ProcessState.ExitCode())
}

func (h *SSHHost) serveFiles(session ssh.Session) {
	if server, err := sftp.NewServer(session, sftp.ReadOnly(), sftp.WithServerWorkingDirectory(h.Dir)); err == nil {
		_ = server.Serve()
	}
}

// jump serves ProxyJump, within the cluster's network.
func (h *SSHHost) jump(_ *ssh.Server, _ *gossh.ServerConn, request gossh.NewChannel, _ ssh.Context) {
	var target struct {
		Host       string
		Port       uint32
		OriginHost string
		OriginPort uint32
	}
	if gossh.Unmarshal(request.ExtraData(), &target) != nil || target.Host != "127.0.0.1" {
		_ = request.Reject(gossh.Prohibited, "only the cluster's hosts")
		return
	}
	conn, err := inNetwork(h.cluster.network, func() (net.Conn, error) {
		return net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(int(target.Port)))
	})
	if err != nil {
		_ = request.Reject(gossh.ConnectionFailed, err.Error())
		return
	}
	channel, requests, err := request.Accept()
	if err != nil {
		_ = conn.Close()
		return
	}
	h.Jumps.Add(1)
	go gossh.DiscardRequests(requests)
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from)
		_, _ = conn.Close(), channel.Close()
	}
	go relay(conn, channel)
	relay(channel, conn)
}
