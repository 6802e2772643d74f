package report

import (
	"cmp"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/query"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// Ranks lists the recordings of the runs that db was opened on, and sums up those runs.
func Ranks(db *query.DB, selected []*runs.Run) (ranks []Rank, summaries []Summary, err error) {
	readings, err := db.Read(selected, query.Wanted{Shares: true, Hosts: true})
	if err != nil {
		return nil, nil, err
	}
	for _, run := range selected {
		l := newLedger(run, readings.Shares)
		summary, _ := l.summary()
		ranks, summaries = append(ranks, l.ranks(readings.Hosts)...), append(summaries, summary)
	}
	return ranks, summaries, nil
}

func (l ledger) ranks(hosts map[string]query.Host) (ranks []Rank) {
	shares, overlapped := map[*runs.Member][]runs.Share{}, map[string]bool{}
	for _, share := range l.shares {
		shares[share.Member] = append(shares[share.Member], share)
		overlapped[share.GPU().Card()] = overlapped[share.GPU().Card()] || !share.Whole
	}
	for _, m := range l.run.Members {
		rank := Rank{RunID: l.run.ID, RecordingID: m.RecordingID, Attempt: m.Attempt, StepID: orNil(m.StepID), TaskRank: m.TaskRank,
			WorldSize: orNil(m.WorldSize), Node: m.Node, PodName: orNil(m.PodName), Source: m.Source, State: m.State,
			StartedAt: m.Span().From, DurationS: m.Span().Duration().Seconds(), IntervalS: m.IntervalS, GPUCount: len(shares[m]), GPUs: []string{},
			Host: hosts[m.RecordingID], ChoiceReason: m.Choice.Reason, ChoiceUncertain: m.Choice.Uncertain, Command: m.Command}
		if m.End != nil {
			rank.ExitCode = m.End.ExitCode
		}
		var seen record.Sums
		for _, share := range shares[m] {
			seen.Add(share.Totals().Sums)
			rank.GPUs, rank.GPUSeconds = append(rank.GPUs, share.GPU().UUID), rank.GPUSeconds+share.Held.Seconds()
			rank.EnergyJ, rank.SharesGPUs = record.AddKnown(rank.EnergyJ, l.figures(share).EnergyJ), rank.SharesGPUs || overlapped[share.GPU().Card()]
		}
		rank.Samples, rank.GPUUtilPct, rank.MemUsedPeakMiB, rank.SeenEnergyJ = seen.Samples, seen.UtilPct(), seen.MemUsedPeakMiB, seen.EnergyJ
		if rank.EnergyJ == nil && rank.SeenEnergyJ != nil {
			rank.EnergyJ = new(0.0) // known, and all of it another rank's
		}
		ranks = append(ranks, rank)
	}
	slices.SortStableFunc(ranks, func(a, b Rank) int {
		return cmp.Or(cmp.Compare(a.Attempt, b.Attempt), text.CompareNaturally(*cmp.Or(a.StepID, new("")), *cmp.Or(b.StepID, new(""))), cmp.Compare(a.TaskRank, b.TaskRank))
	})
	return ranks
}
