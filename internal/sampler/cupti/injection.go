package cupti

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Variable names the library that the CUDA driver loads.
const Variable = "CUDA_INJECTION64_PATH"

const dirPrefix = "gpuwrap-trace-"

var (
	// places are tried in order. Container runtimes on clusters share these with the host.
	places = []string{"/dev/shm", "/tmp", "/var/tmp"}
	// profilerVariables are set by Nsight Systems, Nsight Compute and Kineto's daemon mode.
	profilerVariables = []string{"NSYS_PROFILING_SESSION_ID", "NV_COMPUTE_PROFILER_PERFWORKS_DIR", "KINETO_USE_DAEMON"}
	profilerCommands  = []string{"nsys", "ncu", "nvprof", "compute-sanitizer", "cuda-gdb"}
)

// Injection is the library and the socket for one job.
type Injection struct {
	// Library is its path. It is empty if the job is not to be traced, and Refusal then says why.
	Library string
	Refusal *record.Event
	// Listener is for the recorder. The supervisor holds it, so that connections wait while that starts.
	Listener *os.File `json:"-"`

	lock *os.File
}

// Prepare writes the library for a command, unless that has a profiler already.
func Prepare(schedule config.Trace, command []string) *Injection {
	if profiler := otherProfiler(command); profiler != "" {
		return &Injection{Refusal: &record.Event{Cause: record.CauseTraceOtherProfiler, Subject: profiler}}
	}
	var problems []string
	for _, place := range places {
		injection := &Injection{}
		err := injection.create(place, schedule)
		if err == nil {
			return injection
		}
		injection.Remove()
		problems = append(problems, place+": "+err.Error())
	}
	detail := "the library cannot be written (" + strings.Join(problems, "; ") + ")"
	return &Injection{Refusal: &record.Event{Cause: record.CauseTraceFailed, Detail: detail}}
}

// otherProfiler does not count an outer gpuwrap, since the inner one is nearer to the job.
func otherProfiler(command []string) string {
	injected := os.Getenv(Variable)
	if injected != "" && !strings.Contains(injected, "/"+dirPrefix) {
		return Variable
	}
	for _, variable := range profilerVariables {
		if _, set := os.LookupEnv(variable); set {
			return variable
		}
	}
	if program := filepath.Base(command[0]); slices.Contains(profilerCommands, program) {
		return program
	}
	return ""
}

// create gives the files a name that no other user can learn. The job may carry the variable to another node,
// where anyone who knew the name could put a library there.
func (i *Injection) create(place string, schedule config.Trace) error {
	dir, err := privateDir(place)
	if err != nil {
		return err
	}
	sweep(dir)
	i.Library = filepath.Join(dir, rand.Text()+".so")
	library, err := newImage(schedule, socketOf(i.Library)).link()
	if err != nil {
		return err
	}
	if err := os.WriteFile(i.Library, library, 0o400); err != nil {
		return err
	}
	i.lock, err = os.Open(i.Library)
	if err != nil {
		return err
	}
	_ = unix.Flock(int(i.lock.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	i.Listener = os.NewFile(uintptr(fd), "trace")
	return errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: socketOf(i.Library)}), unix.Listen(fd, unix.SOMAXCONN))
}

func socketOf(library string) string { return strings.TrimSuffix(library, ".so") + ".socket" }

func privateDir(place string) (string, error) {
	var mount unix.Statfs_t
	if err := unix.Statfs(place, &mount); err != nil {
		return "", err
	}
	if mount.Flags&unix.ST_NOEXEC != 0 {
		return "", errors.New("it is mounted noexec")
	}
	dir := filepath.Join(place, fmt.Sprint(dirPrefix, os.Geteuid()))
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() || info.Mode().Perm() != 0o700 {
		return "", fmt.Errorf("%s is not a directory of this user's alone", dir)
	}
	return dir, nil
}

// sweep deletes the files of wrappers that were killed. A new one may not be locked yet.
func sweep(dir string) {
	libraries, _ := filepath.Glob(dir + "/*.so")
	for _, library := range libraries {
		file, err := os.Open(library)
		if err != nil {
			continue
		}
		info, err := file.Stat()
		old := err == nil && time.Since(info.ModTime()) > time.Minute
		if old && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			(&Injection{Library: library}).Remove()
		}
		_ = file.Close()
	}
}

// Variables are for the job's environment. A nil Injection has none.
func (i *Injection) Variables() []string {
	if i == nil || i.Library == "" {
		return nil
	}
	return []string{Variable + "=" + i.Library}
}

// Remove deletes the files, if there are any.
func (i *Injection) Remove() {
	if i != nil && i.Library != "" {
		_ = os.Remove(socketOf(i.Library))
		_ = os.Remove(i.Library)
	}
}
