package recorder

import (
	"errors"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/retry"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/nvml"
	"github.com/gpuwrap/gpuwrap/internal/gpu/vendors"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	firstRediscovery   = 500 * time.Millisecond
	longestRediscovery = 5 * time.Minute
)

// discovery is one try at finding the task's GPUs.
type discovery struct {
	driver gpu.Driver // nil until it opens
	chosen envdetect.Chosen
	err    error
}

// discover tries again, ever more rarely, for as long as the driver or a card fails.
func discover(choose func([]gpu.Device) envdetect.Chosen, around nvml.Around, results chan<- discovery) {
	var driver gpu.Driver
	backoff := retry.Local(firstRediscovery, longestRediscovery, 1.5)
	for {
		var cards []gpu.Device
		var err error
		if driver == nil {
			driver, err = vendors.OpenWith(around)
		}
		if err == nil {
			cards, err = driver.Devices()
		}
		chosen, failed := choose(cards), func(card gpu.Device) bool { return card.Err != nil }
		results <- discovery{driver, chosen, err}
		// A UUID that matched nothing may be that of a card which failed.
		missing := slices.ContainsFunc(chosen.Devices, failed) ||
			chosen.Problem != "" && slices.ContainsFunc(cards, failed)
		if errors.Is(err, gpu.ErrNoDriver) || err == nil && !missing {
			return
		}
		time.Sleep(backoff.NextBackOff())
	}
}

// chooser returns a function that is safe to call beside the session.
func (s *session) chooser() func([]gpu.Device) envdetect.Chosen {
	task, env, hook := s.facts.Task, s.env, s.plan.Hook
	return func(cards []gpu.Device) envdetect.Chosen {
		if hook != nil {
			return envdetect.ChooseForHook(env, hook.Gres, cards)
		}
		return envdetect.Choose(task, env, cards)
	}
}

// adopt starts to sample the GPUs that a discovery added.
func (s *session) adopt(d discovery) (added bool) {
	s.driver, s.answered = d.driver, true
	if d.err != nil {
		s.driverFailed(d.err)
		return false
	}
	heldBack := s.candidates.holdBack(&d.chosen, s.now())
	s.setChoice(d.chosen.Choice)
	switch {
	case heldBack: // the warning about the container says so
	case len(d.chosen.Devices) == 0:
		s.warnPerNode("no GPU", "no GPU is recorded: "+d.chosen.Reason)
	case d.chosen.Problem != "":
		s.warn("selection", d.chosen.Reason)
	}
	for _, device := range d.chosen.Devices {
		if device.Err != nil {
			event := record.Event{Cause: record.CauseOpenFailed, GPUIndex: device.Index, Detail: device.Err.Error()}
			if device.Allocated { // so that it counts as missing
				s.facts.GPUsOnNode = max(s.facts.GPUsOnNode, len(d.chosen.Devices))
			}
			s.addEvent(event)
			s.warn(event.Detail, event.Worded().Message+"; the others are recorded")
		} else if !s.sampled[device.UUID] {
			s.startSampling(device)
			added = true
		}
	}
	return added
}

func (s *session) driverFailed(err error) {
	// A machine with no driver has no GPUs, unless its scheduler says otherwise.
	expected := s.facts.GPUsOnNode > 0 || s.facts.Choice.Variables["CUDA_VISIBLE_DEVICES"] != ""
	if len(s.facts.GPUs) == 0 {
		s.setChoice(record.Choice{
			Reason: err.Error(), Variables: s.facts.Choice.Variables,
			Settled: errors.Is(err, gpu.ErrNoDriver) && !expected,
		})
	}
	s.addEvent(record.Event{Cause: record.CauseDriverFailed, Detail: err.Error()})
	s.warnPerNode("driver", "no GPU is recorded: "+err.Error())
}

func (s *session) setChoice(choice record.Choice) {
	s.changed = s.changed || choice.Reason != s.facts.Choice.Reason
	s.facts.Choice = choice
}

// startSampling gives a GPU the position that it had under an earlier recorder, if it had one.
func (s *session) startSampling(device gpu.Device) {
	position := slices.IndexFunc(s.facts.GPUs, func(known record.GPU) bool { return known.UUID == device.UUID })
	if position < 0 {
		position = len(s.facts.GPUs)
		s.facts.GPUs, s.changed = append(s.facts.GPUs, device.GPU), true
	}
	s.sampled[device.UUID] = true
	device = s.sampler.Add(position, device)
	if s.plan.JobPID != 0 { // a hook cannot tell the job's processes
		s.owners.Add(position, device, s.now())
	}
}
