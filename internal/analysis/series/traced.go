package series

import "github.com/gpuwrap/gpuwrap/internal/record"

// Traced is how one rank's GPU spent the time in which its kernels were traced.
// ComputeS, ExposedCommunicationS, ExposedCopyS and IdleS add up to TracedS.
type Traced struct {
	Attempt               int     `json:"attempt"`
	Rank                  int     `json:"rank"`
	Node                  *string `json:"node"`
	Device                *int    `json:"device"`
	UUID                  *string `json:"uuid"`
	TracedS               float64 `json:"traced_s"`
	ComputeS              float64 `json:"compute_s"`
	CommunicationS        float64 `json:"communication_s"`
	ExposedCommunicationS float64 `json:"exposed_communication_s"`
	CopyS                 float64 `json:"copy_s"`
	ExposedCopyS          float64 `json:"exposed_copy_s"`
	IdleS                 float64 `json:"idle_s"`
	// LaunchGapS is the part of IdleS that lay in short gaps between kernels.
	LaunchGapS float64 `json:"launch_gap_s"`
	// KernelCount has the copies too.
	KernelCount        int64       `json:"kernel_count"`
	CommunicationCount int64       `json:"communication_count"`
	Windows            int         `json:"windows"`
	StartedAt          record.Time `json:"started_at"`
}

// Pct is some seconds as a share of the traced time.
func (t *Traced) Pct(seconds float64) float64 {
	if t.TracedS == 0 {
		return 0
	}
	return 100 * seconds / t.TracedS
}
