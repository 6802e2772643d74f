package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// Failure says why a run did not complete, or else why its last attempt that failed did. It is empty if none did.
func Failure(run *report.Run) string {
	if run.Failure != nil {
		return run.Failure.Summary
	}
	for _, attempt := range slices.Backward(run.Attempts) {
		if attempt.Failure == nil {
			continue
		}
		summary, last := attempt.Failure.Summary, run.Attempts[len(run.Attempts)-1]
		outcome := "completed"
		if last.State == record.Running {
			outcome = "is running"
		}
		return fmt.Sprintf("In attempt %d, %s%s Attempt %d %s.", attempt.Attempt, strings.ToLower(summary[:1]),
			summary[1:], last.Attempt, outcome)
	}
	return ""
}

// Ending names the reason for which the run was stopped. It is empty if none is known.
func Ending(run *report.Run) string {
	reason := orEmpty(run.Verdict.EndReason)
	ending := cmp.Or(map[string]string{
		record.EndTimeLimit: "at its time limit", record.EndOutOfMemory: "out of memory",
		record.EndNodeFailure:     "a node was lost",
		record.EndGuardIdle:       "stopped by the guard: its GPUs were idle",
		record.EndGuardHang:       "stopped by the guard: it hung",
		record.EndGuardNoProgress: "stopped by the guard: it made no progress",
	}[reason], reason)
	if run.Verdict.EndReasonInferred {
		ending += " (inferred)"
	}
	return ending
}
