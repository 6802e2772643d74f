package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/gpuwrap/gpuwrap/internal/parquetscan"
	"github.com/gpuwrap/gpuwrap/internal/progress"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Wanted says what to work out from the rows.
type Wanted struct {
	Shares, Hosts bool
	// Phases joins the phases of one name, so it suits a single run.
	Phases bool
	Series *Resolution
}

// Readings are what was wanted.
type Readings struct {
	// Shares sums up the rows that count.
	Shares map[ShareKey]Figures
	// Hosts is keyed by recording id, and Phases by name.
	Hosts  map[string]Host
	Phases map[string]Phase
	// Series has, for each run, a series for each attempt.
	Series [][]*series.Series
}

// Read works out all that is wanted of some runs that db was opened on, in one pass over their rows.
// It does without SQL, which took several times as long; the queries in testdata say what it must give.
func (db *DB) Read(selected []*runs.Run, wanted Wanted) (*Readings, error) {
	p := &plan{recordings: map[string]*recordingPlan{}, phases: map[string]*tally{}}
	readings := &Readings{Shares: map[ShareKey]Figures{}, Hosts: map[string]Host{}, Phases: map[string]Phase{}}
	for _, run := range selected {
		p.addRun(run, wanted)
		if wanted.Series != nil {
			readings.Series = append(readings.Series, p.addSeries(run, *wanted.Series))
		}
	}
	if err := db.scan(p, piecesOf(selected)); err != nil {
		return nil, err
	}
	for id, recording := range p.recordings {
		if recording.host != nil && recording.host.seen {
			readings.Hosts[id] = recording.host.host()
		}
		for uuid, share := range recording.shares {
			if share.tally != nil && share.tally.samples > 0 {
				readings.Shares[ShareKey{id, uuid}] = share.tally.figures()
			}
		}
	}
	for name, phase := range p.phases {
		if phase.samples > 0 {
			readings.Phases[name] = phase.phase()
		}
	}
	inParallel(len(p.tracks), func() func(int) { return func(i int) { p.tracks[i].finish() } })
	return readings, nil
}

// Shares sums up the rows that count, of all the runs.
func (db *DB) Shares() (map[ShareKey]Figures, error) {
	readings, err := db.Read(db.selected, Wanted{Shares: true})
	if err != nil {
		return nil, err
	}
	return readings.Shares, nil
}

// Series gives, for each of some runs that db was opened on, a series for each attempt.
func (db *DB) Series(selected []*runs.Run, resolution Resolution) ([][]*series.Series, error) {
	readings, err := db.Read(selected, Wanted{Series: &resolution})
	if err != nil {
		return nil, err
	}
	return readings.Series, nil
}

// plan says where each row goes.
type plan struct {
	recordings map[string]*recordingPlan
	phases     map[string]*tally
	tracks     []*trackSums
}

type recordingPlan struct {
	gpus   []record.GPU
	host   *hostTally
	shares map[string]*sharePlan // by UUID
	phases []phaseStart
}

type sharePlan struct {
	windows []runs.Window
	tally   *tally
	tracks  []*trackSums
	shift   record.Time
}

func (p *plan) addRun(run *runs.Run, wanted Wanted) {
	for _, m := range run.Members {
		p.recordings[m.RecordingID] = &recordingPlan{gpus: m.GPUs, shares: map[string]*sharePlan{}}
		if wanted.Hosts {
			p.recordings[m.RecordingID].host = &hostTally{}
		}
	}
	for _, share := range run.Shares() {
		shares, uuid := p.recordings[share.Member.RecordingID].shares, share.GPU().UUID
		if shares[uuid] == nil {
			shares[uuid] = &sharePlan{shift: share.Member.Shift}
		}
		if shares[uuid].windows = append(shares[uuid].windows, share.Windows...); wanted.Shares && len(share.Windows) > 0 {
			shares[uuid].tally = &tally{}
		}
	}
	if wanted.Phases {
		p.addPhases(run)
	}
}

// inParallel does so many tasks. Each thread gets its own worker.
func inParallel(tasks int, newWorker func() func(task int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(threads(), tasks) {
		workers.Go(func() {
			work := newWorker()
			for task := int(next.Add(1)) - 1; task < tasks; task = int(next.Add(1)) - 1 {
				work(task)
			}
		})
	}
	workers.Wait()
}

const manyTicks = 1 << 14

// piece is a file, or one of some equal parts of its row groups.
type piece struct {
	recording   *store.Recording
	file        *store.File
	part, parts int
}

func piecesOf(selected []*runs.Run) (pieces []piece) {
	for _, run := range selected {
		for _, m := range run.Members {
			for _, file := range m.Files {
				if len(file.Totals.GPUs) > 0 { // or else it has no rows
					pieces = append(pieces, piece{m.Recording, file, 0, 1})
				}
			}
		}
	}
	// A few large files are read in parts, to keep every thread busy.
	few := len(pieces) < 2*threads()
	for i, whole := range pieces {
		if few && whole.file.Sealed && whole.file.Totals.NextSeq-whole.file.FirstSeq > manyTicks {
			pieces[i].parts = threads()
			for part := 1; part < threads(); part++ {
				pieces = append(pieces, piece{whole.recording, whole.file, part, threads()})
			}
		}
	}
	return pieces
}

func (db *DB) scan(p *plan, pieces []piece) error {
	var rows int64
	for _, piece := range pieces {
		rows += rowsOf(piece.file) / int64(piece.parts)
	}
	task, failures := progress.Begin(db.ctx, "reading rows", rows), make([]error, len(pieces))
	defer task.End()
	inParallel(len(pieces), func() func(int) {
		s := &scanner{group: parquetscan.NewGroup(scannedColumns), task: task}
		return func(i int) {
			failures[i] = s.scanPiece(db.ctx, pieces[i], p.recordings[pieces[i].recording.RecordingID])
		}
	})
	if err := db.ctx.Err(); err != nil {
		return err
	}
	var damage DamageError
	for i, err := range failures {
		if errors.Is(err, store.ErrChanged) {
			return err
		} else if err != nil {
			damage.Problems = append(damage.Problems, store.Problem{Path: pieces[i].file.Path, Err: fmt.Errorf("its rows cannot be read: %w", err)})
		}
	}
	if len(damage.Problems) > 0 {
		return &damage
	}
	return nil
}

func rowsOf(file *store.File) (rows int64) {
	for _, gpu := range file.Totals.GPUs {
		rows += gpu.Samples
	}
	return rows
}

func (s *scanner) scanPiece(ctx context.Context, p piece, plan *recordingPlan) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return p.recording.ReadAsParquet(p.file, func(in io.ReaderAt, size int64) error {
		file, err := parquetscan.Open(in, size)
		if err != nil {
			return err
		}
		if file.Rows() != rowsOf(p.file) {
			return fmt.Errorf("there are %d, where its footer has %d", file.Rows(), rowsOf(p.file))
		}
		for number := p.part * file.Groups() / p.parts; number < (p.part+1)*file.Groups()/p.parts && err == nil; number++ {
			s.group.Load(file, number)
			err = s.scanGroup(plan)
			err = cmp.Or(s.group.Err(), err, ctx.Err())
			s.task.Advance(int64(s.group.Rows))
		}
		return err
	})
}
