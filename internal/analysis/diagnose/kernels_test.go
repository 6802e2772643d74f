package diagnose

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

func TestHealthyKernelsGetNoFinding(t *testing.T) {
	for name, traced := range map[string]series.Traced{
		"hidden communication":  {TracedS: 1, CommunicationS: 0.6, ExposedCommunicationS: 0.05, KernelCount: 900},
		"tiny kernels, graphed": {TracedS: 1, IdleS: 0.02, LaunchGapS: 0.02, KernelCount: 200_000},
		"long waits for data":   {TracedS: 1, IdleS: 0.8, LaunchGapS: 0.01, KernelCount: 20_000},
		"too few to tell":       {TracedS: 1e-3, IdleS: 9e-4, LaunchGapS: 9e-4, KernelCount: 10},
		"nothing ran":           {TracedS: 1, IdleS: 1},
	} {
		if findings := ExamineKernels([]series.Traced{traced}); len(findings) > 0 {
			t.Errorf("%s: %s", name, findings[0].Message)
		}
	}
}

func TestALongerTraceIsNoSignOfWaiting(t *testing.T) {
	late := FindWaitedFor([]series.Traced{
		{Rank: 0, TracedS: 1, CommunicationS: 0.3, CommunicationCount: 10},
		{Rank: 1, TracedS: 3, CommunicationS: 0.9, CommunicationCount: 30},
		{Rank: 2, TracedS: 3},
	})
	if late != nil {
		t.Error(late)
	}
}
