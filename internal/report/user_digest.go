package report

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// maxDigestRuns keeps a message short enough to be read.
const maxDigestRuns = 3

// UserDigest is what to tell one user of their runs that have ended.
type UserDigest struct {
	User  string
	Total FleetUsage
	Worst []DigestRun
	// Covered has every run in Total.
	Covered []*runs.Entry
}

// DigestRun is one of a user's worst runs.
type DigestRun struct {
	FleetRun
	StartedAt record.Time
	Finding   Finding // the costliest
}

// UserDigests sums up some runs, each whole, for the users who lost at least so many GPU-seconds in them.
// The picked runs are in the order of all, and have been refreshed as for Fleet.
func (r *Reader) UserDigests(
	catalog *runs.Catalog, all, picked []*runs.Entry, options FleetOptions, leastLost float64,
) (digests []UserDigest, err error) {
	options.Filter, options.By = runs.Filter{}, "user"
	fleet, err := r.fleetOf(all, picked, options, len(picked))
	if err != nil {
		return nil, err
	}
	covered, worst := map[string][]*runs.Entry{}, map[string][]FleetRun{}
	for _, entry := range picked {
		covered[entry.User] = append(covered[entry.User], entry)
	}
	for _, run := range fleet.WorstRuns {
		if len(worst[run.User]) < maxDigestRuns {
			worst[run.User] = append(worst[run.User], run)
		}
	}
	for _, group := range fleet.Groups {
		user := orZero(group.Key)
		if group.LostGPUSeconds <= 0 || group.LostGPUSeconds < leastLost {
			continue
		}
		digest := UserDigest{User: user, Total: group.FleetUsage, Covered: covered[user]}
		digest.Worst, err = r.explainRuns(catalog, covered[user], worst[user], options)
		if err != nil {
			return nil, err
		}
		digests = append(digests, digest)
	}
	return digests, nil
}

// explainRuns reads the rows of one user's worst runs, since the summaries have no advice.
func (r *Reader) explainRuns(
	catalog *runs.Catalog, own []*runs.Entry, worst []FleetRun, options FleetOptions,
) (explained []DigestRun, err error) {
	for _, run := range worst {
		at := slices.IndexFunc(own, func(entry *runs.Entry) bool { return entry.ID == run.RunID })
		loaded := catalog.Load(own[at : at+1])
		if loaded[0] == nil { // it was deleted meanwhile, or its files are damaged
			continue
		}
		findings, err := r.Findings(loaded, options.Site.Thresholds)
		if err != nil {
			return nil, err
		}
		if len(findings[0]) > 0 {
			explained = append(explained, DigestRun{run, own[at].From, findings[0][0]})
		}
	}
	return explained, nil
}
