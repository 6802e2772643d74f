// Package dataset is what package runs hands to package query: some runs' files, and whose each row is.
// It is plain data, so that query calls nothing in the stages before it.
package dataset

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// Dataset numbers its runs, recordings and shares by their positions here. The JSON keys are SQL's columns.
type Dataset struct {
	Runs       []Run
	Files      []File
	Recordings []Recording
	Shares     []Share
	Windows    []Window
	Phases     []Phase
	// Attached are recordings that have only streams, and no Number.
	Attached []Recording
}

// File is Parquet whose bytes have been verified, and whose rows are all of the dataset's recordings.
type File struct {
	Path string
	// StorePath is the file to name if it cannot be read. Path may be a temporary copy.
	StorePath  string
	Rows       int64
	Recordings []int
}

// Run has its attempts in order.
type Run struct{ Attempts []Attempt }

// Attempt is one try at a run.
type Attempt struct {
	Number int
	Span   record.Span
	// Elapsed is the length of the attempts before it.
	Elapsed time.Duration
	// Holdings are in the order of the nodes' own GPUs.
	Holdings []*Holding
}

// Holding is all that one attempt's recordings have of one GPU. Its times are on the run's timeline.
type Holding struct {
	GPU            series.GPU
	Held, Measured []record.Span
	// Interval is the time between the rows that count most, or 0 if there are too few.
	Interval time.Duration
	Shares   []int
}

// Recording is what one wrapper wrote.
type Recording struct {
	Number  int     `json:"recording"`
	ID      string  `json:"recording_id"`
	Run     int     `json:"run"`
	RunID   string  `json:"run_id"`
	RunName *string `json:"run_name"`
	Attempt int     `json:"attempt"`
	// Shift takes the recording's own times onto the run's timeline.
	Shift record.Time `json:"-"`
	// Span is on the recording's own clock.
	Span record.Span `json:"-"`
	// Schedule says which of the dataset's phases it goes through.
	Schedule int `json:"schedule"`
	// HasHostStream is false where its host readings, if it has any, are only on its GPU rows.
	HasHostStream bool          `json:"has_host_stream"`
	Facts         *record.Facts `json:"-"`
}

// Counting says how a share's figures enter its run's.
type Counting string

// The ways in which a share counts.
const (
	// ByRows counts the rows that lie in the share's windows.
	ByRows Counting = "rows"
	// ByFooter counts the footer's sums, since all its rows count in full.
	ByFooter Counting = "footer"
	// Ignored is a GPU that was merely visible.
	Ignored Counting = "ignored"
)

// Share is one recording's view of one GPU.
type Share struct {
	Number    int      `json:"share"`
	Recording int      `json:"recording"`
	UUID      string   `json:"uuid"`
	Counting  Counting `json:"counting"`
	// Whole is set if all its rows lie in its windows.
	Whole bool `json:"whole"`
	// Sums are the footer's, of all its rows.
	record.Sums
}

// Window is time in which a share's rows count, on the recording's own clock.
type Window struct {
	Share int   `json:"share"`
	From  int64 `json:"from_us"`
	To    int64 `json:"to_us"`
	// OwnsCard is false where another slice of the same card carries its power and energy.
	OwnsCard bool `json:"owns_card"`
}

// Phase lasts until the next of its schedule. Its start is on the run's timeline.
type Phase struct {
	Schedule int
	Name     string
	From     record.Time
}

// ErrChanged means that a file went while it was read. Resolve the runs again.
var ErrChanged = store.ErrChanged

// Problem is a file, and what is wrong with it.
type Problem = store.Problem

// DamageError lists files whose footers are sound but whose rows cannot be read.
type DamageError struct{ Problems []Problem }

func (e *DamageError) Error() string { return e.Problems[0].String() }
