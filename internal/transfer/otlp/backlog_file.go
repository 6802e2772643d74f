package otlp

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// storePatience is the longest that a store may hold up the sender's start or stop.
const storePatience = 10 * time.Second

var errStoreHangs = errors.New("the store does not answer")

// backlogFile keeps a copy of the backlog for the agent's next start, as a line of base64 for each export.
// A goroutine of its own does the I/O, so that a store that hangs holds up no export.
type backlogFile struct {
	path    string
	newest  chan backlog
	stopped chan struct{}
	trouble atomic.Pointer[error]
	// The file has the exports with numbers from first up to end.
	first, end int
	torn       bool // its last line may be incomplete
}

// openBacklogFile gives what an earlier agent left.
func openBacklogFile(path string) (*backlogFile, backlog) {
	f := &backlogFile{path: path, newest: make(chan backlog, 1), stopped: make(chan struct{}), torn: true}
	loaded, late := make(chan backlog), make(chan struct{})
	var err error
	go func() {
		defer close(f.stopped)
		var left backlog
		left, err = f.load()
		select {
		case loaded <- left:
		case <-late: // the file stays as it is, for the next start
			return
		}
		if err == nil {
			f.follow()
		}
	}()
	select {
	case left := <-loaded:
		f.trouble.Store(&err)
		return f, left
	case <-time.After(storePatience):
		close(late)
		f.trouble.Store(&errStoreHangs)
		return f, backlog{}
	}
}

func (f *backlogFile) load() (left backlog, err error) {
	// A store may be open to all, and what is in the file goes out under our login.
	in, err := atomicfile.OpenOwn(f.path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return left, nil
	} else if err != nil {
		return left, err
	}
	defer func() { _ = in.Close() }()
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, backlogBytes)
	for lines.Scan() {
		// A damaged export fails its checksum when its turn comes.
		export, _ := base64.StdEncoding.AppendDecode(nil, lines.Bytes())
		left.add(export)
	}
	f.end = left.end()
	return left, lines.Err()
}

// keep asks for the file to match a backlog, and does not wait.
func (f *backlogFile) keep(waiting backlog) {
	select {
	case <-f.newest:
	default:
	}
	f.newest <- waiting
}

func (f *backlogFile) follow() {
	var waiting backlog
	for waiting = range f.newest {
		// Writing all again once half has been sent keeps the cost of catching up linear.
		f.save(waiting, waiting.first-f.first > len(waiting.exports))
	}
	f.save(waiting, waiting.first > f.first)
}

func (f *backlogFile) save(waiting backlog, anew bool) {
	var err error
	switch {
	case len(waiting.exports) == 0 && f.first == f.end:
	case len(waiting.exports) == 0:
		if err = os.Remove(f.path); err == nil || errors.Is(err, fs.ErrNotExist) {
			err, f.first, f.end = nil, waiting.first, waiting.first
		}
	case anew || f.torn || f.end <= waiting.first:
		if err = f.replace(waiting.exports); err == nil {
			f.first, f.end, f.torn = waiting.first, waiting.end(), false
		}
	case f.end < waiting.end():
		err = f.extend(waiting.exports[f.end-waiting.first:])
		f.end, f.torn = waiting.end(), err != nil
	}
	f.trouble.Store(&err)
}

func (f *backlogFile) replace(exports [][]byte) error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	return atomicfile.Replace(f.path, func(out *os.File) error { return writeLines(out, exports) })
}

func (f *backlogFile) extend(exports [][]byte) error {
	out, err := atomicfile.OpenOwn(f.path, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	return errors.Join(writeLines(out, exports), out.Close())
}

func writeLines(out *os.File, exports [][]byte) error {
	buffered := bufio.NewWriter(out)
	for _, export := range exports {
		_, _ = buffered.Write(append(base64.StdEncoding.AppendEncode(nil, export), '\n')) // Flush reports it
	}
	return errors.Join(buffered.Flush(), out.Sync())
}

// close fails unless the file has all that waits.
func (f *backlogFile) close(waiting backlog) error {
	f.keep(waiting)
	close(f.newest)
	patience := storePatience
	if len(waiting.exports) == 0 {
		patience = lastExportTime
	}
	select {
	case <-f.stopped:
		return *f.trouble.Load()
	case <-time.After(patience):
		return errStoreHangs
	}
}

// withTrouble adds to a receiver's failure that the exports would not outlast a restart.
func (f *backlogFile) withTrouble(err error) error {
	if trouble := *f.trouble.Load(); trouble != nil {
		return fmt.Errorf("%w; exports wait in memory alone (%w), so give a --dir that can be written", err, trouble)
	}
	return err
}

func (f *backlogFile) fateOf(waiting backlog, closeErr error) string {
	count := text.Plural(len(waiting.exports), "export")
	if closeErr != nil {
		return fmt.Sprintf("%s, which cannot be kept: %v", count, closeErr)
	}
	return fmt.Sprintf("%s, kept in %s for the next start", count, f.path)
}
