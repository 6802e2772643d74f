// Package diagnose turns a run's figures into findings.
package diagnose

import (
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

const (
	// Less than this is missed by any run, while the driver starts.
	notableGapS     = 5
	notableGapShare = 0.05
)

// Findings lists what is wrong with a run.
func Findings(run *report.Run) []report.Finding {
	return append([]report.Finding{}, incomplete(run)...)
}

// incomplete says when the totals fall short of the job.
func incomplete(run *report.Run) []report.Finding {
	finding := report.Finding{Kind: "incomplete", GPUs: []string{}}
	var missing, advice []string
	if run.State != record.Running { // or else its ranks may still be starting
		if size := run.WorldSize; size != nil && run.RankCount < *size {
			missing = append(missing, fmt.Sprintf("%d of %d ranks left no recording", *size-run.RankCount, *size))
		}
		if given := run.AllocatedGPUCount; given != nil && run.RecordedGPUCount < *given {
			missing = append(missing, fmt.Sprintf("%d of %d allocated GPUs were not recorded", *given-run.RecordedGPUCount, *given))
		}
	}
	if len(missing) > 0 {
		advice = append(advice, "Put gpuwrap after the launcher (srun gpuwrap -- COMMAND), with a store that every node shares, and look for its warnings in the job's stderr.")
	}
	for _, gpu := range run.GPUs {
		if gap := gpu.GPUSeconds - gpu.MeasuredGPUSeconds; gap > notableGapS && gap > notableGapShare*gpu.GPUSeconds {
			finding.GPUs = append(finding.GPUs, gpu.UUID)
		}
	}
	if count := len(finding.GPUs); count > 0 {
		missing = append(missing, text.Plural(count, "GPU")+" had gaps in the readings")
		advice = append(advice, "The events give the cause of a gap; gpuwrap doctor checks a node.")
	}
	if len(missing) == 0 {
		return nil
	}
	finding.Message, finding.Advice = strings.Join(missing, "; ")+". The totals leave that out.", strings.Join(advice, " ")
	return []report.Finding{finding}
}
