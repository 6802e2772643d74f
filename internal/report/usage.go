package report

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/wire"
)

// usageRevision must go up when the rules, or the encoding here, change. Compacted runs are then read again.
const usageRevision = 2

// One scan takes at most this many buckets and recordings, unless a single run has more.
const batchCells, batchRecordings = 1 << 18, 1000

// runUsage is all that fleet needs of a run. It depends on no other run and no period, so compaction can keep it.
type runUsage struct {
	// holdings come from footers, and the rest from rows.
	holdings []holding
	attempts []attemptUsage

	spans     []record.Span // these three hold the elements of the lists above, and are used again by decode
	tracks    []trackUsage
	stretches []stretch
}

// holding is one GPU over the whole run. Of a card's slices, only the first has the time in which its energy was read.
type holding struct {
	uuid, card              string
	held, powered, measured []record.Span
}

type attemptUsage struct {
	span   record.Span
	tracks []trackUsage
	flags  []flag
}

// trackUsage is one GPU in one attempt.
type trackUsage struct {
	holding    int
	name, node string
	number     int
	hasEnergy  bool
	stretches  []stretch
}

// flag is a finding against a card.
type flag struct {
	kind     diagnose.Kind
	track    int
	detail   string
	hardware bool
}

// Basis tells whether the usage in an index was worked out as it would be now.
type Basis string

// BasisOf is for some thresholds.
func BasisOf(limits diagnose.Thresholds) Basis {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, usageRevision, limits, diagnose.Kinds, query.Fine)
	return Basis(hash.Sum(nil))
}

// Holds is false for an entry with no usage.
func (b Basis) Holds(entry *runs.Entry) bool {
	return len(entry.Usage) >= len(b) && entry.Usage[:len(b)] == string(b)
}

// readUsage reads the runs' rows as show does, and gives each one's usage, encoded.
func readUsage(ctx context.Context, selected []*runs.Run, limits diagnose.Thresholds) (all []string, err error) {
	basis := BasisOf(limits)
	for from, to := 0, 0; from < len(selected); from = to {
		for cells, recordings := 0, 0; to < len(selected) && cells < batchCells && recordings < batchRecordings; to++ {
			cells, recordings = cells+cellsOf(selected[to]), recordings+len(selected[to].Members)
		}
		db, err := query.Open(ctx, selected[from:to])
		if err != nil {
			return nil, err
		}
		readings, err := db.Series(selected[from:to], query.Fine)
		if db.Close(); err != nil {
			return nil, err
		}
		for i, run := range selected[from:to] {
			all = append(all, usageOf(run, readings[i], limits).encode(basis))
		}
	}
	return all, nil
}

func cellsOf(run *runs.Run) (cells int) {
	for _, m := range run.Members {
		cells += len(m.GPUs) * min(query.Fine.Buckets, int(run.Span().Duration().Seconds()/max(m.IntervalS, 0.001)))
	}
	return min(cells, query.Fine.Cells)
}

// usageOf leaves out the attempts if there are no readings.
func usageOf(run *runs.Run, readings []*series.Series, limits diagnose.Thresholds) *runUsage {
	u, positions := &runUsage{}, map[string]int{}
	held, measured, powered := spansOf(run, heldSpans), spansOf(run, measuredSpans), spansOf(run, poweredSpans)
	for _, m := range run.Members {
		for _, gpu := range m.GPUs {
			if _, seen := positions[gpu.UUID]; !seen && held[gpu.UUID] != nil {
				positions[gpu.UUID] = len(u.holdings)
				u.holdings = append(u.holdings, holding{gpu.UUID, gpu.Card(), held[gpu.UUID], powered[gpu.Card()], measured[gpu.UUID]})
				delete(powered, gpu.Card())
			}
		}
	}
	for i, attempt := range run.Attempts()[:len(readings)] {
		findings := Examine(run, attempt, readings[i], limits).Findings
		a, losses, byUUID := attemptUsage{span: attempt.Span}, lossesByTrack(findings), map[string]int{}
		for at, track := range readings[i].Tracks {
			byUUID[track.UUID] = at
			a.tracks = append(a.tracks, trackUsage{positions[track.UUID], track.Name, track.Node, track.Number, track.Values[series.Energy] != nil,
				stretchesOf(readings[i], track, losses[track])})
		}
		// The kinds come in order of how much they tell, so that a card's detail is the most telling.
		for _, kind := range []diagnose.Kind{diagnose.Imbalance, diagnose.Throttled, diagnose.HardwareError} {
			if at := slices.IndexFunc(findings, func(finding Finding) bool { return finding.Kind == kind }); at >= 0 {
				for _, evidence := range findings[at].Evidence {
					if track, held := byUUID[evidence.UUID]; held {
						a.flags = append(a.flags, flag{kind, track, evidence.Detail, evidence.Hardware})
					}
				}
			}
		}
		u.attempts = append(u.attempts, a)
	}
	return u
}

// spanPicker gives some of a recording's time on a GPU, on the run's timeline, and what to file it under.
type spanPicker func(m *runs.Member, position int) (key string, spans []record.Span)

func heldSpans(m *runs.Member, position int) (string, []record.Span) {
	return m.GPUs[position].UUID, []record.Span{m.Span()}
}

func measuredSpans(m *runs.Member, position int) (key string, spans []record.Span) {
	for _, span := range m.Totals.GPU(position).Spans {
		spans = append(spans, record.Span{From: span.From + m.Shift, To: span.To + m.Shift})
	}
	return m.GPUs[position].UUID, spans
}

// poweredSpans are filed by card, since each run on a slice reads the whole card's energy.
func poweredSpans(m *runs.Member, position int) (card string, spans []record.Span) {
	if m.Totals.GPU(position).EnergyJ != nil {
		_, spans = measuredSpans(m, position)
	}
	return m.GPUs[position].Card(), spans
}

func spansOf(run *runs.Run, pick spanPicker) map[string][]record.Span {
	all, ignored := map[string][]record.Span{}, run.Ignored()
	for _, m := range run.Members {
		for position, gpu := range m.GPUs {
			if key, spans := pick(m, position); !ignored[gpu.UUID] {
				all[key] = append(all[key], spans...)
			}
		}
	}
	for key, spans := range all {
		all[key] = series.Merge(spans)
	}
	return all
}

func (u *runUsage) encode(basis Basis) string {
	var holdings wire.Writer
	for _, h := range u.holdings {
		holdings.Text(h.uuid)
		if holdings.Bool(h.card != h.uuid) {
			holdings.Text(h.card)
		}
		for _, spans := range [][]record.Span{h.held, h.powered, h.measured} {
			holdings.Count(len(spans))
			for _, span := range spans {
				holdings.Span(span)
			}
		}
	}
	w := wire.Writer(basis)
	w.Text(string(holdings))
	for _, a := range u.attempts {
		w.Span(a.span)
		w.Count(len(a.tracks))
		for i, t := range a.tracks {
			w.Int(int64(t.holding))
			if w.Bool(i == 0 || t.name != a.tracks[i-1].name || t.node != a.tracks[i-1].node) {
				w.Text(t.name)
				w.Text(t.node)
			}
			w.Int(int64(t.number))
			w.Bool(t.hasEnergy)
			w.Count(len(t.stretches))
			for _, s := range t.stretches {
				s.encode(&w)
			}
		}
		w.Count(len(a.flags))
		for _, f := range a.flags {
			w.Text(string(f.kind))
			w.Int(int64(f.track))
			w.Text(f.detail)
			w.Bool(f.hardware)
		}
	}
	return string(w)
}

const basisBytes = 8

func (u *runUsage) decodeHoldings(encoded string) {
	outer := wire.NewReader(encoded[min(basisBytes, len(encoded)):])
	u.holdings, u.spans = u.holdings[:0], u.spans[:0]
	for r := wire.NewReader(outer.Text()); r.More(); {
		h := holding{uuid: r.Text()}
		if h.card = h.uuid; r.Bool() {
			h.card = r.Text()
		}
		h.held, h.powered, h.measured = u.decodeSpans(&r), u.decodeSpans(&r), u.decodeSpans(&r)
		u.holdings = append(u.holdings, h)
	}
}

func (u *runUsage) decodeSpans(r *wire.Reader) []record.Span {
	first := len(u.spans)
	for range r.Count() {
		u.spans = append(u.spans, r.Span())
	}
	return u.spans[first:]
}

// decodeAttempts drops what does not fit so many holdings.
func (u *runUsage) decodeAttempts(encoded string, holdings int) {
	r := wire.NewReader(encoded[min(basisBytes, len(encoded)):])
	u.attempts, u.tracks, u.stretches = u.attempts[:0], u.tracks[:0], u.stretches[:0]
	for r.Text(); r.More(); {
		a, firstTrack := attemptUsage{span: r.Span()}, len(u.tracks)
		var t trackUsage
		for range r.Count() {
			if t.holding = int(r.Int()); r.Bool() {
				t.name, t.node = r.Text(), r.Text()
			}
			t.number, t.hasEnergy = int(r.Int()), r.Bool()
			first := len(u.stretches)
			for range r.Count() {
				u.stretches = append(u.stretches, stretch{})
				u.stretches[len(u.stretches)-1].decode(&r)
			}
			if t.stretches = u.stretches[first:]; t.holding >= 0 && t.holding < holdings {
				u.tracks = append(u.tracks, t)
			}
		}
		a.tracks = u.tracks[firstTrack:]
		for range r.Count() {
			if f := (flag{diagnose.Kind(r.Text()), int(r.Int()), r.Text(), r.Bool()}); f.track >= 0 && f.track < len(a.tracks) {
				a.flags = append(a.flags, f)
			}
		}
		u.attempts = append(u.attempts, a)
	}
}
