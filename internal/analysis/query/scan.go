package query

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// track is one GPU in one attempt, and the series that its buckets go in.
type track struct {
	run, attempt int // positions in the dataset
	holding      *dataset.Holding
	series       *series.Series
	values       *series.Track
}

// trackRow puts a share's rows in a track's buckets. Its times are on the recording's own clock.
type trackRow struct {
	Share    int   `json:"share"`
	Track    int   `json:"track"`
	Origin   int64 `json:"origin_us"`
	Step     int64 `json:"step_us"`
	Buckets  int   `json:"buckets"`
	HeldFrom int64 `json:"held_from_us"`
	HeldTo   int64 `json:"held_to_us"`
	Shift    int64 `json:"shift_us"`
	Schedule int   `json:"schedule"`
}

// scanOptions are cells.sql's parameters.
type scanOptions struct {
	Table string
	// Figures, Signals and Phases say what to keep. Without Signals, a share has one bucket.
	Figures, Signals, Phases bool
	// Between, unless it is nil, leaves out the rows that end outside it.
	Between *record.Span
	// PhaseSlot is a length of time with about one phase in it.
	PhaseSlot int64
}

// Thresholds gives the SQL the values that the live guard has too.
func (scanOptions) Thresholds() map[string]int {
	return map[string]int{
		"IdlePct": series.IdlePct, "LullPct": series.LullPct,
		"PowerCapBits": series.PowerCapBits, "ThermalBits": series.ThermalBits, "SlowdownBits": series.SlowdownBits,
	}
}

// AllSignals is for the SQL to range over.
func (scanOptions) AllSignals() []series.SignalInfo { return series.Signals[:] }

// Scan reads the rows that count, for Figures. With phases, it suits a single run.
func (db *DB) Scan(phases bool) error {
	var rows []trackRow
	for _, share := range db.data.Shares {
		if share.Counting == dataset.ByRows {
			rows = append(rows, db.trackRow(share.Number))
		}
	}
	return db.scanAll(rows, scanOptions{Phases: phases})
}

func (db *DB) trackRow(share int) trackRow {
	recording := &db.data.Recordings[db.data.Shares[share].Recording]
	return trackRow{
		Share: share, HeldFrom: int64(recording.Span.From), HeldTo: int64(recording.Span.To),
		Shift: int64(recording.Shift), Schedule: recording.Schedule,
	}
}

// trackRows numbers the tracks by their positions.
func (db *DB) trackRows(tracks []track) (rows []trackRow) {
	for number, t := range tracks {
		for _, share := range t.holding.Shares {
			row := db.trackRow(share)
			row.Track, row.Origin = number, int64(t.series.Start)-row.Shift
			row.Step, row.Buckets = t.series.Step.Microseconds(), t.series.Len
			rows = append(rows, row)
		}
	}
	return rows
}

// scanAll fills internal.cells, from which every figure and series comes.
func (db *DB) scanAll(rows []trackRow, options scanOptions) error {
	options.Table, options.Figures = "internal.cells", true
	if options.Phases {
		slot, err := db.loadPhases()
		if err != nil {
			return err
		}
		options.PhaseSlot = slot
	}
	if err := db.scan(rows, options); err != nil {
		return err
	}
	var miscounted int
	if err := db.sql.QueryRowContext(db.ctx, statement("check_counts", "")).Scan(&miscounted); err != nil {
		return err
	}
	if miscounted > 0 {
		return db.blameFiles(nil)
	}
	return nil
}

func (db *DB) scan(rows []trackRow, options scanOptions) error {
	return errors.Join(db.useTracks(rows), db.exec(statement("cells", options)))
}

// useTracks puts the views over just the files that have rows for some tracks.
func (db *DB) useTracks(rows []trackRow) error {
	tracked, wanted := map[int]bool{}, map[int]bool{}
	for _, row := range rows {
		tracked[row.Share] = true
	}
	for _, window := range db.data.Windows {
		if tracked[window.Share] {
			wanted[db.data.Shares[window.Share].Recording] = true
		}
	}
	if err := db.CreateTable("internal.tracks", table.Of(rows)); err != nil {
		return err
	}
	return db.useFiles(func(recording int) bool { return wanted[recording] })
}

// phaseRow is the part of a phase that lies in one slot of time. An equality on slots finds a row's phase
// without the sort that an ASOF join takes.
type phaseRow struct {
	Schedule int    `json:"schedule"`
	Slot     int64  `json:"slot"`
	From     int64  `json:"from_us"`
	To       int64  `json:"to_us"`
	Name     string `json:"phase"`
}

// loadPhases returns the length of a slot.
func (db *DB) loadPhases() (int64, error) {
	first, last := record.Time(1<<62), record.Time(0)
	for _, recording := range db.data.Recordings {
		first = min(first, recording.Span.From+recording.Shift)
		last = max(last, recording.Span.To+recording.Shift+1)
	}
	phases, counts := slices.Clone(db.data.Phases), map[int]int64{}
	slices.SortStableFunc(phases, func(a, b dataset.Phase) int {
		return cmp.Or(cmp.Compare(a.Schedule, b.Schedule), cmp.Compare(a.From, b.From))
	})
	for _, phase := range phases {
		counts[phase.Schedule]++
	}
	meanCount := max(1, int64(len(phases)/max(1, len(counts))))
	slot := max(time.Millisecond.Microseconds(), int64(last-first)/meanCount)
	var rows []phaseRow
	for i, phase := range phases {
		from, to := int64(max(phase.From, first)), int64(last)
		if i+1 < len(phases) && phases[i+1].Schedule == phase.Schedule {
			to = min(to, int64(phases[i+1].From))
		}
		for number := from / slot; number*slot < to; number++ {
			rows = append(rows, phaseRow{phase.Schedule, number, from, to, phase.Name})
		}
	}
	return slot, db.CreateTable("internal.phases", table.Of(rows))
}
