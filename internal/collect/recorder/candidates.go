package recorder

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/host"
)

// candidates are visible GPUs that may be other jobs', since a container hides which ones the scheduler gave.
// Nothing of one is recorded until a process of the job is seen on it.
type candidates struct {
	owners  *host.Owners
	devices []gpu.Device
	uses    []record.GPU // by position in devices
}

// holdBack takes out of a choice the GPUs that no variable picked, and reports whether it had any.
func (c *candidates) holdBack(chosen *envdetect.Chosen, now record.Time) bool {
	if c == nil || len(chosen.Devices) == 0 || chosen.Devices[0].Allocated {
		return false
	}
	for _, device := range chosen.Devices {
		isKnown := slices.ContainsFunc(c.devices, func(known gpu.Device) bool { return known.UUID == device.UUID })
		if device.Err == nil && !isKnown {
			c.owners.Add(len(c.devices), device, now)
			c.devices, c.uses = append(c.devices, device), append(c.uses, device.GPU)
		}
	}
	chosen.Devices, chosen.Uncertain, chosen.Settled = nil, true, false
	chosen.Reason = "the container hides the scheduler's variables, " +
		"so only GPUs on which the job's processes were seen are recorded"
	return true
}

// adoptCandidates starts to sample those that the job has been seen on.
func (s *session) adoptCandidates() {
	c := s.candidates
	if c == nil {
		return
	}
	c.owners.Annotate(&record.Tick{}, c.uses)
	for i, device := range c.devices {
		if c.uses[i].Use == record.UsedByJob && !s.sampled[device.UUID] {
			device.Use, s.facts.Choice.Settled, s.changed = record.UsedByJob, true, true
			s.startSampling(device)
		}
	}
	c.owners.Poll(s.now())
}
