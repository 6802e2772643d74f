package watch

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/follow"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// Findings are about the last window or two.
	window = 2 * time.Hour
	// On NFS, rows may show only when their recorder syncs, every 30 s.
	usualLag = 45 * time.Second
	// GPUs are compared over this long, so that one slow step makes no outlier.
	comparedOver = 15 * time.Second
)

// observer turns what is new in the store into a view.
type observer struct {
	name   string
	start  record.Time
	limits diagnose.Thresholds
	run    *follow.Run
}

func nameOf(run *runs.Run) string {
	if name := run.Fact(func(f *record.Facts) string { return cmp.Or(f.RunName, f.JobName) }); name != "" {
		return run.ID + " (" + name + ")"
	}
	return run.ID
}

func newObserver(run *runs.Run, attempt runs.Attempt, limits diagnose.Thresholds) *observer {
	options := follow.Options{
		Start: attempt.Members[0].StartedAt, Window: window, Interval: attempt.Members[0].Interval(),
	}
	members, uuids, lastStart := map[string]bool{}, map[string]bool{}, record.Time(0)
	for _, m := range attempt.Members {
		members[m.RecordingID], lastStart = true, max(lastStart, m.StartedAt)
		options.Start, options.Interval = min(options.Start, m.StartedAt), max(options.Interval, m.Interval())
		options.RunDirs = append(options.RunDirs, filepath.Dir(m.Files[0].Path))
		for _, gpu := range m.GPUs {
			uuids[gpu.UUID] = true
		}
		options.GPUs = max(options.GPUs, len(uuids), m.GPUsInJob, m.WorldSize)
	}
	slices.Sort(options.RunDirs)
	options.RunDirs = slices.Compact(options.RunDirs)
	// The directory may also hold earlier attempts, and earlier jobs with this id.
	options.Wanted = func(f *record.Facts) bool {
		return members[f.RecordingID] || f.Attempt >= attempt.Number && f.StartedAt > options.Start.Add(-time.Minute) &&
			(f.End == nil || f.End.At > lastStart)
	}
	return &observer{
		name: nameOf(run), start: options.Start, limits: limits, run: follow.Follow(options, record.TimeOf(time.Now())),
	}
}

func (o *observer) look(now record.Time) *view {
	v := &view{name: o.name, at: now, state: record.Killed}
	if err := o.run.Poll(now); err != nil {
		v.problems = append(v.problems, err.Error())
	}
	var latest runs.Attempt
	for _, rank := range o.run.Ranks {
		latest.Number = max(latest.Number, rank.Attempt)
		if rank.Problem != nil {
			v.problems = append(v.problems, rank.Problem.String())
		}
	}
	job := diagnose.Job{Attempt: latest.Number, State: record.Running}
	var ranks []*follow.Rank
	steps := map[string]bool{} // that are running
	for _, rank := range o.run.Ranks {
		if rank.RecordingID == "" || rank.Attempt != latest.Number {
			continue
		}
		recording := &store.Recording{Facts: rank.Facts, State: rank.State, Totals: record.Totals{LastAt: rank.LastAt}}
		latest.Members = append(latest.Members, &runs.Member{Recording: recording, Stored: recording})
		ranks = append(ranks, rank)
		v.elapsed = max(v.elapsed, recording.EndedAt().Sub(o.start))
		v.noteEnd(rank.End)
		v.noteEvents(rank)
		job.Orchestrator, job.JobID, job.Events = rank.Orchestrator, rank.JobID, append(job.Events, rank.Events...)
		job.Marked.Add(rank.Marked...)
		if rank.State == record.Running {
			steps[rank.StepID] = true
			if rank.Source == record.SourceWrap {
				v.ranks, v.worldSize = v.ranks+1, max(v.worldSize, rank.WorldSize)
			}
		}
	}
	if len(ranks) > 0 {
		v.state, v.exitCode = latest.Outcome()
	}
	holdings := follow.Holdings(slices.DeleteFunc(ranks, func(rank *follow.Rank) bool { return !steps[rank.StepID] }))
	s := o.run.Series(holdings)
	v.gpus = gpusOf(s, holdings, now)
	if len(s.Tracks) > 0 {
		v.noteFindings(diagnose.Examine(s, job, o.limits), s.Start > o.start)
		v.since = s.Start
	}
	return v
}

// noteFindings leaves out the start of a window, which is not the job's.
func (v *view) noteFindings(result diagnose.Result, partial bool) {
	var notes []note
	for _, f := range result.Findings {
		if f.Kind != diagnose.SlowStart || !partial {
			notes = append(notes, note{key: keyOf(f), label: string(f.Kind), text: f.Message, advice: f.Advice})
		}
	}
	for _, n := range result.Notes {
		notes = append(notes, note{key: n.Topic, label: n.Topic, text: n.Text})
	}
	slices.SortStableFunc(v.notes, func(a, b note) int { return cmp.Compare(b.at, a.at) })
	v.notes = append(notes, v.notes...)
}

// keyOf tells a stuck sensor from the other finding of its kind.
func keyOf(f diagnose.Finding) string {
	if _, stuck := f.Figures["stuck_s"]; stuck {
		return "stuck"
	}
	return string(f.Kind)
}

func (v *view) noteEvents(rank *follow.Rank) {
	for _, e := range rank.Events {
		if e.Kind == record.EventGuard || e.Kind == record.EventXid || e.Kind == record.EventDriver {
			v.notes = append(v.notes, note{key: fmt.Sprint(rank.RecordingID, e), label: e.Kind, at: e.At,
				text: fmt.Sprintf("%s (%s, %s)", e.Message, rank.Node, clockOf(e.At))})
		}
	}
}

// gpusOf is in the order of the nodes. Of the ranks that share a GPU, the best informed speaks for it.
func gpusOf(s *series.Series, holdings []follow.Holding, now record.Time) (gpus []gpu) {
	tracks, positions := map[string]*series.Track{}, map[string]int{}
	for _, track := range s.Tracks {
		tracks[track.UUID] = track
	}
	for _, h := range holdings {
		g := gpuOf(s, tracks[h.GPU.UUID], h, now)
		if at, known := positions[h.GPU.UUID]; !known {
			positions[h.GPU.UUID], gpus = len(gpus), append(gpus, g)
		} else if gpus[at].silent {
			gpus[at] = g
		}
	}
	slices.SortStableFunc(gpus, func(a, b gpu) int {
		return cmp.Or(text.CompareNaturally(a.node, b.node), cmp.Compare(a.number, b.number))
	})
	markOutliers(gpus)
	return gpus
}

func gpuOf(s *series.Series, track *series.Track, h follow.Holding, now record.Time) gpu {
	unknown := math.NaN()
	g := gpu{
		node: h.Rank.Node, number: h.GPU.Index, ranks: []int{h.Rank.TaskRank}, util: unknown, recentUtil: unknown,
		recentPower: unknown,
	}
	if track != nil {
		g.number = track.Number
		g.ranks = slices.Sorted(slices.Values(track.Ranks))
		g.history = track.Values[series.Util]
	}
	switch lag := h.Rank.Lag(now); {
	case h.Rank.State != record.Running:
		g.silent, g.remark = true, "rank "+string(h.Rank.State)
	case h.Rank.LastAt != 0 && lag > max(usualLag, 3*h.Rank.Interval()):
		g.silent, g.remark = true, "silent for "+text.Duration(lag.Seconds())
	case !h.Current():
		g.silent, g.remark = true, "no readings"
	default:
		g.values = h.Card.Values
		if h.Card.Stuck(h.Rank.Interval()) {
			g.remark = "utilization stuck at 0"
		} else if pct, known := h.Card.Activity(); known {
			g.util = pct
		}
	}
	if track != nil && !g.silent {
		end := min(s.Len, int(h.Card.At.Sub(s.Start)/s.Step)+1)
		from := max(0, end-2-int(comparedOver/s.Step))
		g.recentUtil, g.recentPower = track.Mean(series.Util, from, end), track.Mean(series.Power, from, end)
	}
	return g
}
