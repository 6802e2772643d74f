package report

import (
	"cmp"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
	"github.com/gpuwrap/gpuwrap/internal/sacct"
	"github.com/gpuwrap/gpuwrap/internal/series"
)

type slurmRun struct{ cluster, usage string }

// account goes job by job, so that time recorded elsewhere cannot make up for a job that has none.
func account(allocations []sacct.Allocation, all []*runs.Entry, period record.Span) *Accounting {
	byJob := map[string][]slurmRun{}
	var decoder summaryDecoder
	for _, entry := range all {
		if s := decoder.summaryOf(entry); s.Orchestrator == record.Slurm {
			ids := []string{*cmp.Or(s.JobID, new(""))}
			if s.ArrayJobID != nil {
				ids = append(ids, *s.ArrayJobID+"_"+*cmp.Or(s.ArrayTaskID, new("")))
			}
			for _, id := range ids {
				byJob[id] = append(byJob[id], slurmRun{*cmp.Or(s.Cluster, new("")), entry.Usage})
			}
		}
	}
	delete(byJob, "")
	a, recorded := &Accounting{}, map[[2]string]bool{}
	for _, allocation := range allocations {
		span := common(allocation.Span, period)
		if span.Duration() <= 0 {
			continue
		}
		matches := byJob[allocation.RawID]
		if len(matches) == 0 {
			matches = byJob[hetLeader(allocation.JobID)]
		}
		allocated, measured := span.Duration().Seconds()*float64(allocation.GPUs), measuredIn(span, matches, allocation.Cluster)
		a.AllocatedGPUSeconds, a.UnmeasuredGPUSeconds = a.AllocatedGPUSeconds+allocated, a.UnmeasuredGPUSeconds+max(0, allocated-measured)
		job := [2]string{allocation.Cluster, cmp.Or(allocation.RawID, allocation.JobID)}
		recorded[job] = recorded[job] || measured > 0
	}
	for _, was := range recorded {
		if a.JobCount++; !was {
			a.UnrecordedJobCount++
		}
	}
	a.UnmeasuredPct = ratio(new(100*a.UnmeasuredGPUSeconds), &a.AllocatedGPUSeconds)
	return a
}

// hetLeader takes 4711+1, a component of a heterogeneous job, to the job that is its run.
func hetLeader(id string) string {
	leader, _, _ := strings.Cut(id, "+")
	return leader
}

func measuredIn(span record.Span, matches []slurmRun, cluster string) float64 {
	byGPU := map[string][]record.Span{}
	var usage runUsage
	for _, run := range matches {
		if cluster == "" || run.cluster == "" || run.cluster == cluster {
			usage.decodeHoldings(run.usage)
			for _, h := range usage.holdings {
				byGPU[h.uuid] = append(byGPU[h.uuid], h.measured...)
			}
		}
	}
	var total time.Duration
	for _, spans := range byGPU {
		for _, measured := range series.Merge(spans) {
			total += common(measured, span).Duration()
		}
	}
	return total.Seconds()
}
