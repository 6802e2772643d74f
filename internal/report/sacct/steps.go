package sacct

import (
	"cmp"
	"slices"
	"strings"
)

// zeroSuffix ends both a job's first step and a job id that a spreadsheet took for a number.
const zeroSuffix = ".0"

type jobKey struct{ cluster, id string }

// stepFilter tells steps from jobs. It holds the jobs that have a row under their plain id.
type stepFilter map[jobKey]bool

func keyOf(a Allocation) (key jobKey, hadSuffix bool) {
	id, hadSuffix := strings.CutSuffix(cmp.Or(a.JobID, a.RawID), zeroSuffix)
	return jobKey{a.Cluster, id}, hadSuffix
}

// isStep takes each row in turn. A row such as 4711.0 is a step if job 4711 has a row of its own.
func (f stepFilter) isStep(a Allocation) bool {
	key, hadSuffix := keyOf(a)
	if strings.Contains(key.id, ".") {
		return true
	}
	if !hadSuffix {
		f[key] = true
	}
	return hadSuffix && f[key]
}

// remove drops the steps that only the whole file shows to be steps, and mends the ids of the other rows.
// Where a job and its step both became 4711.0, the step is the one that lies within the other.
func (f stepFilter) remove(all []Allocation) (jobs []Allocation) {
	slices.SortStableFunc(all, func(a, b Allocation) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To), cmp.Compare(b.GPUs, a.GPUs))
	})
	latest := map[jobKey]Allocation{}
	for _, a := range all {
		key, hadSuffix := keyOf(a)
		if hadSuffix && (f[key] || a.From < latest[key].To) {
			continue
		}
		a.JobID, a.RawID = strings.TrimSuffix(a.JobID, zeroSuffix), strings.TrimSuffix(a.RawID, zeroSuffix)
		latest[key], jobs = a, append(jobs, a)
	}
	return jobs
}
