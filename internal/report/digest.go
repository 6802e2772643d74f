package report

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/wire"
)

// Digest works out all that list and fleet need of some runs, for compaction to keep.
func Digest(ctx context.Context, selected []*runs.Run, limits diagnose.Thresholds) ([]*runs.Entry, error) {
	summaries, err := Summaries(ctx, selected)
	if err != nil {
		return nil, err
	}
	usage, err := readUsage(ctx, selected, limits)
	if err != nil {
		return nil, err
	}
	entries := make([]*runs.Entry, len(selected))
	for i, run := range selected {
		entries[i] = &runs.Entry{Outline: runs.OutlineOf(run), Summary: summaries[i].encode(), Usage: usage[i]}
	}
	return entries, nil
}

// Listing has the summaries of some runs. Those from an index stay encoded until they are read.
type Listing struct {
	entries []*runs.Entry
	loose   map[int]*Summary
	count   int
}

// List sums up the runs of a listing, which must have been read with their summaries.
func List(ctx context.Context, entries []*runs.Entry) (Listing, error) {
	var loose []*runs.Run
	var places []int
	for i, entry := range entries {
		if entry.Run != nil {
			loose, places = append(loose, entry.Run), append(places, i)
		}
	}
	read, err := Summaries(ctx, loose)
	listing := Listing{entries, map[int]*Summary{}, len(entries)}
	for i := range read {
		listing.loose[places[i]] = &read[i]
	}
	return listing, err
}

// ListingOf is for summaries that are at hand.
func ListingOf(summaries []Summary) Listing {
	listing := Listing{loose: map[int]*Summary{}, count: len(summaries)}
	for i := range summaries {
		listing.loose[i] = &summaries[i]
	}
	return listing
}

// Len is the number of runs.
func (l Listing) Len() int { return l.count }

// Range gives some of the summaries, each valid until the next. Several may be read at once.
func (l Listing) Range(from, to int) iter.Seq[*Summary] {
	return func(yield func(*Summary) bool) {
		var decoder summaryDecoder
		for i := from; i < to; i++ {
			s := l.loose[i]
			if s == nil {
				s = decoder.decode(l.entries[i])
			}
			if !yield(s) {
				return
			}
		}
	}
}

// optionals lists a summary's fields that may be unknown, in the order that they are stored.
func (s *Summary) optionals() ([9]**string, [4]**int, [5]**float64) {
	return [...]**string{&s.RunName, &s.JobID, &s.Cluster, &s.Account, &s.Partition, &s.Namespace, &s.JobName, &s.ArrayJobID, &s.ArrayTaskID},
		[...]**int{&s.ExitCode, &s.GPUCount, &s.WorldSize, &s.AllocatedGPUCount},
		[...]**float64{&s.GPUSeconds, &s.GPUUtilPct, &s.EnergyJ, &s.MemUsedPeakMiB, &s.Work}
}

// encode leaves out what the outline has. A new field goes at the end.
func (s *Summary) encode() string {
	var w wire.Writer
	texts, counts, figures := s.optionals()
	for _, text := range texts {
		if w.Bool(*text != nil) {
			w.Text(**text)
		}
	}
	for _, count := range counts {
		if w.Bool(*count != nil) {
			w.Int(int64(**count))
		}
	}
	for _, figure := range figures {
		if w.Bool(*figure != nil) {
			w.Float(**figure)
		}
	}
	w.Text(string(s.Orchestrator))
	w.Span(record.Span{From: s.StartedAt, To: s.EndedAt})
	w.Float(s.DurationS)
	w.Float(s.MeasuredGPUSeconds)
	for _, count := range []int{s.RankCount, s.NodeCount, s.RecordedGPUCount, s.AttemptCount} {
		w.Int(int64(count))
	}
	w.Texts(s.GPUModels)
	w.Texts(s.Command)
	w.Count(len(s.Labels))
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		w.Text(key)
		w.Text(s.Labels[key])
	}
	return string(w)
}

// summaryDecoder has the room for one summary, since a listing would otherwise allocate twenty times for each run.
type summaryDecoder struct {
	summary Summary
	texts   [9]string
	counts  [4]int
	figures [5]float64
}

// decode gives what is valid until the next call.
func (d *summaryDecoder) decode(entry *runs.Entry) *Summary {
	s := &d.summary
	if s.Labels == nil {
		s.Labels, s.GPUModels, s.Command = map[string]string{}, []string{}, []string{}
	}
	s.FormatVersion, s.RunID, s.User, s.State = record.FormatVersion, entry.ID, entry.User, entry.State
	r := wire.NewReader(entry.Summary)
	texts, counts, figures := s.optionals()
	for i, text := range &texts {
		if *text = nil; r.Bool() {
			d.texts[i], *text = r.Text(), &d.texts[i]
		}
	}
	for i, count := range &counts {
		if *count = nil; r.Bool() {
			d.counts[i], *count = int(r.Int()), &d.counts[i]
		}
	}
	for i, figure := range &figures {
		if *figure = nil; r.Bool() {
			d.figures[i], *figure = r.Float(), &d.figures[i]
		}
	}
	s.Orchestrator = record.Orchestrator(r.Text())
	span := r.Span()
	s.StartedAt, s.EndedAt, s.DurationS, s.MeasuredGPUSeconds = span.From, span.To, r.Float(), r.Float()
	s.RankCount, s.NodeCount, s.RecordedGPUCount, s.AttemptCount = int(r.Int()), int(r.Int()), int(r.Int()), int(r.Int())
	s.GPUModels = r.AppendTexts(s.GPUModels[:0])
	s.Command = r.AppendTexts(s.Command[:0])
	clear(s.Labels)
	for range r.Count() {
		key := r.Text()
		s.Labels[key] = r.Text()
	}
	return s
}
