package recorder

import (
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/site"
	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/collect/guard"
	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	guardTopic        = "guard"
	controllerTimeout = 10 * time.Second
)

// HookGuard has a hook's recorder judge the whole job.
type HookGuard struct {
	Policy policy.Policy
	JobID  string
	Nodes  int
	// These run in the hook's daemon, which is root. Tell gets each line of the guard's.
	Tell func(line string) `json:"-"`
	Obey func(guard.Order) `json:"-"`
}

func (s *session) startHookGuard(plan *HookGuard) <-chan record.Event {
	voice := &guardLog{link: s.link, events: make(chan record.Event), topic: guardTopic}
	slurmBin, warned := []string{s.settings.Hook.SlurmBin}, false
	g := &guard.Guard{
		Policy: plan.Policy, Dir: s.settings.Dir, Self: s.facts.Clone(), Now: s.plan.Anchor.Now,
		Suspended: func() bool {
			state := slurmctl.Show(slurmBin, controllerTimeout, plan.JobID)["JobState"]
			if state == "" && !warned {
				warned = true
				voice.warn("the guard does nothing while scontrol does not show this job to hook_user")
			}
			return state != "RUNNING"
		},
		Announce: func(step record.Event, signals bool) { voice.tell("gpuwrap: guard: "+step.Message, step, signals) },
		Warn:     voice.warn,
		Obey:     func(order guard.Order) { s.link.send(message{Order: &order}) },
	}
	go func() {
		config, _ := site.Load("") // gpureport warns of its faults
		g.Limits = config.Thresholds
		g.RunForHooks(plan.Nodes)
	}()
	return voice.events
}
