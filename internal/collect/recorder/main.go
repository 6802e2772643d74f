package recorder

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/marks"
)

// Main is the recorder process. It returns when the job or the supervisor has ended.
func Main() error {
	ignoreSignals()
	relaxGC()
	_ = os.WriteFile("/proc/self/comm", []byte("gpuwrap-record"), 0)
	// Or the wrapper would adopt what a notify command leaves running, and stop it with the job.
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	socket := os.NewFile(linkFD, "supervisor")
	decoder := json.NewDecoder(socket)
	var plan Plan
	if err := decoder.Decode(&plan); err != nil {
		return errors.New(Argument + " is for gpuwrap's own use")
	}
	if plan.Hook != nil {
		if err := plan.Hook.becomeServiceAccount(); err != nil {
			return err
		}
	}
	ended, stops := make(chan record.End, 1), make(chan record.Stop, maxStops)
	go func() { ended <- readNews(decoder, plan, stops) }()
	var marksFile *os.File
	if plan.HasMarks {
		marksFile = os.NewFile(marksFD, "marks")
	}
	link := &link{encoder: json.NewEncoder(socket)}

	// Whatever hangs, the deadline below still ends this process.
	finished, jobEnd := make(chan struct{}), make(chan record.End, 1)
	go func() {
		defer close(finished)
		newSession(plan, link, marksFile).run(jobEnd, stops)
	}()
	end := <-ended
	jobEnd <- end
	limit := recorderLimit
	if end.ExitCode == nil {
		limit = orphanLimit
	}
	select {
	case <-finished:
	case <-time.After(limit):
		if !link.isDone() {
			link.sayLate()
			link.send(message{Done: true})
		}
	}
	return nil
}

// readNews passes on the requests to stop, and returns the job's end.
func readNews(decoder *json.Decoder, plan Plan, stops chan<- record.Stop) record.End {
	for {
		var next news
		switch {
		case decoder.Decode(&next) != nil: // the supervisor was killed
			end := record.End{At: plan.Anchor.Now()}
			marks.Remove(plan.MarksPath)
			return end
		case next.End != nil:
			return *next.End
		case next.Stop != nil && len(stops) < cap(stops):
			stops <- *next.Stop
		}
	}
}

// ignoreSignals lets the recorder outlast signals that a scheduler sends to every process. Go keeps those it needs.
func ignoreSignals() {
	kept := []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGURG, 32, 33}
	for number := unix.Signal(1); number <= 64; number++ {
		if !slices.Contains(kept, number) {
			signal.Ignore(number)
		}
	}
}

// link sends to the supervisor, from any goroutine.
type link struct {
	mutex   sync.Mutex
	encoder *json.Encoder
	done    atomic.Bool
}

func (l *link) send(m message) {
	if m.Done {
		l.done.Store(true)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_ = l.encoder.Encode(m) // with the supervisor gone there is nobody to tell
}

func (l *link) isDone() bool { return l.done.Load() }

func (l *link) say(topic, text string) { l.send(message{Say: &remark{topic, text}}) }

func (l *link) sayLate() {
	l.say("late", warning("the store was too slow to finish in time; what was recorded stays readable as a journal"))
}

func warning(text string) string { return fmt.Sprintf("gpuwrap: warning: %s", text) }
