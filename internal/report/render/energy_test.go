package render

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/report"
)

func TestATableHasOneUnitOfEnergy(t *testing.T) {
	runs, ranks, gpus := make([]report.Summary, 2), make([]report.Rank, 2), make([]report.GPU, 2)
	attempts, phases, elements := make([]report.Attempt, 2), make([]report.Phase, 2), make([]report.Element, 2)
	for i, joules := range []float64{36e3, 7.2e6} {
		runs[i].EnergyJ, ranks[i].SeenEnergyJ, gpus[i].EnergyJ = &joules, &joules, &joules
		attempts[i].EnergyJ, phases[i].EnergyJ, elements[i].EnergyJ = &joules, &joules, &joules
	}
	for name, draw := range map[string]func(*page){
		"list":     func(p *page) { p.list(runs) },
		"ranks":    func(p *page) { p.ranks(ranks) },
		"array":    func(p *page) { p.array(elements) },
		"GPUs":     func(p *page) { p.gpuGrid(gpus, gpus) },
		"attempts": func(p *page) { p.attempts(attempts, false) },
		"phases":   func(p *page) { p.phases(phases, false) },
	} {
		p := &page{Output: Output{Width: 120}}
		draw(p)
		if got := p.body.String(); !strings.Contains(got, " 0.010 kWh") || !strings.Contains(got, " 2.00 kWh") {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}
