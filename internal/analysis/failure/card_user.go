package failure

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// userOf is the rank that a GPU's fault befell, which need not be the one that sampled it: the one with the most memory
// there, or else the first to fail if it had that GPU.
func userOf(uuid string, attempt runs.Attempt, firstToFail, sampler *runs.Member) *runs.Member {
	user, most := sampler, 0.0
	for _, m := range attempt.Members {
		at := slices.IndexFunc(m.GPUs, func(gpu record.GPU) bool { return gpu.UUID == uuid })
		if at < 0 {
			continue
		}
		if memory := m.GPUs[at].OwnMemPeakMiB; memory != nil && *memory > most {
			user, most = m, *memory
		} else if m == firstToFail && most == 0 {
			user = m
		}
	}
	return user
}
