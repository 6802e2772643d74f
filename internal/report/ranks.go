package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Ranks selects some runs, lists their recordings, and sums them up.
func (r *Reader) Ranks(selected []*runs.Run) (ranks []Rank, summaries []Summary, err error) {
	figures, err := r.figures(selected, runs.NeedRows, query.OfRun, query.OfRecording, query.SeenBy)
	if err != nil {
		return nil, nil, err
	}
	if err := r.AddSeenThroughPeers(figures); err != nil {
		return nil, nil, err
	}
	hosts, err := r.hosts()
	if err != nil {
		return nil, nil, err
	}
	for i, run := range selected {
		l := newRunFigures(i, run, figures)
		summary, _ := l.summary()
		ranks, summaries = append(ranks, l.ranks(hosts)...), append(summaries, summary)
	}
	return ranks, summaries, nil
}

func (l runFigures) ranks(hosts map[query.Part]query.Host) (ranks []Rank) {
	shares, overlapped := map[*runs.Member][]runs.Share{}, map[string]bool{}
	for _, share := range l.shares {
		shares[share.Member] = append(shares[share.Member], share)
		overlapped[share.GPU().Card()] = overlapped[share.GPU().Card()] || !share.Whole || share.GPU().SampledByPeer
	}
	for _, m := range l.run.Members {
		rank := Rank{
			RunID: l.run.ID, RecordingID: m.RecordingID, Attempt: m.Attempt, StepID: orNil(m.StepID),
			TaskRank:  m.TaskRank,
			WorldSize: orNil(m.WorldSize), Node: m.Node, PodName: orNil(m.PodName), Source: m.Source, State: m.State,
			StartedAt: m.Span().From, DurationS: m.Span().Duration().Seconds(), IntervalS: m.IntervalS,
			GPUCount: len(shares[m]), GPUs: []string{},
			Host: hosts[l.part(query.OfRecording, m.RecordingID)], ChoiceReason: m.Choice.Reason,
			ChoiceUncertain: m.Choice.Uncertain, Command: m.Command,
		}
		if m.End != nil {
			rank.ExitCode = m.End.ExitCode
		}
		var models []string
		var wholeCardsS float64
		for _, share := range shares[m] {
			models = insert(models, share.GPU().Name)
			if share.GPU().ParentUUID == "" {
				wholeCardsS += m.Span().Duration().Seconds()
			}
			rank.GPUs = append(rank.GPUs, share.GPU().UUID)
			rank.JobMemPeakMiB = record.MaxKnown(rank.JobMemPeakMiB, share.GPU().OwnMemPeakMiB)
			rank.GPUSeconds += share.Held.Seconds()
			rank.SharesGPUs = rank.SharesGPUs || overlapped[share.GPU().Card()]
		}
		seen := l.of(query.SeenBy, m.RecordingID)
		rank.Samples, rank.GPUUtilPct, rank.MemUsedPeakMiB = seen.Samples, seen.GPUUtilPct, seen.MemUsedPeakMiB
		rank.EnergyJ, rank.SeenEnergyJ = l.of(query.OfRecording, m.RecordingID).EnergyJ, seen.EnergyJ
		rank.UtilStuck = alwaysStuck(seen.GPUUtilPct, seen.EnergyJ, seen.MeasuredS, models)
		rank.PartialEnergyPct = partialPct(seen.EnergyS, wholeCardsS)
		if rank.EnergyJ == nil && rank.SeenEnergyJ != nil {
			rank.EnergyJ = new(0.0) // known, and all of it another rank's
		}
		ranks = append(ranks, rank)
	}
	slices.SortStableFunc(ranks, func(a, b Rank) int {
		return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), text.CompareNaturally(orZero(a.StepID), orZero(b.StepID)),
			cmp.Compare(a.TaskRank, b.TaskRank))
	})
	return ranks
}
