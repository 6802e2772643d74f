package query

import (
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// The queries here need the stacks stream to be loaded, and then PlaceStacks. Their times are on the run's timeline.

// Capture is when and why a stack was taken.
type Capture struct {
	At      record.Time          `json:"captured_at"`
	Reason  record.CaptureReason `json:"reason"`
	WaitedS *float64             `json:"waited_s"`
}

// Stack is a row of the stacks stream.
type Stack struct {
	RecordingID string `json:"recording_id"`
	Capture
	PID          int                `json:"pid"`
	ParentPID    int                `json:"parent_pid"`
	Process      string             `json:"process"`
	Role         record.ProcessRole `json:"role"`
	WorkerRank   *int               `json:"worker_rank"`
	State        string             `json:"state"`
	WaitChannel  *string            `json:"wait_channel"`
	Python       *string            `json:"python"`
	Function     *string            `json:"function"`
	Location     *string            `json:"location"`
	Frames       []string           `json:"frames"`
	ThreadStates []string           `json:"thread_states"`
	ThreadFrames []string           `json:"thread_frames"`
	Problem      *string            `json:"problem"`
}

// NCCL is what NCCL's RAS said of the ranks.
type NCCL struct {
	Lagging []string `json:"lagging"`
	Dead    []string `json:"dead"`
}

// Place is somewhere in the job's code, and its share of some time.
type Place struct {
	Function  string  `json:"function"`
	Location  string  `json:"location"`
	TimePct   float64 `json:"time_pct"`
	Samples   int     `json:"samples"`
	OfSamples int     `json:"of_samples"`
}

// PlaceFilter chooses the samples for Places.
type PlaceFilter struct {
	Spans []record.Span
	// Recordings is empty for all.
	Recordings []string
	// WaitingOnly counts only the time in which GPUs waited. ByFile adds up the lines of a function.
	WaitingOnly, ByFile bool
	Limit               int
}

// microSpan is a span as SQL takes it.
type microSpan struct {
	From int64 `json:"from_us"`
	To   int64 `json:"to_us"`
}

func microsOf(span record.Span) microSpan { return microSpan{int64(span.From), int64(span.To)} }

// PlaceStacks puts the loaded run's stacks on its timeline.
func (db *DB) PlaceStacks() error {
	type recordingClock struct {
		ID    string `json:"recording_id"`
		Shift int64  `json:"shift_us"`
	}
	var clocks []recordingClock
	for _, recording := range db.data.Recordings {
		clocks = append(clocks, recordingClock{recording.ID, int64(recording.Shift)})
	}
	return db.CreateTable("internal.stack_clocks", table.Of(clocks))
}

// first is nil if a query gives no row.
func first[T any](db *DB, text string) (*T, error) {
	rows, err := collect[T](db, text)
	if len(rows) == 0 {
		return nil, err
	}
	return &rows[0], err
}

// LastCapture is the last in a span or, with none, the last sample. It is nil if there is neither.
func (db *DB) LastCapture(span record.Span) (*Capture, error) {
	return first[Capture](db, statement("stack_last", microsOf(span)))
}

// LastStacks gives each process's last stack in a span.
func (db *DB) LastStacks(span record.Span, workersOnly bool) ([]Stack, error) {
	return collect[Stack](db, statement("stack_moment", struct {
		microSpan
		WorkersOnly bool
	}{microsOf(span), workersOnly}))
}

// LastNCCL is nil unless NCCL found something amiss in the span.
func (db *DB) LastNCCL(span record.Span) (*NCCL, error) {
	return first[NCCL](db, statement("stack_nccl", microsOf(span)))
}

// Places says where the workers' time went, with the largest share first.
func (db *DB) Places(filter PlaceFilter) ([]Place, error) {
	spans := make([]microSpan, len(filter.Spans))
	for i, span := range filter.Spans {
		spans[i] = microsOf(span)
	}
	if err := db.CreateTable("internal.stack_spans", table.Of(spans)); err != nil {
		return nil, err
	}
	return collect[Place](db, statement("stack_places", filter))
}
