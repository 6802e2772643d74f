package recorder

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks"
)

const (
	// After this many deaths the recorder leaves the driver alone, and only notes how the job ends.
	restartsWithDriver = 8
	maxRestarts        = restartsWithDriver + 3
	firstRestartDelay  = 50 * time.Millisecond
	// A recorder that lasted this long starts the count afresh.
	healthySpell = time.Hour
	maxRemarks   = 64
	maxStops     = 4
)

// Client is the supervisor's side: it keeps a recorder running, and prints what that has to say.
type Client struct {
	plan   Plan
	env    []string
	marks  *os.File
	orders orderExecutor

	end         record.End // valid once ended is closed
	lastRemarks []string   // likewise
	ended       chan struct{}
	stops       chan record.Stop
	pid         atomic.Int64
	running     atomic.Bool
	summary     atomic.Value // string
	asking      *int
	said        map[string]bool
	remarks     chan string
	finished    chan struct{}
}

// Launch starts the recorder beside the caller. overrides are NAME=VALUE settings from flags.
func Launch(plan Plan, overrides []string, marks *os.File) *Client {
	plan.HasMarks = marks != nil
	c := &Client{
		plan: plan, env: append(overrides, recorderEnv(os.Environ())...), marks: marks, said: map[string]bool{},
		orders: orderExecutor{job: plan.Job, policy: plan.Guard, seen: map[string]bool{}},
		ended:  make(chan struct{}), remarks: make(chan string, maxRemarks), finished: make(chan struct{}),
		stops: make(chan record.Stop, maxStops),
	}
	go c.keepRunning()
	go c.print()
	return c
}

// NoteStop passes on that the job was asked to end. It never blocks.
func (c *Client) NoteStop(signal unix.Signal) {
	if len(c.stops) < cap(c.stops) {
		c.stops <- record.Stop{At: c.plan.Anchor.Now(), Signal: int(signal)}
	}
}

// sendNews returns when the job has ended, or the recorder has gone.
func (c *Client) sendNews(encoder *json.Encoder, gone <-chan struct{}) {
	for {
		select {
		case stop := <-c.stops:
			_ = encoder.Encode(news{Stop: &stop})
		case <-c.ended:
			if len(c.stops) == 0 {
				_ = encoder.Encode(news{End: &c.end})
				return
			}
		case <-gone:
			return
		}
	}
}

// Finish tells the recorder how the job ended, and waits for it until a deadline. It returns the PID to reap.
func (c *Client) Finish(end record.End) (pid int) {
	c.end = end
	close(c.ended)
	select {
	case <-c.finished:
	case <-time.After(wrapperLimit):
		if c.running.Load() {
			_ = unix.Kill(int(c.pid.Load()), unix.SIGKILL)
		}
	}
	return int(c.pid.Load())
}

// recorderEnv drops the libraries that are meant for the job. The first of a name wins.
func recorderEnv(environ []string) []string {
	env := []string{"GOMAXPROCS=1"} // a second thread would only spin
	for _, entry := range environ {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "LD_AUDIT":
		case "LD_PRELOAD":
			libraries := strings.FieldsFunc(value, func(r rune) bool { return r == ':' || r == ' ' })
			libraries = slices.DeleteFunc(libraries, func(path string) bool {
				return !strings.HasPrefix(filepath.Base(path), "libnvidia-ml")
			})
			env = append(env, name+"="+strings.Join(libraries, ":"))
		default:
			env = append(env, entry)
		}
	}
	return env
}

// print has a goroutine to itself, since stderr may be a pipe that nobody reads.
func (c *Client) print() {
	defer close(c.finished)
	for remark := range c.remarks {
		printRemark(remark)
	}
	<-c.ended
	for _, remark := range c.lastRemarks {
		printRemark(remark)
	}
}

func printRemark(remark string) {
	_, _ = unix.Write(unix.Stderr, []byte(text.PrintableLines(remark)+"\n")) // os.Stderr would die of a broken pipe
}

// Warn has a warning of the supervisor's own printed last. Call it before Finish.
func (c *Client) Warn(message string) { c.lastRemarks = append(c.lastRemarks, warning(message)) }

// Summary is a hook's line about the whole job, if it was asked for one. Call it after Finish.
func (c *Client) Summary() string {
	summary, _ := c.summary.Load().(string)
	return summary
}

func (c *Client) say(r remark) {
	if c.plan.Hook != nil && r.Topic == guardTopic {
		c.plan.Hook.Guard.Tell(r.Text)
		return
	}
	if c.plan.Hook != nil && r.Topic == summaryTopic {
		c.summary.Store(r.Text)
		return
	}
	if !c.said[r.Topic] && len(c.said) < maxRemarks {
		c.said[r.Topic] = true
		c.remarks <- r.Text
	}
}

func (c *Client) keepRunning() {
	defer close(c.remarks)
	delay := firstRestartDelay
	for restarts := 1; ; restarts++ {
		began := time.Now()
		c.asking = nil
		done, err := c.runOnce()
		switch {
		case done:
			return
		case c.asking != nil: // bounded by the quarantine, which grows
			quarantined := map[int]Quarantine{}
			maps.Copy(quarantined, c.plan.Quarantined)
			quarantined[*c.asking] = quarantined[*c.asking].Again(c.plan.Anchor.Now())
			c.plan.Quarantined, restarts, delay = quarantined, restarts-1, firstRestartDelay
		case time.Since(began) > healthySpell:
			restarts, delay = 1, firstRestartDelay
		}
		if restarts > maxRestarts {
			c.say(remark{
				"gave up",
				warning(fmt.Sprintf("the recorder cannot run (%v); the job is unaffected, but is not recorded", err)),
			})
			return
		}
		c.plan.NoDriver = restarts > restartsWithDriver
		select {
		case <-time.After(delay):
			delay = min(delay*3, time.Minute)
		case <-c.ended:
			c.plan.NoDriver = c.plan.Facts != nil // there is only time to seal what there is
		}
	}
}

func (c *Client) runOnce() (done bool, err error) {
	link, err := c.spawn()
	if err != nil {
		return false, err
	}
	gone := make(chan struct{})
	defer func() {
		c.running.Store(false)
		close(gone)
		_ = link.Close()
	}()
	plan := c.plan
	go func() {
		encoder := json.NewEncoder(link)
		_ = encoder.Encode(plan) // a failure shows as the end of its messages
		c.sendNews(encoder, gone)
	}()
	for decoder := json.NewDecoder(link); ; {
		var m message
		switch {
		case decoder.Decode(&m) != nil:
			return done, errors.New("it keeps dying")
		case m.Say != nil:
			c.say(*m.Say)
		case m.Facts != nil:
			c.plan.Facts = m.Facts
		case m.Position != nil:
			c.plan.Position = m.Position
		case m.Order != nil:
			c.execute(*m.Order)
		case m.Asking != nil:
			c.asking = m.Asking
		case m.Done:
			done = true
		}
	}
}

// spawn gives the recorder a session of its own, out of reach of the terminal and of the job's process group.
func (c *Client) spawn() (*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(ends[1]) }()
	link := os.NewFile(uintptr(ends[0]), "recorder")
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, errors.Join(err, link.Close())
	}
	defer func() { _ = null.Close() }()
	files := []uintptr{null.Fd(), null.Fd(), null.Fd(), linkFD: uintptr(ends[1]), memoryFD: null.Fd()}
	if c.plan.Job != nil {
		memory, err := stacks.ServeMemory()
		if err != nil {
			return nil, errors.Join(err, link.Close())
		}
		defer func() { _ = memory.Close() }()
		files[memoryFD] = memory.Fd()
	}
	if c.marks != nil {
		files = append(files, c.marks.Fd())
	}
	if c.plan.Trace != nil && c.plan.Trace.Listener != nil {
		files = append(append(files, null.Fd())[:traceFD], c.plan.Trace.Listener.Fd())
	}
	defer lendTimerSlack()()
	// Not os/exec: the supervisor's one wait loop reaps every child.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"gpuwrap", Argument},
		&syscall.ProcAttr{Env: c.env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return nil, errors.Join(err, link.Close())
	}
	if c.plan.Job != nil {
		c.plan.Job.SetRecorder(pid)
	}
	c.pid.Store(int64(pid))
	c.running.Store(true)
	return link, nil
}
