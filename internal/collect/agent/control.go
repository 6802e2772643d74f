package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/sampler/node"
)

const (
	// DefaultControlSocket takes orders from the agent's own user and from root.
	DefaultControlSocket = "/run/gpuagent/control.sock"
	orderTimeout         = 20 * time.Second
)

// Order is a release, or with Release false its end.
type Order struct {
	Release bool
	For     time.Duration // 0 for no limit
}

type reply struct{ Error string }

func listenForControl(ctx context.Context, path string, feed *node.Feed) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if other, err := net.Dial("unix", path); err == nil {
			_ = other.Close()
			return nil, fmt.Errorf("another agent listens on %s", path)
		}
		_ = os.Remove(path) // an agent that was killed left it
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go serveOrder(ctx, connection, feed)
		}
	}()
	return listener, nil
}

func serveOrder(ctx context.Context, connection net.Conn, feed *node.Feed) {
	defer func() { _ = connection.Close() }()
	var order Order
	err := errors.Join(connection.SetDeadline(time.Now().Add(orderTimeout)),
		json.NewDecoder(connection).Decode(&order))
	if err == nil && order.Release {
		err = feed.Release(ctx, order.For)
	} else if err == nil {
		err = feed.Resume(ctx)
	}
	var r reply
	if err != nil {
		r.Error = err.Error()
	}
	_ = json.NewEncoder(connection).Encode(r) // the client has left
}

// Send gives a running agent an order, and returns when it has been carried out.
func Send(socket string, order Order) error {
	connection, err := net.DialTimeout("unix", socket, orderTimeout)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission for %s; run this as root, or as the agent's user", socket)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no agent listens on %s; run this where gpuagent serve runs, with the same --control-socket",
			socket)
	case err != nil:
		return err
	}
	defer func() { _ = connection.Close() }()
	var r reply
	if err := errors.Join(connection.SetDeadline(time.Now().Add(orderTimeout)),
		json.NewEncoder(connection).Encode(order), json.NewDecoder(connection).Decode(&r)); err != nil {
		return fmt.Errorf("the agent did not answer: %w", err)
	}
	if r.Error != "" {
		return errors.New(r.Error)
	}
	return nil
}
