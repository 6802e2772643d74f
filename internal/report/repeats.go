package report

import (
	"fmt"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// mergeRepeats makes one finding of those that several attempts share. It takes them with the costliest first,
// and keeps that one's words. Faults stay apart, since each has its own moment and GPU.
func mergeRepeats(findings []Finding) []Finding {
	merged := []Finding{}
	for _, f := range findings {
		at := slices.IndexFunc(merged, func(earlier Finding) bool { return repeats(earlier, f) })
		if at < 0 {
			merged = append(merged, f)
			continue
		}
		into := &merged[at]
		into.Attempts = insert(into.Attempts, f.Attempt)
		into.LostGPUSeconds = record.AddKnown(into.LostGPUSeconds, f.LostGPUSeconds)
		into.Losses = append(into.Losses, f.Losses...)
		for _, evidence := range f.Evidence {
			if !slices.Contains(into.GPUs, evidence.UUID) {
				into.GPUs = append(into.GPUs, evidence.UUID)
				into.Evidence = append(into.Evidence, evidence)
			}
		}
	}
	for i := range merged {
		if f := &merged[i]; len(f.Attempts) > 1 {
			f.Message = fmt.Sprintf("In attempt %d: %s The same was found in %s.", f.Attempt, f.Message,
				text.Plural(len(f.Attempts)-1, "other attempt"))
		}
	}
	diagnose.Rank(merged)
	return merged
}

func repeats(earlier, later Finding) bool {
	if earlier.Kind != later.Kind || slices.Contains(earlier.Attempts, later.Attempt) ||
		slices.Contains(diagnose.GraveKinds, later.Kind) {
		return false
	}
	return !slices.Contains(flagKinds, later.Kind) || slices.Equal(earlier.GPUs, later.GPUs)
}
