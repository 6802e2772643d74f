package stacks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Under Yama's ptrace_scope 1, only an ancestor may open a process's memory, but anyone may read it through the
// descriptor. So the supervisor opens it for the recorder. A request is a PID, and a reply is an errno.
const (
	messageBytes       = 4
	supervisorPatience = 2 * time.Second
)

var errNoSupervisor = errors.New("the wrapper does not answer")

// ServeMemory opens the memory of the caller's descendants for the holder of the returned socket, until that closes.
func ServeMemory() (*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(ends[1]), "memory")
	link, err := connOf(os.NewFile(uintptr(ends[0]), "memory"))
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	go func() {
		defer func() { _ = link.Close() }()
		for serveOne(link) == nil {
		}
	}()
	return theirs, nil
}

// connOf takes over a socket.
func connOf(socket *os.File) (*net.UnixConn, error) {
	defer func() { _ = socket.Close() }()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	link, isUnix := conn.(*net.UnixConn)
	if !isUnix {
		return nil, errors.Join(errNoSupervisor, conn.Close())
	}
	return link, nil
}

func serveOne(link *net.UnixConn) error {
	request := make([]byte, messageBytes)
	if _, err := link.Read(request); err != nil {
		return err
	}
	var rights []byte
	fd, err := unix.Open(procPath(int(binary.NativeEndian.Uint32(request)), "mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer func() { _ = unix.Close(fd) }()
		rights = unix.UnixRights(fd)
	}
	errno, _ := errors.AsType[unix.Errno](err)
	_, _, err = link.WriteMsgUnix(binary.NativeEndian.AppendUint32(nil, uint32(errno)), rights, nil)
	return err
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// memoryClient is the recorder's end.
type memoryClient struct {
	link *net.UnixConn
	// owed is set while the reply to an earlier request is late, as it is when the job was suspended.
	owed bool
}

func (c *memoryClient) open(pid int) (*os.File, error) {
	if c.link == nil {
		return nil, errNoSupervisor
	}
	if c.owed {
		late, err := c.receive(time.Millisecond)
		if c.owed {
			return nil, err
		}
		_ = late.Close()
	}
	if _, err := c.link.Write(binary.NativeEndian.AppendUint32(nil, uint32(pid))); err != nil {
		return nil, errNoSupervisor
	}
	return c.receive(supervisorPatience)
}

func (c *memoryClient) receive(patience time.Duration) (*os.File, error) {
	reply, control := make([]byte, messageBytes), make([]byte, unix.CmsgSpace(4))
	_ = c.link.SetReadDeadline(time.Now().Add(patience))
	_, controlBytes, _, _, err := c.link.ReadMsgUnix(reply, control)
	c.owed = err != nil
	if err != nil {
		return nil, errNoSupervisor
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
	if err != nil || len(messages) == 0 {
		return nil, refusal(unix.Errno(binary.NativeEndian.Uint32(reply)))
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return nil, refusal(unix.EMFILE)
	}
	return os.NewFile(uintptr(fds[0]), "memory"), nil
}

func refusal(errno unix.Errno) error {
	if errors.Is(errno, os.ErrPermission) {
		return errors.New("its memory may not be read: it changed user, left the wrapper's tree, " +
			"or kernel.yama.ptrace_scope is above 1")
	}
	return fmt.Errorf("cannot open its memory: %w", errno)
}
