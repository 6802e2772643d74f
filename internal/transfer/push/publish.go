package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

// batchBytes is the most that a kill makes travel twice. It fits in one of a broker's batches.
const batchBytes = 512 << 10

// Broker takes a store's rows, events and facts as messages. It is called by one goroutine at a time,
// and fails with a remote.Error.
type Broker interface {
	ID() string
	Publish(ctx context.Context, messages []remote.Message) error
}

// NewPublisher is New for a broker. That cannot confirm what it holds, so options.DeleteAfter is ignored.
func NewPublisher(broker Broker, options Options) *Pusher {
	options.DeleteAfter = nil
	p := newPusher(broker.ID(), options)
	p.broker = broker
	return p
}

// published is what a broker has of a recording, besides its rows.
type published struct {
	Facts string `json:"facts,omitempty"` // a digest
	// EventsDigest is of the first so many Events.
	Events       int    `json:"events,omitempty"`
	EventsDigest string `json:"events_digest,omitempty"`
}

// publication sends one recording, in order.
type publication struct {
	*pass
	run       runDir
	recording *store.Recording
	batch     []remote.Message
	bytes     int
}

func (s *pass) publishRecording(ctx context.Context, run runDir, recording *store.Recording) {
	if len(recording.Files) == 0 {
		return
	}
	p := &publication{pass: s, run: run, recording: recording}
	s.request(ctx, p.keyOf(recording.Files[0]), func() error {
		err := p.publish(ctx)
		if errors.Is(err, store.ErrChanged) { // the next pass finds it under its new name
			s.count(func(t *Tally) { t.moved++ })
			return nil
		}
		return err
	})
}

func (p *publication) keyOf(file *store.File) string {
	return path.Join(p.run.key, filepath.Base(file.Path))
}

func (p *publication) publish(ctx context.Context) error {
	var damage error
	var whole []*store.File
	for _, file := range p.recording.Files {
		err := p.publishRows(ctx, file)
		_, fromBroker := errors.AsType[*remote.Error](err)
		switch {
		case err == nil:
			whole = append(whole, file)
		case fromBroker || errors.Is(err, store.ErrChanged):
			return err
		default: // the later files may be sound
			damage = fmt.Errorf("its recording's file %s: %w", text.Printable(filepath.Base(file.Path)), err)
			p.batch, p.bytes = nil, 0
		}
	}
	last := p.recording.Files[len(p.recording.Files)-1]
	if err := p.publishFacts(ctx, p.keyOf(last)); err != nil {
		return err
	}
	for _, file := range whole {
		// A kill changes no file, so the last one is looked at for as long as the job runs.
		if file == last && p.recording.Active() {
			p.count(func(t *Tally) { t.running++ })
		} else {
			p.markSent(file)
		}
	}
	return damage
}

// progress is how far a segment has been published, under its journal's name or its sealed one.
func (p *publication) progress(key string) note {
	n := note{Key: key, State: begun}
	for _, other := range p.cursor.notesOf(segmentOf(key)) {
		n.NextSeq = max(n.NextSeq, other.NextSeq)
		if other.Key == key || n.Published == (published{}) {
			n.Published = cmp.Or(other.Published, n.Published)
		}
	}
	return n
}

// markSent goes by the size and time from before the scan, so that a file which has grown since is read again.
func (p *publication) markSent(file *store.File) {
	key := p.keyOf(file)
	at := slices.IndexFunc(p.run.files, func(listed dataFile) bool { return listed.key == key })
	if at < 0 || p.cursor.has(key, p.run.files[at].info) {
		return
	}
	n, info := p.progress(key), p.run.files[at].info
	n.State, n.Size, n.Modified = sent, info.Size(), info.ModTime().UnixMicro()
	p.cursor.record(n)
}

func (p *publication) publishRows(ctx context.Context, file *store.File) error {
	n, facts := p.progress(p.keyOf(file)), &p.recording.Facts
	if file.Sealed {
		facts = &file.Facts
	}
	confirmBelow := func(seq int64) error {
		if err := p.flushBatch(ctx); err != nil || seq <= n.NextSeq {
			return err
		}
		n.NextSeq = seq
		p.cursor.record(n)
		return nil
	}
	err := file.VisitTicks(n.NextSeq, func(tick *record.Tick) error {
		for _, row := range tick.Rows {
			if row.GPU >= len(facts.GPUs) {
				return errors.New("a row is of a GPU that the recording does not list")
			}
			sample := record.Sample{Facts: facts, GPU: &facts.GPUs[row.GPU], Seq: tick.Seq, At: tick.At, Row: row}
			p.add(samplesTopic, sampleJSON(&sample))
		}
		if p.bytes < batchBytes {
			return nil
		}
		return confirmBelow(tick.Seq + 1)
	})
	if err != nil {
		return err
	}
	return confirmBelow(file.Totals.NextSeq)
}

// publishFacts sends the new events, and then the facts if they have changed.
func (p *publication) publishFacts(ctx context.Context, lastKey string) error {
	var before published
	for _, file := range p.recording.Files {
		before = cmp.Or(p.progress(p.keyOf(file)).Published, before)
	}
	events, eventsErr := eventsJSON(p.recording)
	facts, factsErr := runJSON(p.recording)
	if err := errors.Join(eventsErr, factsErr); err != nil {
		return err
	}
	now := published{Facts: digest(facts), Events: len(events), EventsDigest: digest(events...)}
	if now == before {
		return nil
	}
	if before.Events <= len(events) && before.EventsDigest == digest(events[:max(0, before.Events)]...) {
		events = events[max(0, before.Events):]
	}
	for _, event := range events {
		p.add(eventsTopic, event)
	}
	if now.Facts != before.Facts {
		if err := p.flushBatch(ctx); err != nil {
			return err
		}
		p.add(runsTopic, facts)
	}
	if err := p.flushBatch(ctx); err != nil {
		return err
	}
	n := p.progress(lastKey)
	n.Published = now
	p.cursor.record(n)
	return nil
}

func (p *publication) add(topic string, value []byte) {
	p.batch = append(p.batch, remote.Message{Topic: topic, Key: p.recording.RecordingID, Value: value})
	p.bytes += len(value)
}

func (p *publication) flushBatch(ctx context.Context) error {
	if len(p.batch) == 0 {
		return nil
	}
	if err := p.broker.Publish(ctx, p.batch); err != nil {
		return err
	}
	p.count(func(t *Tally) { t.Messages, t.Bytes = t.Messages+len(p.batch), t.Bytes+int64(p.bytes) })
	p.batch, p.bytes = nil, 0
	return nil
}
