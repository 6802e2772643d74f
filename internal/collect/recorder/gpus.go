package recorder

import (
	"cmp"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// readGPUs begins a tick with a row for each GPU, whichever rank sampled it. Only the first, own, are to be stored.
func (s *session) readGPUs(last bool) (tick *record.Tick, own []record.Row) {
	sample := s.sampler.Sample(last)
	tick = sample.Tick
	s.grid = cmp.Or(sample.Grid, s.grid)
	for _, notice := range sample.Notices {
		s.noteFromSampler(notice)
	}
	if len(sample.PeerFaults) > 0 {
		s.history.peerFaults = sample.PeerFaults
	}
	for _, position := range sample.Relisted {
		s.owners.Relist(position, tick.At)
	}
	for _, position := range sample.LeftToPeers {
		if gpu := &s.facts.GPUs[position]; !gpu.SampledByPeer {
			gpu.SampledByPeer, s.changed = true, true
		}
	}
	count := len(tick.Rows)
	if count == 0 {
		tick.Rows = sample.Borrowed
		return tick, nil
	}
	tick.Rows = append(tick.Rows, sample.Borrowed...)
	return tick, tick.Rows[:count]
}
