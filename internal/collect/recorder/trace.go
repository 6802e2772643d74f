package recorder

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/cupti"
)

// lastWindowPatience is for windows that are still being read when the job has ended.
const lastWindowPatience = 400 * time.Millisecond

// traceRecorder is the session's part in --trace. The zero value receives nothing.
type traceRecorder struct {
	receiver *cupti.Receiver
	results  <-chan cupti.Result
	rows     []record.StreamRow // for the next tick
	heard    bool
}

func (s *session) startTrace() {
	switch injection := s.plan.Trace; {
	case injection == nil:
	case injection.Refusal != nil:
		s.takeTrace(cupti.Result{Event: injection.Refusal})
	default:
		s.trace.receiver = cupti.Receive(traceFD, s.plan.Anchor, s.settings.Trace.Window)
		s.trace.results = s.trace.receiver.Results
		s.trace.heard = s.plan.Facts != nil // an earlier recorder may have
	}
}

func (s *session) takeTrace(result cupti.Result) {
	s.trace.heard = true
	s.trace.rows = append(s.trace.rows, result.Rows...)
	if result.Event == nil {
		return
	}
	s.addEvent(*result.Event)
	warn := s.warnPerNode
	// Only one rank may have been too fast, or have started torch.profiler.
	if result.Event.Cause == record.CauseTraceBufferFull || result.Event.Cause == record.CauseTraceOtherProfiler {
		warn = s.warn
	}
	warn(string(result.Event.Cause), result.Event.Worded().Message)
}

// storeTrace stores a window at once, so that a kill cannot lose it.
func (s *session) storeTrace(result cupti.Result, open bool) {
	if !open {
		s.trace.results = nil
		return
	}
	s.takeTrace(result)
	if len(result.Rows) > 0 {
		s.storeCapture()
	}
}

func (s *session) readTrace(tick *record.Tick, last bool) {
	if last && s.trace.results != nil {
		s.finishTrace()
	}
	tick.Streams = append(tick.Streams, s.trace.rows...)
	s.trace.rows = nil
}

func (s *session) finishTrace() {
	s.trace.receiver.Stop()
	s.plan.Trace.Remove()
	patience := time.After(lastWindowPatience)
	for open := true; open; {
		var result cupti.Result
		select {
		case result, open = <-s.trace.results:
		case <-patience:
			open = false
		}
		if open {
			s.takeTrace(result)
		}
	}
	if !s.trace.heard {
		s.takeTrace(cupti.Result{Event: &record.Event{Cause: record.CauseTraceEmpty}})
	}
}
