package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// killPatience is how long after a deadline killed programs are waited for. One stuck in the driver never ends.
const killPatience = time.Second

// pin may start a command's first word, which is then a setting as in a shell.
const pin = "CUDA_VISIBLE_DEVICES="

// child is a program in a process group of its own. It writes to files, so nothing that outlives it can hold us up.
type child struct {
	log  string // without .out or .err
	pid  int
	done chan struct{}
	err  error
}

func (s *survey) start(log string, command ...string) *child {
	c := &child{log: s.path("logs", log), done: make(chan struct{})}
	stdout, outErr := os.Create(c.log + ".out")
	stderr, errErr := os.Create(c.log + ".err")
	defer func() { _, _ = stdout.Close(), stderr.Close() }()
	environment := s.environment()
	if strings.HasPrefix(command[0], pin) {
		environment, command = append(environment, command[0]), command[1:]
	}
	process := exec.Command(command[0], command[1:]...)
	process.Stdout, process.Stderr, process.Env = stdout, stderr, environment
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	c.err = errors.Join(outErr, errErr)
	if c.err == nil {
		c.err = process.Start()
	}
	if c.err != nil {
		close(c.done)
		return c
	}
	c.pid = process.Process.Pid
	go func() {
		c.err = process.Wait()
		close(c.done)
	}()
	return c
}

// environment drops the user's and the site's gpuwrap settings, so that the defaults are what is measured.
func (s *survey) environment() []string {
	kept := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GPUWRAP_") && !strings.HasPrefix(entry, "GPUWRAP_HOST_ROOT=")
	})
	return append(kept, "GPUWRAP_CONFIG="+os.DevNull, "PYTHONDONTWRITEBYTECODE=1")
}

func (s *survey) run(ctx context.Context, log string, command ...string) (string, error) {
	if ctx.Err() != nil {
		return "", errors.New("no time was left for it")
	}
	return s.start(log, command...).wait(ctx)
}

// wait returns what the program printed, even if it failed or had to be killed.
func (c *child) wait(ctx context.Context) (string, error) {
	var err error
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	if c.ended() {
		err = c.err
	} else {
		deadline, _ := ctx.Deadline()
		c.kill(time.Until(deadline) + killPatience)
		err = errors.New("it ran out of time and was killed")
	}
	if err != nil {
		err = fmt.Errorf("%w%s (logs/%s.err)", err, c.lastWords(), filepath.Base(c.log))
	}
	return c.output(), err
}

func (c *child) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *child) kill(patience time.Duration) {
	if c.ended() {
		return
	}
	_ = syscall.Kill(-c.pid, syscall.SIGKILL)
	select {
	case <-c.done:
	case <-time.After(min(patience, killPatience)):
	}
}

func (c *child) output() string {
	data, _ := os.ReadFile(c.log + ".out")
	return string(data)
}

// lastWords is the last line on stderr or, after a crash in Go, the last before the stack dump.
func (c *child) lastWords() string {
	data, _ := os.ReadFile(c.log + ".err")
	said, _, _ := strings.Cut(string(data), "SIGSEGV: ")
	said = strings.TrimSpace(said)
	if said == "" {
		return ""
	}
	return fmt.Sprintf(": %.300s", said[strings.LastIndexByte(said, '\n')+1:])
}
