package recorder

import (
	"cmp"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// awaitsHostRow lets a rank with no GPU begin its host stream as soon as one with GPUs does.
func (s *session) awaitsHostRow() bool { return s.plan.JobPID != 0 && s.hostReadAt == 0 }

// readHost gives a tick its host row. A hook has no job of its own to measure.
func (s *session) readHost(tick *record.Tick) {
	if s.plan.JobPID == 0 {
		return
	}
	values := s.tree.Values(tick.At)
	for i := range tick.Rows {
		tick.Rows[i].Values.Merge(values)
	}
	duration := tick.At.Sub(cmp.Or(s.hostReadAt, tick.At))
	s.hostReadAt = tick.At
	tick.Streams = append(tick.Streams, record.NewHostRow(tick.At, duration, values))
}
