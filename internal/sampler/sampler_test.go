package sampler

import (
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// script is a sampler whose clock moves a second in each tick.
type script struct {
	*Sampler
	second   int
	sums     record.Values
	messages []string
}

func newScript() *script {
	s := &script{}
	s.Sampler = New(time.Second, func() record.Time { return record.Time(1e6 * (1 + s.second)) })
	return s
}

func (s *script) add(position int, parent string, read func(r *gpu.Reading, second int)) {
	s.Add(position, gpu.Device{GPU: record.GPU{UUID: "GPU", ParentUUID: parent, DefaultPowerLimitW: new(70.0)},
		Sensors: []gpu.Sensor{{Read: func(r *gpu.Reading) error { read(r, s.second); return nil }}}})
}

// run waits for each answer, however busy the machine is.
func (s *script) run(ticks int) {
	for range ticks {
		for _, p := range s.probes {
			p.ask(s.now(), false)
			(<-s.answers).answered = true
		}
		sample := s.Sample(false)
		for _, row := range sample.Tick.Rows {
			for m := range record.MetricCount {
				sum, _ := s.sums.Get(m)
				value, _ := row.Values.Get(m)
				s.sums.Set(m, sum+value)
			}
		}
		for _, notice := range sample.Notices {
			s.messages = append(s.messages, notice.Message)
		}
		s.second++
	}
}

func (s *script) wantSum(t *testing.T, m record.Metric, want float64) {
	t.Helper()
	if got, _ := s.sums.Get(m); got != want {
		t.Errorf("%s adds up to %g, want %g", record.Metrics[m].Name, got, want)
	}
}

func TestOneImpossiblePowerReadingLeavesEnergyWhole(t *testing.T) {
	for odd, joules := range map[float64]float64{593: 400, 4e6: 400, -50: 400, 90: 440} {
		s := newScript()
		s.add(0, "", func(r *gpu.Reading, second int) {
			r.Level(record.Power, []float64{50, 50, 50, 50, odd, 50, 50, 50, 50}[second])
		})
		s.run(9)
		s.wantSum(t, record.Energy, joules)
		if noticed := len(s.messages) == 1; noticed != (joules == 400) {
			t.Errorf("%g W: %q", odd, s.messages)
		}
	}
}

func TestAMisreadCounterGainsNothing(t *testing.T) {
	s := newScript()
	s.add(0, "", func(r *gpu.Reading, second int) {
		r.Level(record.GPUUtil, 50)
		r.Total(record.ECCCorrected, []float64{500, 501, 0, 502, 1 << 32, 502, 503}[second])
		r.Total(record.NVLinkTx, []float64{0, 10, 20, 1e15, 40, 50, 60}[second])
	})
	s.run(7)
	s.wantSum(t, record.ECCCorrected, 3)
	s.wantSum(t, record.NVLinkTx, 40)
	all := strings.Join(s.messages, "\n")
	if !strings.Contains(all, "ecc_corrected") || !strings.Contains(all, "nvlink_tx") {
		t.Error(all)
	}
}

func TestARemovedSliceHandsOnItsCardsEnergy(t *testing.T) {
	s := newScript()
	for position := range 3 {
		s.add(position, "card", func(r *gpu.Reading, _ int) { r.Level(record.Power, 50) })
	}
	s.run(3)
	s.Remove(0)
	s.run(2)
	s.wantSum(t, record.Energy, 4*50)
	s.wantSum(t, record.Power, (3*3+2*2)*50)
}
