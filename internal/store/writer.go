package store

import (
	"errors"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	queueLength  = 512
	startTimeout = 200 * time.Millisecond
	// syncPeriod, twice over, bounds what a node's crash loses.
	syncPeriod = 30 * time.Second
	// A segment is sealed after a day, or sooner if it grows too large to seal quickly when the job ends.
	defaultSegmentAge = 24 * time.Hour
	segmentRows       = 750_000
	rowsPerMark       = 50
)

// WriterOptions configure a Writer. The callbacks run on the Writer's goroutine.
type WriterOptions struct {
	Dir    string
	Spools []string // private node-local directories, tried in order when Dir fails
	Access *Access  // set when a service account records for a user
	Resume *Position
	// SegmentAge overrides the day after which a segment is sealed.
	SegmentAge time.Duration
	// OnPosition is told where the recording now goes, so that a successor can resume there.
	OnPosition func(Position)
	OnTrouble  func(Trouble)
}

// Position is the segment that a recording is being appended to.
type Position struct {
	Segment int    `json:"segment"`
	Spool   string `json:"spool,omitempty"` // empty for the store
}

// Trouble is a change in the store's health.
type Trouble struct {
	Err   error  // why the store failed; nil when it works again
	Spool string // where the data goes meanwhile; empty if there is nowhere
}

// Outcome is where a recording's data lies when the Writer closes.
type Outcome struct {
	Spool   string // set if some data is only in this spool
	Lost    error  // set if some data could be written nowhere
	SealErr error  // set if the data is in the store, but as a journal
}

// Writer stores one recording. Only Close waits for the storage, and never for long.
type Writer struct {
	options WriterOptions
	entries chan entry
	started chan struct{}
	closing chan struct{}
	outcome chan Outcome

	// The rest belongs to the Writer's goroutine.
	facts          record.Facts
	nextSeq        int64
	nextSegment    int
	current        *journal
	openedAt       time.Time
	weight         int // of the current segment, in rows
	backlog        backlog
	unsealed       []*journal // earlier segments, oldest first
	storeErr       error      // why the store is being avoided
	lost           error
	backgroundWork backgroundWork
}

type entry struct {
	facts *record.Facts
	tick  *record.Tick
	sync  bool
}

// NewWriter starts a recording, or resumes one.
func NewWriter(facts record.Facts, options WriterOptions) *Writer {
	if options.SegmentAge == 0 {
		options.SegmentAge = defaultSegmentAge
	}
	w := &Writer{options: options, facts: facts, backgroundWork: newBackgroundWork(),
		entries: make(chan entry, queueLength), started: make(chan struct{}), closing: make(chan struct{}),
		outcome: make(chan Outcome, 1)}
	go w.run()
	return w
}

// AwaitStart waits until the facts are in a journal, unless the storage is slow.
func (w *Writer) AwaitStart() {
	select {
	case <-w.started:
	case <-time.After(startTimeout):
	}
}

// SetFacts replaces the recording's facts. They must name a GPU before any row does.
func (w *Writer) SetFacts(facts record.Facts) { w.entries <- entry{facts: &facts} }

// Append takes over a tick, and gives it its seq. A tick is dropped sooner than wait.
func (w *Writer) Append(tick *record.Tick) {
	if len(w.entries) < queueLength*3/4 { // the rest is kept for facts
		w.entries <- entry{tick: tick}
	}
}

// Sync starts to write out what was appended, since on NFS other hosts see none of it before that.
func (w *Writer) Sync() {
	if len(w.entries) < queueLength*3/4 {
		w.entries <- entry{sync: true}
	}
}

// Hurry says that the job has ended, which shortens the Writer's timeout for the storage. Call it once.
func (w *Writer) Hurry() { close(w.closing) }

// Close seals the recording. The outcome arrives when that is done, or has failed.
func (w *Writer) Close() <-chan Outcome {
	close(w.entries)
	return w.outcome
}

func (w *Writer) store() place { return place{root: w.options.Dir, access: w.options.Access} }

func (w *Writer) run() {
	w.begin()
	close(w.started)
	syncDue := time.NewTicker(syncPeriod)
	defer syncDue.Stop()
	for {
		select {
		case e, open := <-w.entries:
			if !open {
				w.outcome <- w.finish()
				return
			}
			if !e.sync {
				w.write(e)
			} else if w.backgroundWork.syncing != w.current {
				w.startSync()
				syncDue.Reset(syncPeriod)
			}
		case <-syncDue.C:
			w.startSync()
		case <-w.backgroundWork.retry.C:
			w.startRepair()
		case report := <-w.backgroundWork.done:
			report()
		}
	}
}

func (w *Writer) begin() {
	if resume := w.options.Resume; resume != nil {
		w.resume(*resume)
	}
	if w.current == nil {
		w.openSegment()
	}
}

func (w *Writer) resume(from Position) {
	at := w.store()
	if from.Spool != "" {
		at = place{root: from.Spool, private: true}
	}
	type reopened struct {
		journal *journal
		nextSeq int64
	}
	facts := w.facts
	found, err := withTimeout(w.closing, func() (reopened, error) {
		j, nextSeq, err := reopenJournal(at, &facts, from.Segment)
		return reopened{j, nextSeq}, err
	}, func(late reopened) { late.journal.close() })
	if err != nil {
		// Start beyond any segment and seq that the dead recorder could have reached.
		w.nextSegment = from.Segment + 2 + len(w.options.Spools)
		w.nextSeq = max(0, time.Since(w.facts.StartedAt.UTC()).Milliseconds()) + 1000
		return
	}
	w.current, w.nextSeq, w.nextSegment, w.openedAt = found.journal, found.nextSeq, from.Segment+1, time.Now()
	if at.private {
		w.avoidStore(errors.New("it failed earlier"))
	}
	w.write(entry{facts: &facts})
	if w.current != nil && w.current.outdated {
		w.rotate()
	}
}

func (w *Writer) write(e entry) {
	var frame []byte
	if e.facts != nil {
		var err error
		frame, err = jsonFrame(frameFacts, e.facts)
		if err != nil {
			return
		}
		w.facts = *e.facts
	} else {
		if w.current != nil && (w.weight >= segmentRows || time.Since(w.openedAt) >= w.options.SegmentAge) {
			w.rotate()
		}
		e.tick.Seq = w.nextSeq
		w.nextSeq++
		w.weight += max(len(e.tick.Rows), len(e.tick.Streams)) + rowsPerMark*countNamed(e.tick.Marks)
		frame = tickFrame(e.tick)
		if w.backlog.add(e.tick.Seq, frame) && w.current == nil {
			w.lost = w.storeErr
		}
	}
	if j := w.current; j != nil {
		if err := doWithTimeout(w.closing, func() error { return j.append(frame) }); err != nil {
			w.abandon(err)
		}
	}
}

func countNamed(marks []record.Phase) (count int) {
	for _, mark := range marks {
		if mark.Name != "" {
			count++
		}
	}
	return count
}

// rotate moves on from a healthy segment.
func (w *Writer) rotate() {
	w.backlog.dropBelow(w.nextSeq)
	w.retire()
	w.openSegment()
	w.startRepair()
}

// abandon moves on from a segment that failed. Its successor repeats the ticks that were never synced.
func (w *Writer) abandon(err error) {
	if !w.current.place.private {
		w.avoidStore(err)
	}
	failed := w.current.place
	w.retire()
	w.openSegmentAvoiding(failed)
}

func (w *Writer) retire() {
	w.unsealed, w.current = append(w.unsealed, w.current), nil
}

func (w *Writer) avoidStore(err error) {
	w.storeErr = err
	w.backgroundWork.retryLater()
}

func (w *Writer) openSegment() { w.openSegmentAvoiding(place{}) }

// openSegmentAvoiding starts a segment in the store or, failing that, in the first spool that works.
func (w *Writer) openSegmentAvoiding(failed place) {
	if w.storeErr == nil {
		err := w.openSegmentIn(w.store())
		if err == nil {
			return
		}
		w.avoidStore(err)
	}
	for _, root := range w.options.Spools {
		if spool := (place{root: root, private: true}); spool != failed && w.openSegmentIn(spool) == nil {
			w.options.OnTrouble(Trouble{Err: w.storeErr, Spool: root})
			return
		}
	}
	w.options.OnTrouble(Trouble{Err: w.storeErr})
}

func (w *Writer) openSegmentIn(at place) error {
	facts, ticks := w.facts, w.backlog.joined()
	segment := Segment{Number: w.nextSegment, FirstSeq: w.backlog.firstSeq(w.nextSeq)}
	w.nextSegment++ // even after a failure, since a call that hangs may yet make its file
	j, err := withTimeout(w.closing, func() (*journal, error) {
		return createJournal(at, &facts, segment, ticks)
	}, (*journal).discard)
	if err != nil {
		return err
	}
	w.current, w.openedAt, w.weight = j, time.Now(), 0
	position := Position{Segment: segment.Number}
	if at.private {
		position.Spool = at.root
	}
	w.options.OnPosition(position)
	return nil
}
