package pull

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"

	"golang.org/x/sys/unix"
)

// localAddress is a directory of this machine, such as the one that an HTTP receiver fills.
type localAddress string

func parseFileURL(address string) (Address, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host != "" || parsed.Path == "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return nil, errors.New("want file:///DIR, with %, ? and # in DIR percent-encoded")
	}
	return localAddress(parsed.Path), nil
}

func (a localAddress) Connect(context.Context, ConnectOptions) (Source, error) {
	root, err := os.OpenRoot(string(a))
	if err != nil {
		return nil, err
	}
	return localSource{root}, nil
}

type localSource struct{ root *os.Root }

func (s localSource) ReadDir(name string) ([]fs.FileInfo, error) {
	dir, err := s.root.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	return dir.Readdir(0)
}

func (s localSource) Open(name string) (File, error) {
	file, err := s.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (s localSource) Close() error { return s.root.Close() }
