package report

import (
	"context"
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

// List sums up the runs of a listing, which must have been read with their summaries.
func List(ctx context.Context, entries []*runs.Entry) ([]Summary, error) {
	var loose []*runs.Run
	for _, entry := range entries {
		if entry.Run != nil {
			loose = append(loose, entry.Run)
		}
	}
	read, err := Summaries(ctx, loose)
	if err != nil {
		return nil, err
	}
	summaries, decoder := make([]Summary, len(entries)), summaryDecoder{}
	for i, entry := range entries {
		if entry.Run != nil {
			summaries[i], read = read[0], read[1:]
		} else {
			decoder.decode(entry, &summaries[i])
		}
	}
	return summaries, nil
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

// slab hands out memory from blocks, since a listing would otherwise allocate twenty times for each run.
type slab[T any] []T

func (s *slab[T]) take(count int) []T {
	if len(*s) < count || *s == nil {
		*s = make([]T, max(count, 1024))
	}
	taken := (*s)[:count:count]
	*s = (*s)[count:]
	return taken
}

func (s *slab[T]) hold(value T) *T {
	held := &s.take(1)[0]
	*held = value
	return held
}

type summaryDecoder struct {
	texts   slab[string]
	counts  slab[int]
	figures slab[float64]
}

// noLabels is shared, and never written.
var noLabels = map[string]string{}

func (d *summaryDecoder) decode(entry *runs.Entry, s *Summary) {
	*s = Summary{FormatVersion: record.FormatVersion, RunID: entry.ID, User: entry.User, Usage: Usage{State: entry.State}, Labels: noLabels}
	r := wire.NewReader(entry.Summary)
	texts, counts, figures := s.optionals()
	for _, text := range texts {
		if r.Bool() {
			*text = d.texts.hold(r.Text())
		}
	}
	for _, count := range counts {
		if r.Bool() {
			*count = d.counts.hold(int(r.Int()))
		}
	}
	for _, figure := range figures {
		if r.Bool() {
			*figure = d.figures.hold(r.Float())
		}
	}
	s.Orchestrator = record.Orchestrator(r.Text())
	span := r.Span()
	s.StartedAt, s.EndedAt, s.DurationS, s.MeasuredGPUSeconds = span.From, span.To, r.Float(), r.Float()
	s.RankCount, s.NodeCount, s.RecordedGPUCount, s.AttemptCount = int(r.Int()), int(r.Int()), int(r.Int()), int(r.Int())
	for _, list := range []*[]string{&s.GPUModels, &s.Command} {
		*list = d.texts.take(r.Count())
		for i := range *list {
			(*list)[i] = r.Text()
		}
	}
	if count := r.Count(); count > 0 {
		s.Labels = make(map[string]string, count)
		for range count {
			key := r.Text()
			s.Labels[key] = r.Text()
		}
	}
}
