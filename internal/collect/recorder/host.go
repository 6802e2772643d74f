package recorder

import (
	"cmp"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/host"
)

// awaitsHostRow lets a rank with no GPU begin its host stream as soon as one with GPUs does.
func (s *session) awaitsHostRow() bool { return s.plan.JobPID != 0 && s.monitor == nil }

// readHost gives a tick its host row. A hook has no process tree, and reads the job's cgroup.
func (s *session) readHost(tick *record.Tick, last bool) {
	if s.monitor == nil {
		s.monitor = host.NewMonitor(s.monitorOptions())
	}
	values := &record.Values{}
	if s.plan.JobPID != 0 {
		values = s.tree.Values(tick.At)
	}
	for i := range tick.Rows {
		tick.Rows[i].Values.Merge(values)
	}
	if row, ok := s.monitor.Row(tick.At, values, last); ok {
		tick.Streams = append(tick.Streams, row)
	}
}

func (s *session) monitorOptions() host.Options {
	options := host.Options{
		Root: "/", FabricRoot: cmp.Or(os.Getenv("GPUWRAP_HOST_ROOT"), "/"), Task: s.facts.Task,
		Resources: envdetect.ResourcesOf(s.env, s.facts.Task), Interval: s.settings.Interval,
	}
	if s.plan.JobPID != 0 {
		options.Tree = s.tree
	}
	return options
}
