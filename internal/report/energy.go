package report

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// An energy that covers this much of the time counts as whole.
const wholeEnergyPct = 95

// PartialEnergyPct is the share of some GPUs' time that their energy covers. It is nil if that is nearly all, or none.
// MIG slices are left out, since their energy is the card's.
func PartialEnergyPct(gpus ...GPU) *float64 {
	var held, covered float64
	for _, gpu := range gpus {
		if gpu.ParentUUID == nil {
			held += gpu.GPUSeconds
			covered += gpu.energyS
		}
	}
	return partialPct(covered, held)
}

// PartialEnergyPct is that of the group's runs that have an energy.
func (g Group) PartialEnergyPct() *float64 {
	var gpus []GPU
	for _, run := range g.Runs {
		if run.EnergyJ != nil {
			gpus = append(gpus, run.GPUs...)
		}
	}
	return PartialEnergyPct(gpus...)
}

func partialPct(covered, held float64) *float64 {
	if covered <= 0 || 100*covered >= wholeEnergyPct*held {
		return nil
	}
	return new(100 * covered / held)
}

// EnergyFormat writes all of a table's energies in one unit: the one that text.Energy gives the largest.
func EnergyFormat(joules []*float64) func(float64) string {
	largest := 0.0
	for _, value := range joules {
		largest = max(largest, math.Abs(orZero(value)))
	}
	size, unit := 3.6e9, " MWh"
	switch {
	case largest < 1000:
		size, unit = 1, " J"
	case largest < 360e3:
		size, unit = 1e3, " kJ"
	case largest < 3.6e9:
		size, unit = 3.6e6, " kWh"
	}
	return func(value float64) string { return text.Number(value/size) + unit }
}

// EnergyFormat has one unit for all the groups.
func (c Comparison) EnergyFormat() func(float64) string {
	var means []*float64
	for _, group := range c.Groups {
		means = append(means, group.Figure("energy_j").Mean)
	}
	return EnergyFormat(means)
}
