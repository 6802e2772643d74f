// Package pull copies runs from other stores into a local one. A transport only has to implement Source.
package pull

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

// Source is another store. Paths are relative to its root, which is ".". Its methods are called concurrently,
// and nothing that they return is trusted.
type Source interface {
	// ReadDir describes links as links.
	ReadDir(path string) ([]fs.FileInfo, error)
	Open(path string) (File, error)
	io.Closer
}

// File is an open file of a Source.
type File interface {
	io.ReaderAt
	io.Closer
	Stat() (fs.FileInfo, error)
}

// ErrDisconnected is in the errors of a Source that can do no more.
var ErrDisconnected = errors.New("the connection was lost")

// Address says where a Source is.
type Address interface {
	// Connect returns a Source that works until ctx ends.
	Connect(ctx context.Context, options ConnectOptions) (Source, error)
}

// ConnectOptions are the settings of all transports.
type ConnectOptions struct {
	// SSHCommand is a shell command that takes ssh's arguments.
	SSHCommand string
	// SSHOptions are lines of ssh_config.
	SSHOptions []string
	// Timeout is how long an open connection may keep a request waiting in silence. 0 is for ever.
	Timeout time.Duration
	// InstanceCredentials lets S3 ask the cloud for them.
	InstanceCredentials bool
	// Relay gets each line that the transport has for the user.
	Relay func(line string)
}

var urlScheme = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+]*)://`)

// ParseAddress picks the transport.
func ParseAddress(address string) (Address, error) {
	switch match := urlScheme.FindStringSubmatch(address); {
	case match == nil:
		return parseSCP(address)
	case match[1] == "ssh" || match[1] == "sftp":
		return parseSSHURL(address)
	case match[1] == "s3":
		bucket, err := remote.ParseBucket(address)
		return bucketAddress{bucket}, err
	case match[1] == "file":
		return parseFileURL(address)
	default:
		return nil,
			fmt.Errorf("%s is not supported; want [USER@]HOST:DIR, ssh://[USER@]HOST[:PORT]/DIR, "+
				"s3://BUCKET/PREFIX or file:///DIR", match[0])
	}
}
