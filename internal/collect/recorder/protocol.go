// Package recorder is the wrapper's second process, which touches the driver and the store,
// and the supervisor's link to it.
package recorder

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/collect/guard"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/cupti"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Argument is the first argument with which gpuwrap runs itself as the recorder.
const Argument = "__record"

// The recorder's descriptors. It has none of the job's.
const (
	linkFD   = 3
	memoryFD = 4 // on which the supervisor opens the job's memory
	marksFD  = 5
	traceFD  = 6 // on which the job's processes connect
)

// The budget after the job's end. The wrapper promises to return within 3 s.
const (
	driverPatience   = time.Second             // for a driver that has not yet answered
	evidencePatience = 1200 * time.Millisecond // for the job's output and its scheduler
	sealPatience     = 2 * time.Second         // for the storage, which leaves time for the last lines
	minSealPatience  = 200 * time.Millisecond  // if a slow driver has used that up
	recorderLimit    = 2300 * time.Millisecond // the recorder gives up
	wrapperLimit     = 2500 * time.Millisecond // the supervisor gives up on it
	orphanLimit      = 800 * time.Millisecond  // the recorder gives up, if the supervisor was killed
)

// Plan is the supervisor's first message. Later ones are news.
type Plan struct {
	RecordingID string
	Anchor      clock.Anchor
	Command     []string
	Labels      map[string]string
	WrapperPID  int
	JobPID      int
	MarksPath   string
	HasMarks    bool
	StderrSize  int64            // before the job began
	Hook        *HookPlan        // nil in a wrapper
	Trace       *cupti.Injection // nil without --trace
	Job         Job              `json:"-"` // nil in a hook
	Guard       policy.Policy    `json:"-"`

	// Set when an earlier recorder died.
	Facts       *record.Facts
	Position    *store.Position
	NoDriver    bool
	Quarantined map[int]Quarantine // by the card's index
}

// news goes from the supervisor to the recorder, with one field set. The end comes last.
type news struct {
	Stop *record.Stop `json:",omitempty"`
	End  *record.End  `json:",omitempty"`
}

// message goes from the recorder to the supervisor, with one field set.
type message struct {
	Say      *remark         `json:",omitempty"`
	Facts    *record.Facts   `json:",omitempty"`
	Position *store.Position `json:",omitempty"`
	Order    *guard.Order    `json:",omitempty"`
	Asking   *int            `json:",omitempty"` // the card that the driver is being asked about
	Done     bool            `json:",omitempty"`
}

// remark is text for the job's stderr. Only the first with each Topic is printed.
type remark struct {
	Topic, Text string
}
