package record

import (
	"cmp"
	"fmt"
)

const notTraced = "kernels are not traced: "

func unknownCUPTI(e Event) string {
	found := fmt.Sprintf("has API version %d", e.Code)
	if e.Subject != "" {
		found = "lacks " + e.Subject
	}
	return notTraced + "the job's CUPTI " + found + "; gpuwrap knows those of CUDA 11.8 to 13.2"
}

func otherProfiler(e Event) string {
	return "kernel tracing stands down for another profiler (" +
		cmp.Or(e.Subject, "torch.profiler, or another client of CUPTI") + "), since CUPTI serves only one"
}

func traceFailed(e Event) string {
	return notTraced + cmp.Or(e.Detail, fmt.Sprintf("CUPTI gave error %d (see CUptiResult in its manual)", e.Code))
}
