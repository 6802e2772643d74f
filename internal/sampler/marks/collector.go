package marks

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
)

const (
	// collectPause is the least time between two looks at the job's file. The reserve must outlast it.
	collectPause = 20 * time.Millisecond
	// watchAfter spares short jobs an inotify instance, whose release would delay the wrapper's exit.
	watchAfter = time.Second
	// maxBacklog bounds the memory that marks take while no recorder reads them.
	maxBacklog = 16 << 20
)

// Collector is the supervisor's end of the marks. It keeps the job's file writable, whatever becomes of the
// recorder, and copies what the job writes there to a log, summed up and with times.
type Collector struct {
	// Path is for the job. It swallows marks if there is no room for them.
	Path string
	// Log is for the recorder's Reader. It is nil if it could not be made.
	Log *os.File

	anchor  clock.Anchor
	anyUser bool
	places  []string // not yet tried
	dropped atomic.Bool

	mutex      sync.Mutex
	readers    []*Reader         // oldest first; a process may keep an old file open
	reservedAt map[*Reader]int64 // each file's size when its reserve was renewed
	logSize    int64
	closed     bool
}

// NewCollector makes the file for one job. With anyUser, the job can still write to it after it has changed its user.
func NewCollector(anyUser bool) *Collector {
	c := &Collector{Path: os.DevNull, anchor: clock.Start(), anyUser: anyUser, places: places}
	c.reservedAt = map[*Reader]int64{}
	fd, err := unix.MemfdCreate("gpuwrap-marks", unix.MFD_CLOEXEC)
	if err != nil {
		c.dropped.Store(true)
		return c
	}
	c.Log = os.NewFile(uintptr(fd), "marks")
	c.Path = c.nextFile()
	return c
}

// nextFile returns the path of a new file in the next place that has room.
func (c *Collector) nextFile() string {
	for len(c.places) > 0 {
		file, err := createFile(c.places[0], c.anyUser)
		c.places = c.places[1:]
		if err == nil {
			c.readers = append(c.readers, NewReader(file, c.anchor))
			return file.Name()
		}
	}
	c.dropped.Store(true)
	return os.DevNull
}

// Dropped reports whether there came a time when no place had room for marks.
func (c *Collector) Dropped() bool { return c.dropped.Load() }

// Run collects until Close.
func (c *Collector) Run() {
	var changes *os.File
	for began := time.Now(); ; time.Sleep(collectPause) {
		if changes == nil && time.Since(began) > watchAfter {
			changes, began = newWatcher(), time.Now()
		}
		open, watched := c.step(changes)
		if !open {
			return
		}
		if watched {
			var events [4096]byte
			_, _ = changes.Read(events[:])
		}
	}
}

// newWatcher returns nil if the user has run out of inotify instances.
func newWatcher() *os.File {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "inotify")
}

// step reports in watched whether changes will tell of every later write.
func (c *Collector) step(changes *os.File) (open, watched bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.closed || len(c.readers) == 0 {
		return false, false
	}
	files := len(c.readers)
	watched = changes != nil && c.watch(changes)
	c.keepRoom()
	c.collect(false)
	c.keepRoom() // for what came meanwhile
	return true, watched && files == len(c.readers)
}

func (c *Collector) watch(changes *os.File) (ok bool) {
	connection, err := changes.SyscallConn()
	if err != nil {
		return false
	}
	_ = connection.Control(func(fd uintptr) {
		ok = true
		for _, reader := range c.readers {
			_, err := unix.InotifyAddWatch(int(fd), fmt.Sprint("/proc/self/fd/", reader.file.Fd()), unix.IN_MODIFY)
			ok = ok && err == nil
		}
	})
	return ok
}

// keepRoom renews the reserve of each file that has changed.
// When the newest has no more room, the job's path is led to another.
func (c *Collector) keepRoom() {
	full := false
	for _, reader := range c.readers {
		// Renewing counts as a write, so doing it every time would keep Run awake.
		size := reader.size()
		full = size != c.reservedAt[reader] && renewReserve(reader.file) != nil
		c.reservedAt[reader] = size
	}
	if full && !c.Dropped() {
		_ = redirect(c.Path, c.nextFile()) // if this fails, the reserve is all there is
	}
}

func (c *Collector) collect(last bool) {
	var lines []byte
	for _, reader := range c.readers {
		found, badLine := reader.read(c.anchor.Now(), last)
		for _, mark := range found {
			stampUS := c.anchor.MonotonicUS + int64(mark.StartedAt-c.anchor.Wall)
			if mark.Name != "" {
				lines = appendPhase(lines, stampUS, mark.Name)
			}
			if mark.Work != nil {
				lines = appendWork(lines, stampUS, min(*mark.Work, largestWork))
			}
		}
		if badLine != "" { // the recorder warns of it
			lines = append(append(lines, badLine...), '\n')
		}
	}
	if len(lines) == 0 {
		return
	}
	position, _ := c.Log.Seek(0, unix.SEEK_CUR) // the recorder's
	if c.logSize-position < maxBacklog {
		count, _ := c.Log.WriteAt(lines, c.logSize)
		c.logSize += int64(count)
	}
}

// Close collects all that the job has written, and deletes its files.
func (c *Collector) Close() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.closed = true
	c.collect(true)
	Remove(c.Path)
	for _, reader := range c.readers {
		Remove(reader.file.Name())
	}
}
