package record

import (
	"math"
	"slices"
)

// MaxEvents is how many events a recording keeps.
const MaxEvents = 200

// Event is something that happened to a recording. Set its Cause, and the fields that the table of causes
// names for it. Kind and Message follow from those. Code decides on the cause and the fields, never on the message.
type Event struct {
	At    Time   `json:"at"`
	Kind  string `json:"kind"`
	Cause Cause  `json:"cause"`
	UUID  string `json:"uuid,omitempty"`

	Code     int     `json:"code,omitempty"`
	GPUIndex int     `json:"gpu_index,omitempty"`
	Subject  string  `json:"subject,omitempty"`
	Value    float64 `json:"value,omitempty"`
	Expected float64 `json:"expected,omitempty"`
	Seconds  float64 `json:"seconds,omitempty"`
	EndedAt  Time    `json:"ended_at,omitempty"`
	// Action, DryRun and StopAtS describe a step of the guard's.
	Action  string  `json:"action,omitempty"`
	DryRun  bool    `json:"dry_run,omitempty"`
	StopAtS float64 `json:"stop_at_s,omitempty"`
	// Detail is free text for people, such as an error's.
	Detail string `json:"detail,omitempty"`

	Message string `json:"message"`
}

// The kinds of event, each of which has several causes.
const (
	EventDriver   = "driver"
	EventGap      = "gap"
	EventSensor   = "sensor"
	EventEnergy   = "energy"
	EventXid      = "xid"
	EventRecorder = "recorder"
	EventStorage  = "storage"
	EventPod      = "pod"
	EventGuard    = "guard"
	EventImport   = "import"
	EventTrace    = "trace"
)

// Worded fills in the kind and the message, unless the event has its message already.
func (e Event) Worded() Event {
	if e.Message != "" {
		return e
	}
	info := e.Cause.info()
	e.Kind, e.Message = info.kind, info.message(e)
	if math.IsNaN(e.Value) || math.IsInf(e.Value, 0) {
		e.Value = 0 // JSON cannot hold it
	}
	return e
}

func (e *Event) mask() {
	e.Subject, e.Detail, e.Message = MaskText(e.Subject), MaskText(e.Detail), MaskText(e.Message)
}

// AddEvent words, masks and keeps an event, and reports whether the facts changed.
// It drops a repeat, except of what can happen many times, and keeps to MaxEvents.
func (f *Facts) AddEvent(event Event) bool {
	if len(f.Events) > MaxEvents {
		return false
	}
	event = event.Worded()
	event.mask()
	same := func(old Event) bool {
		old.At = event.At
		return old == event
	}
	if !event.Cause.info().repeats && slices.ContainsFunc(f.Events, same) {
		return false
	}
	if len(f.Events) == MaxEvents {
		event = Event{At: event.At, Cause: CauseTooManyEvents}.Worded()
	}
	f.Events = append(f.Events, event)
	return true
}
