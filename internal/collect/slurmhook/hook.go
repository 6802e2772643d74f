// Package slurmhook records every GPU job from Slurm's Prolog and Epilog.
//
// The Prolog leaves a daemon for the job, which keeps a recorder running as the wrapper does.
// The Epilog finds the daemon by its socket, and tells it how the job ended.
package slurmhook

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/hpcjobs"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// StateDir holds the sockets and the log. It is root's alone, and empty after a reboot.
	StateDir = "/run/gpuwrap"
	// epilogPatience covers a question to the controller, the recorder's own deadline, and the summary.
	epilogPatience = 6 * time.Second
	maxLogBytes    = 1 << 20
	listenerFD     = 3
)

// request is what a hook tells a daemon. With no End, it asks the daemon to check that its job still exists.
type request struct {
	End *record.End
}

// job is the one that a hook was called for.
type job struct {
	env  envdetect.Env
	id   string
	node string
}

func thisJob() (job, error) {
	env := envdetect.ParseEnv(os.Environ())
	if env["SLURM_JOB_ID"] == "" || os.Geteuid() != 0 {
		return job{}, errors.New("this is for slurmd to run, as root; see contrib/slurm-prolog")
	}
	return job{env, env["SLURM_JOB_ID"], env["SLURMD_NODENAME"]}, nil
}

func (j job) name() string { return store.SafeName(j.node + "-" + j.id) }

func (j job) socket() string { return filepath.Join(StateDir, j.name()+".sock") }

// announce tells gpuagent whose the GPUs are.
func (j job) announce(gres envdetect.Gres) error {
	announced := hpcjobs.Job{ID: j.id, Variables: envdetect.Evidence(j.env), Gres: gres}
	return hpcjobs.Publish(hpcjobs.DefaultDir, j.name(), announced)
}

// forget removes what a job that has ended left behind.
func forget(socket string) {
	_ = os.Remove(socket)
	hpcjobs.Withdraw(hpcjobs.DefaultDir, strings.TrimSuffix(filepath.Base(socket), ".sock"))
}

// OpenLog opens the node's log of what went wrong in the hooks.
func OpenLog() (*os.File, error) {
	if err := os.MkdirAll(StateDir, 0o700); err != nil {
		return nil, err
	}
	path, flags := filepath.Join(StateDir, "hook.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(path, flags, 0o600)
}

// Prolog starts the job's daemon, by running this program with daemonArgs. It touches neither the driver nor the store.
func Prolog(log *os.File, daemonArgs ...string) error {
	j, err := thisJob()
	if err != nil {
		return err
	}
	// A daemon of an earlier attempt, or of another job, may have missed its Epilog.
	sockets, _ := filepath.Glob(filepath.Join(StateDir, "*.sock"))
	for _, socket := range sockets {
		var r request
		if socket == j.socket() {
			r.End = &record.End{}
		}
		tell(socket, r, 0)
	}
	if envdetect.HookGPUs(j.env) == "" {
		return nil
	}
	if settings, _ := config.Load(); settings.SiteDir == "" {
		return errors.New("no site_dir is set in /etc/gpuwrap/gpuwrap.conf, so nothing is recorded")
	}
	_ = os.Remove(j.socket())
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: j.socket()})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	inherited, err := listener.File()
	if err != nil {
		return err
	}
	leaveErr := leaveSlurmCgroups()
	// Start returns only once the daemon has left our session, so Slurm's clean-up after the Prolog cannot catch it.
	daemon := exec.Cmd{Path: "/proc/self/exe", Args: append([]string{"gpuwrap"}, daemonArgs...), Dir: "/", Stderr: log,
		ExtraFiles: []*os.File{inherited}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	return errors.Join(leaveErr, daemon.Start())
}

// Epilog ends the job's recording, if this node has one.
func Epilog() error {
	j, err := thisJob()
	if err != nil {
		return err
	}
	tell(j.socket(), request{End: endOf(j.env)}, epilogPatience)
	forget(j.socket())
	return nil
}

// tell sends a request, and waits so long for the daemon to hang up.
func tell(socket string, r request, wait time.Duration) {
	connection, err := net.DialTimeout("unix", socket, 200*time.Millisecond)
	if errors.Is(err, syscall.ECONNREFUSED) {
		// Its daemon is gone, unless another Prolog is between binding and listening.
		if info, err := os.Stat(socket); err == nil && time.Since(info.ModTime()) > time.Minute {
			forget(socket)
		}
	}
	if err != nil {
		return
	}
	defer func() { _ = connection.Close() }()
	if json.NewEncoder(connection).Encode(r) == nil && connection.SetReadDeadline(time.Now().Add(wait)) == nil {
		_, _ = connection.Read(make([]byte, 1))
	}
}
