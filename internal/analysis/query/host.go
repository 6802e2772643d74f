package query

import (
	"database/sql/driver"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/dataset"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// hostCells is the most buckets over all the recordings of an attempt.
const hostCells = 1 << 16

// Host is what a recording's processes used besides GPUs. A run's is the mean of its recordings', and their peak.
type Host struct {
	CPUPct     *float64 `json:"job_cpu_pct"`
	RSSPeakMiB *float64 `json:"job_rss_peak_mib"`
	ReadMBps   *float64 `json:"job_read_mbps"`
	WriteMBps  *float64 `json:"job_write_mbps"`
}

// HostUse sets a run's use of cores and memory against what it was given. sql/host_use.sql defines each figure.
type HostUse struct {
	// CPUsAllocated is over all nodes.
	CPUsAllocated    *float64 `json:"cpus_allocated"`
	CPUEfficiencyPct *float64 `json:"cpu_efficiency_pct"`
	// Memory is limited node by node, so these are of the one that came closest.
	MemLimitMiB *float64 `json:"mem_limit_mib"`
	MemPeakMiB  *float64 `json:"mem_peak_mib"`
}

// SumHosts comes after the host stream is loaded, and before the other methods here.
// inSamples takes in the recordings whose host readings are only on their GPU rows.
func (db *DB) SumHosts(inSamples bool) error { return db.exec(statement("host_sums", inSamples)) }

// Hosts has the levels OfRun and OfRecording.
func (db *DB) Hosts() (map[Part]Host, error) {
	rows, err := collect[struct {
		Part
		Host
	}](db, statement("hosts", ""))
	hosts := make(map[Part]Host, len(rows))
	for _, row := range rows {
		hosts[row.Part] = row.Host
	}
	return hosts, err
}

// HostUse is of the dataset's first run.
func (db *DB) HostUse() (HostUse, error) {
	type place struct {
		ID      string `json:"recording_id"`
		Attempt int    `json:"attempt"`
		Node    string `json:"node"`
		Step    string `json:"step_id"`
		Rank    int    `json:"task_rank"`
	}
	var places []place
	for _, r := range db.data.Recordings {
		if r.Run == 0 {
			places = append(places, place{r.ID, r.Attempt, r.Facts.Node, r.Facts.StepID, r.Facts.TaskRank})
		}
	}
	if err := db.CreateTable("internal.host_places", table.Of(places)); err != nil {
		return HostUse{}, err
	}
	rows, err := collect[HostUse](db, statement("host_use", ""))
	if err != nil {
		return HostUse{}, err
	}
	return rows[0], nil
}

// hostTrack puts a recording's host rows in buckets. Its times are on the recording's own clock.
type hostTrack struct {
	ID        string `json:"recording_id"`
	Recording int    `json:"recording"`
	Origin    int64  `json:"origin_us"`
	Step      int64  `json:"step_us"`
	Buckets   int    `json:"buckets"`
}

// hostRecordings gives, for each run and attempt, those with a host stream.
// A hook's is left out on a node that has a wrapper's, since it reads the same processes again.
func (db *DB) hostRecordings() [][][]*dataset.Recording {
	type place struct {
		run, attempt int
		node         string
	}
	wrapped := map[place]bool{}
	for _, r := range db.data.Recordings {
		if r.HasHostStream && r.Facts.Source != record.SourceHook {
			wrapped[place{r.Run, r.Attempt, r.Facts.Node}] = true
		}
	}
	all := make([][][]*dataset.Recording, len(db.data.Runs))
	for number, run := range db.data.Runs {
		all[number] = make([][]*dataset.Recording, len(run.Attempts))
	}
	for i := range db.data.Recordings {
		r := &db.data.Recordings[i]
		if !r.HasHostStream || r.Facts.Source == record.SourceHook && wrapped[place{r.Run, r.Attempt, r.Facts.Node}] {
			continue
		}
		isIts := func(attempt dataset.Attempt) bool { return attempt.Number == r.Attempt }
		position := slices.IndexFunc(db.data.Runs[r.Run].Attempts, isIts)
		all[r.Run][position] = append(all[r.Run][position], r)
	}
	return all
}

// AddHosts gives the series of ScanSeries their hosts.
func (db *DB) AddHosts(all [][]*series.Series) error {
	hosts := map[int]*series.Host{} // by recording
	var tracks []hostTrack
	for run, attempts := range db.hostRecordings() {
		for position, recordings := range attempts {
			s := all[run][position]
			for _, r := range recordings {
				h := newHost(s, r, max(minBuckets, hostCells/len(recordings)))
				hosts[r.Number], s.Hosts = h, append(s.Hosts, h)
				step := s.Step.Microseconds() * int64(h.Width)
				tracks = append(tracks, hostTrack{r.ID, r.Number, int64(s.Start - r.Shift), step, bucketsOf(h)})
			}
		}
	}
	if len(tracks) == 0 {
		return nil
	}
	if err := db.CreateTable("internal.host_tracks", table.Of(tracks)); err != nil {
		return err
	}
	return errors.Join(db.fillAllocations(hosts), db.fillHosts(hosts))
}

// newHost has at most so many buckets, and none shorter than the recording's interval.
func newHost(s *series.Series, r *dataset.Recording, most int) *series.Host {
	bucket := func(at record.Time) int { return min(s.Len-1, max(0, int((at+r.Shift).Sub(s.Start)/s.Step))) }
	return &series.Host{
		Facts: r.Facts, From: bucket(r.Span.From), To: bucket(r.Span.To) + 1,
		Width: max(1, (s.Len+most-1)/most, int(math.Round(r.Facts.IntervalS/s.Step.Seconds()))),
	}
}

func bucketsOf(h *series.Host) int { return (h.To + h.Width - 1) / h.Width }

func (db *DB) fillAllocations(hosts map[int]*series.Host) error {
	rows, err := collect[struct {
		Recording int `json:"recording"`
		series.Allocation
	}](db, statement("host_allocations", ""))
	for _, row := range rows {
		hosts[row.Recording].Allocation = row.Allocation
	}
	return err
}

func (db *DB) fillHosts(hosts map[int]*series.Host) error {
	err := db.each(statement("host_series", series.HostSignals), func(_ []string, row []driver.Value) error {
		h := hosts[int(row[0].(int64))]
		for signal, cell := range row[2:] {
			setKnown(&h.Values[signal], bucketsOf(h), int(row[1].(int64)), cell)
		}
		return nil
	})
	for _, h := range hosts {
		for signal, values := range h.Values {
			if !series.HostSignals[signal].IsSum() {
				bridge(values, 1)
			}
		}
	}
	return err
}

func setKnown(values *series.Values, length, bucket int, cell driver.Value) {
	value, known := cell.(float32)
	if !known {
		return
	}
	if *values == nil {
		*values = slices.Repeat(series.Values{float32(math.NaN())}, length)
	}
	(*values)[bucket] = value
}

// bridge fills gaps of up to so many buckets, which jitter or a long interval leaves, with the reading after them.
func bridge(values series.Values, longest int) {
	before := -1
	for b := range values {
		if !series.Known(values.At(b)) {
			continue
		}
		for gap := before + 1; before >= 0 && gap < b && b-before-1 <= longest; gap++ {
			values[gap] = values[b]
		}
		before = b
	}
}

// HostEnvelope has the host's signals over all the first run's recordings, in the buckets of one of its envelopes.
// A signal that was never known has the zero Band.
func (db *DB) HostEnvelope(grid *Envelope) (bands [series.HostSignalCount]Band, err error) {
	step, longestGap := time.Duration(math.Round(grid.StepS*1e6))*time.Microsecond, 1
	var tracks []hostTrack
	for position, recordings := range db.hostRecordings()[0] {
		attempt := db.data.Runs[0].Attempts[position]
		for _, r := range recordings {
			origin := attempt.Span.From.Add(-attempt.Elapsed) - r.Shift
			tracks = append(tracks, hostTrack{r.ID, r.Number, int64(origin), step.Microseconds(), grid.Len})
			longestGap = max(longestGap, int(r.Facts.Interval()/step))
		}
	}
	if err := db.CreateTable("internal.host_tracks", table.Of(tracks)); err != nil {
		return bands, err
	}
	parts := func(signal int) []*series.Values {
		return []*series.Values{&bands[signal].Low, &bands[signal].Mean, &bands[signal].High}
	}
	err = db.each(statement("host_envelope", series.HostSignals), func(_ []string, row []driver.Value) error {
		for i, cell := range row[1:] {
			setKnown(parts(i / 3)[i%3], grid.Len, int(row[0].(int64)), cell)
		}
		return nil
	})
	for signal := range bands {
		for _, values := range parts(signal) {
			if !series.HostSignals[signal].IsSum() {
				bridge(*values, longestGap)
			}
		}
	}
	return bands, err
}
