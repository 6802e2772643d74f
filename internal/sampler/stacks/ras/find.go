package ras

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

const (
	defaultPort     = 28028
	addressVariable = "NCCL_RAS_ADDR="
	stateListening  = 10
)

// Finder finds the socket on which a process's NCCL listens.
type Finder struct {
	inJob     func(pid int) bool
	listeners func() procfs.NetTCP
	refused   map[uint64]bool // by port
}

// NewFinder is for one look, since it reads the kernel's table of sockets only once.
func NewFinder(inJob func(pid int) bool) *Finder {
	return &Finder{inJob: inJob, listeners: sync.OnceValue(listListeners), refused: map[uint64]bool{}}
}

func listListeners() procfs.NetTCP {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	v4, _ := proc.NetTCP()  //nolint:staticcheck // the advised netlink would be one more dependency
	v6, _ := proc.NetTCP6() //nolint:staticcheck // likewise
	var listeners procfs.NetTCP
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == stateListening {
			listeners = append(listeners, socket)
		}
	}
	return listeners
}

// Find gives an address only if the process listens on it, and every other listener on that port is the job's too.
// All NCCL jobs on a node share the port, and the kernel hands a connection to any of them.
func (f *Finder) Find(pid int) (address string, found bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return "", false
	}
	own := socketsOf(process)
	if len(own) == 0 {
		return "", false
	}
	port := portOf(process)
	var others []uint64
	for _, listener := range f.listeners() {
		switch {
		case listener.LocalPort != port:
		case slices.Contains(own, listener.Inode):
			address = net.JoinHostPort(localHost(listener.LocalAddr), strconv.FormatUint(port, 10))
		default:
			others = append(others, listener.Inode)
		}
	}
	if address == "" || f.refused[port] {
		return "", false
	}
	f.refused[port] = !f.jobOwns(others)
	return address, !f.refused[port]
}

func localHost(bound net.IP) string {
	switch {
	case !bound.IsUnspecified():
		return bound.String()
	case bound.To4() != nil:
		return "127.0.0.1"
	default:
		return "::1"
	}
}

func portOf(process procfs.Proc) uint64 {
	environment, _ := process.Environ()
	for _, entry := range environment {
		if strings.HasPrefix(entry, addressVariable) {
			port, _ := strconv.ParseUint(entry[strings.LastIndexByte(entry, ':')+1:], 10, 16)
			return port
		}
	}
	return defaultPort
}

func socketsOf(process procfs.Proc) (inodes []uint64) {
	targets, _ := process.FileDescriptorTargets()
	for _, target := range targets {
		number, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:[")
		if inode, err := strconv.ParseUint(number, 10, 64); isSocket && err == nil {
			inodes = append(inodes, inode)
		}
	}
	return inodes
}

func (f *Finder) jobOwns(sockets []uint64) bool {
	if len(sockets) == 0 {
		return true
	}
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		held := socketsOf(process)
		isHeld := func(inode uint64) bool { return slices.Contains(held, inode) }
		if slices.ContainsFunc(sockets, isHeld) && f.inJob(process.PID) {
			sockets = slices.DeleteFunc(sockets, isHeld)
		}
	}
	return len(sockets) == 0
}
