package store

import (
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/retry"
)

const probeBytes = 64 << 10

// backgroundWork is the Writer's slow work, which runs beside it: one sync and one repair at a time.
// Each reports by sending a function for the Writer's goroutine to run.
type backgroundWork struct {
	done      chan func()
	syncing   *journal
	repairing bool
	retry     *time.Timer
	backoff   *retry.Backoff
}

func newBackgroundWork() backgroundWork {
	timer := time.NewTimer(time.Hour)
	timer.Stop()
	return backgroundWork{
		done: make(chan func(), 2), retry: timer, backoff: retry.Local(time.Second, time.Minute, 1.25),
	}
}

func (b *backgroundWork) retryLater() { b.retry.Reset(b.backoff.NextBackOff()) }

func (w *Writer) startSync() {
	j, upTo := w.current, w.nextSeq
	if j == nil {
		return
	}
	if w.backgroundWork.syncing == j {
		w.abandon(errHung)
		return
	}
	w.backgroundWork.syncing = j
	go func() {
		err := j.sync()
		w.backgroundWork.done <- func() {
			if j != w.current {
				return
			}
			w.backgroundWork.syncing = nil
			if err != nil {
				w.abandon(err)
			} else {
				w.backlog.dropBelow(upTo)
			}
		}
	}()
}

// startRepair takes one step towards having every finished segment sealed in the store.
func (w *Writer) startRepair() {
	switch {
	case w.backgroundWork.repairing:
	case w.storeErr != nil:
		at, facts := w.store(), w.facts
		w.repair(func() error { return probe(at, facts.User, facts.RunID) }, w.returnToStore)
	case len(w.unsealed) > 0 && w.current != nil:
		j, seal := w.unsealed[0], w.sealer(w.unsealed[0], w.store())
		w.repair(func() error {
			defer releaseMemory()
			return seal()
		}, func() { w.forget(j) })
	}
}

// releaseMemory gives back what a seal took. The compressor is pooled, so it outlives one collection.
func releaseMemory() {
	runtime.GC()
	debug.FreeOSMemory()
}

func (w *Writer) repair(work func() error, then func()) {
	w.backgroundWork.repairing = true
	go func() {
		err := work()
		w.backgroundWork.done <- func() {
			w.backgroundWork.repairing = false
			if err != nil {
				w.backgroundWork.retryLater()
				if w.current == nil {
					w.openSegment()
				}
				return
			}
			then()
			w.startRepair()
		}
	}()
}

func (w *Writer) returnToStore() {
	w.storeErr = nil
	if w.current != nil {
		w.backlog.dropBelow(w.nextSeq)
		w.retire()
	}
	w.openSegment()
	if w.storeErr == nil {
		w.options.OnTrouble(Trouble{})
	}
}

// probe proves that a place takes data, not merely names.
func probe(at place, user, runID string) error {
	dir, err := at.openRun(user, runID)
	if err != nil {
		return err
	}
	defer dir.close()
	file, name, err := dir.createTemp()
	if err != nil {
		return err
	}
	defer dir.remove(name)
	_, err = file.Write(make([]byte, probeBytes))
	return withoutPath(errors.Join(err, syncFile(file), file.Close()))
}

// sealer returns a call that turns a finished segment into Parquet. It may run on any goroutine.
func (w *Writer) sealer(j *journal, into place) func() error {
	facts, limit := w.facts, int64(noLimit)
	segments := append(slices.Clone(w.unsealed), w.current)
	if next := segments[slices.Index(segments, j)+1]; next != nil {
		limit = next.FirstSeq
	}
	return func() error {
		if limit > j.FirstSeq { // or else its successor has all its ticks
			if err := j.seal(into, &facts, limit); err != nil {
				return err
			}
		}
		j.discard()
		return nil
	}
}

func (w *Writer) forget(j *journal) {
	w.unsealed = slices.DeleteFunc(w.unsealed, func(other *journal) bool { return other == j })
}

// finish seals what is left, in the store if it can.
func (w *Writer) finish() Outcome {
	w.awaitRepair()
	if w.storeErr != nil && !errors.Is(w.storeErr, errHung) {
		at, facts := w.store(), w.facts
		w.storeErr = doWithTimeout(w.closing, func() error { return probe(at, facts.User, facts.RunID) })
	}
	if w.current == nil {
		w.openSegment()
		if w.current == nil {
			return Outcome{Lost: w.storeErr}
		}
	}
	w.retire()
	outcome := Outcome{Lost: w.lost}
	// The limits are fixed first: a segment's successor may be gone by its turn.
	segments := slices.Clone(w.unsealed)
	toStore, toSpool := make([]func() error, len(segments)), make([]func() error, len(segments))
	for i, j := range segments {
		toStore[i], toSpool[i] = w.sealer(j, w.store()), w.sealer(j, w.spoolFor(j))
	}
	for i, j := range segments {
		if i == 0 && w.backgroundWork.repairing && w.storeErr == nil {
			continue // still being sealed
		}
		err := w.storeErr
		if err == nil {
			err = toStore[i]()
			if err == nil {
				continue
			}
		}
		switch {
		case j.place.private:
			_ = toSpool[i]() // a journal can be brought in too
			outcome.Spool = j.place.root
		case errors.Is(err, errHung) || j.visible():
			outcome.SealErr = err
		case toSpool[i]() == nil:
			outcome.Spool = w.spoolFor(j).root
		default:
			outcome.Lost = err
		}
	}
	return outcome
}

// awaitRepair gives repairs in progress a moment to end.
func (w *Writer) awaitRepair() {
	timeout := time.After(closingTimeout)
	for w.backgroundWork.repairing && !errors.Is(w.storeErr, errHung) {
		select {
		case report := <-w.backgroundWork.done:
			report()
		case <-timeout:
			return
		}
	}
}

func (w *Writer) spoolFor(j *journal) place {
	if j.place.private || len(w.options.Spools) == 0 {
		return j.place
	}
	return place{root: w.options.Spools[0], private: true}
}
