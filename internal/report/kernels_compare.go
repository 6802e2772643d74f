package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A kernel got slower if its mean rose by slowerPct, and that added addedPct to the time of all kernels.
// The kernels that a baseline lacks get a note if they have unmatchedPct of that time.
const slowerPct, addedPct, unmatchedPct = 5, 0.1, 5

// SlowerKernel is a kernel whose mean time in a group is above the baseline's.
type SlowerKernel struct {
	Group         string             `json:"group"`
	Name          string             `json:"name"`
	Class         record.KernelClass `json:"class"`
	Count         int64              `json:"count"`
	BaselineCount int64              `json:"baseline_count"`
	MeanS         float64            `json:"mean_s"`
	BaselineMeanS float64            `json:"baseline_mean_s"`
	ChangePct     float64            `json:"change_pct"`
	// AddedS is the rise of the mean, times Count.
	AddedS float64 `json:"added_s"`
}

// compareKernels goes by the mean, since traces differ in length and in their number of ranks.
func (c *Comparison) compareKernels() {
	baseline, _ := pooledKernels(c.Groups[0])
	for _, group := range c.Groups[1:] {
		own, totalS := pooledKernels(group)
		if len(baseline) == 0 || len(own) == 0 {
			continue
		}
		slower, unmatchedS := []SlowerKernel{}, 0.0
		for name, kernel := range own {
			before := baseline[name]
			if before.MeanS == 0 {
				unmatchedS += kernel.TimeS
				continue
			}
			rise := kernel.MeanS - before.MeanS
			change := SlowerKernel{
				Group: group.Key, Name: name, Class: kernel.Class, Count: kernel.Count, BaselineCount: before.Count,
				MeanS: kernel.MeanS, BaselineMeanS: before.MeanS,
				ChangePct: 100 * rise / before.MeanS, AddedS: rise * float64(kernel.Count),
			}
			if change.ChangePct >= slowerPct && 100*change.AddedS >= addedPct*totalS {
				slower = append(slower, change)
			}
		}
		slices.SortFunc(slower, func(a, b SlowerKernel) int {
			return cmp.Or(cmp.Compare(b.AddedS, a.AddedS), cmp.Compare(a.Name, b.Name))
		})
		if c.SlowerKernels == nil {
			c.SlowerKernels = []SlowerKernel{}
		}
		c.SlowerKernels = append(c.SlowerKernels, slower...)
		if share := 100 * unmatchedS / totalS; share >= unmatchedPct {
			c.KernelNotes = append(c.KernelNotes, fmt.Sprintf(
				"%s of the kernel time of %s is in kernels that the baseline did not run.",
				text.Percent(share), group.Key))
		}
	}
}

func pooledKernels(group Group) (byName map[string]query.Kernel, totalS float64) {
	byName = map[string]query.Kernel{}
	for _, run := range group.Runs {
		for _, kernel := range orZero(run.Kernels).All {
			totalS += kernel.TimeS
			kernel.Count += byName[kernel.Name].Count
			kernel.TimeS += byName[kernel.Name].TimeS
			kernel.MeanS = kernel.TimeS / float64(kernel.Count)
			byName[kernel.Name] = kernel
		}
	}
	return byName, totalS
}
