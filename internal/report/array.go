package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
)

// Element is one run of an array job.
type Element struct {
	Summary
	// Parameters are the arguments and labels that differ between the elements.
	Parameters map[string]string `json:"parameters"`
	// Both are nil if findings were not asked for.
	LostGPUSeconds *float64  `json:"lost_gpu_seconds"`
	Findings       []Finding `json:"findings" table:"-"`
}

// Array has a row for each element. With no limits, it leaves out the findings.
func (r *Reader) Array(selected []*runs.Run, limits *diagnose.Thresholds) ([]Element, error) {
	summaries, err := r.Summaries(selected)
	if err != nil {
		return nil, err
	}
	_, values := differingParameters(summaries)
	elements := make([]Element, len(summaries))
	for i, summary := range summaries {
		elements[i] = Element{Summary: summary, Parameters: values[i]}
	}
	if limits == nil {
		return elements, nil
	}
	all, err := r.Findings(selected, *limits)
	for i, findings := range all {
		lost := 0.0
		for _, finding := range findings {
			lost += orZero(finding.LostGPUSeconds)
		}
		elements[i].LostGPUSeconds, elements[i].Findings = &lost, findings
	}
	return elements, err
}
