package pull

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/sftp"
)

const (
	// exitTimeout also bounds the wait for ssh's stderr, which a ControlPersist master may keep open.
	exitTimeout    = 2 * time.Second
	longestLine    = 4096
	statusNotFound = 127
)

// sshSource speaks SFTP through the user's own ssh, so that all of its configuration applies.
type sshSource struct {
	client   *sftp.Client
	root     string
	watchdog *watchdog
	stop     func() error
}

func (a sshAddress) Connect(ctx context.Context, options ConnectOptions) (Source, error) {
	ctx, kill := context.WithCancel(ctx)
	// Only the user's own command is shell text. The address stays in "$@".
	script := "exec env " + cmp.Or(strings.TrimSpace(options.SSHCommand), "ssh") + ` "$@"`
	command := exec.CommandContext(ctx, "/bin/sh",
		append([]string{"-c", script, "ssh"}, a.arguments(options.SSHOptions)...)...)
	// SIGTERM lets ssh restore the terminal if it is asking for a password.
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	stderr := &lineWriter{emit: options.Relay}
	command.Stderr, command.WaitDelay = stderr, exitTimeout
	stdin, inErr := command.StdinPipe()
	stdout, outErr := command.StdoutPipe()
	if err := cmp.Or(inErr, outErr, command.Start()); err != nil {
		kill()
		return nil, err
	}
	context.AfterFunc(ctx, func() { _, _ = stdin.Close(), stdout.Close() })
	s := &sshSource{root: a.dir, watchdog: newWatchdog(options.Timeout, kill)}
	s.stop = func() error {
		defer kill()
		defer stderr.flush()
		defer time.AfterFunc(exitTimeout, kill).Stop()
		_ = stdin.Close()
		return command.Wait()
	}
	// No deadline yet: a person may be typing a password.
	replies := &replyReader{in: stdout, watchdog: s.watchdog}
	var err error
	s.client, err = sftp.NewClientPipe(replies, stdin)
	if err != nil {
		return nil, whyNoSession(replies.first, s.stop())
	}
	return s, nil
}

func whyNoSession(received []byte, exit error) error {
	status, exited := errors.AsType[*exec.ExitError](exit)
	switch {
	case len(received) > 0:
		return fmt.Errorf("the host sent %q in place of SFTP; "+
			"its shell's start-up files must print nothing unless the shell is interactive", received)
	case exited && status.ExitCode() == statusNotFound:
		return errors.New(
			"ssh, or the host's SFTP server, was not found; install OpenSSH, or name another command with --ssh")
	case exit != nil:
		return fmt.Errorf("ssh opened no SFTP session (%w); check that sftp reaches this host", exit)
	default:
		return errors.New("ssh ended without opening an SFTP session; check that sftp reaches this host")
	}
}

// call makes one request, and tells a refusal from the end of the connection.
func call[T any](s *sshSource, request func() (T, error)) (T, error) {
	defer s.watchdog.await()()
	value, err := request()
	_, refused := errors.AsType[*sftp.StatusError](err)
	switch {
	case err == nil, refused, errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return value, err
	case err == io.EOF: //nolint:errorlint // a wrapped one is the connection's end, not a file's
		return value, err
	case s.watchdog.fired():
		return value, fmt.Errorf("%w: no answer for %s (see --timeout)", ErrDisconnected, s.watchdog.timeout)
	default:
		return value, ErrDisconnected
	}
}

func (s *sshSource) ReadDir(name string) ([]fs.FileInfo, error) {
	return call(s, func() ([]fs.FileInfo, error) { return s.client.ReadDir(s.path(name)) })
}

func (s *sshSource) Open(name string) (File, error) {
	file, err := call(s, func() (*sftp.File, error) { return s.client.Open(s.path(name)) })
	if err != nil {
		return nil, err
	}
	return sshFile{s, file}, nil
}

// path leaves the root as it was typed: cleaning a .. after a link would name another directory.
func (s *sshSource) path(name string) string {
	return strings.TrimSuffix(s.root, "/") + "/" + path.Clean(name)
}

func (s *sshSource) Close() error { return s.stop() }

type sshFile struct {
	source *sshSource
	file   *sftp.File
}

func (f sshFile) ReadAt(buffer []byte, offset int64) (int, error) {
	return call(f.source, func() (int, error) { return f.file.ReadAt(buffer, offset) })
}

func (f sshFile) Stat() (fs.FileInfo, error) { return call(f.source, f.file.Stat) }

func (f sshFile) Close() error {
	defer f.source.watchdog.await()()
	return f.file.Close()
}

// replyReader keeps the first bytes, which explain a failed start, and feeds the watchdog.
type replyReader struct {
	in       io.Reader
	watchdog *watchdog
	first    []byte
}

func (r *replyReader) Read(buffer []byte) (int, error) {
	n, err := r.in.Read(buffer)
	if r.first == nil {
		r.first = bytes.Clone(buffer[:n])
	}
	r.watchdog.heard()
	return n, err
}

// lineWriter hands on whole lines.
type lineWriter struct {
	emit    func(string)
	pending []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for _, b := range data {
		if b != '\n' {
			w.pending = append(w.pending, b)
		}
		if b == '\n' || len(w.pending) >= longestLine {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	if line := strings.TrimSpace(string(w.pending)); line != "" {
		w.emit(line)
	}
	w.pending = w.pending[:0]
}
