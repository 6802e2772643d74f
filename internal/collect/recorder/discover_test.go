package recorder

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/host"
	"github.com/gpuwrap/gpuwrap/internal/sampler/share"
)

// bareSession has no store. What it tells the supervisor goes to sent.
func bareSession() (s *session, sent *bytes.Buffer) {
	sent = &bytes.Buffer{}
	s = &session{link: &link{encoder: json.NewEncoder(sent)}, sampled: map[string]bool{}}
	s.sampler = share.New(time.Second, s.plan.Anchor, "")
	return s, sent
}

func cardNamed(uuid string, index int, allocated bool, err error) gpu.Device {
	return gpu.Device{GPU: record.GPU{UUID: uuid, Index: index, Allocated: allocated}, Err: err}
}

func found(devices ...gpu.Device) discovery {
	return discovery{chosen: envdetect.Chosen{Choice: record.Choice{Settled: true}, Devices: devices}}
}

func TestACardThatFailsCountsAsMissingUntilItAnswers(t *testing.T) {
	s, sent := bareSession()
	good := cardNamed("GPU-b", 1, true, nil)
	s.adopt(found(cardNamed("", 0, true, errors.New("lost")), good))
	if len(s.facts.GPUs) != 1 || s.facts.GPUsOnNode != 2 || s.facts.Events[0].Cause != record.CauseOpenFailed {
		t.Errorf("%+v", s.facts)
	}
	if !bytes.Contains(sent.Bytes(), []byte("the others are recorded")) {
		t.Errorf("sent %s", sent)
	}
	both := found(cardNamed("GPU-a", 0, true, nil), good)
	if !s.adopt(both) || s.adopt(both) || len(s.facts.GPUs) != 2 || s.facts.GPUs[0].UUID != "GPU-b" {
		t.Errorf("each card is added once and keeps its position, but there are %+v", s.facts.GPUs)
	}
}

func TestNoDriverMeansNoGPUsUnlessTheSchedulerGaveSome(t *testing.T) {
	for given, settled := range map[int]bool{0: true, 2: false} {
		s, _ := bareSession()
		s.facts.GPUsOnNode = given
		s.adopt(discovery{err: gpu.ErrNoDriver})
		if s.facts.Choice.Settled != settled {
			t.Errorf("with %d given, the choice is %+v", given, s.facts.Choice)
		}
	}
}

func TestAHiddenJobSamplesOnlyWhatAVariablePicked(t *testing.T) {
	for _, picked := range []bool{false, true} {
		s, _ := bareSession()
		s.candidates = &candidates{owners: host.NewOwners(host.Job{})}
		added := s.adopt(found(cardNamed("GPU-a", 0, picked, nil)))
		if added != picked || s.facts.Choice.Uncertain == picked || s.facts.Choice.Settled != picked {
			t.Errorf("picked %v: added %v, with the choice %+v", picked, added, s.facts.Choice)
		}
	}
}
