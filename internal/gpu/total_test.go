package gpu

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestATotalLosesOnlyItsImpossibleJumps(t *testing.T) {
	var total SteadyTotal
	card, now := record.GPU{DefaultPowerLimitW: new(70.0)}, time.Now()
	for i, step := range [][2]float64{{9000, 9000}, {9050, 9050}, {4e7, 9050}, {9150, 9150},
		{5e7, 9150}, {5e7 + 50, 9200}, {10, 10}, {60, 60}} {
		now = now.Add(time.Second)
		if got := total.Next(Value{record.Energy, step[0]}, card, now); got != step[1] {
			t.Errorf("reading %d gave %g, want %g", i, got, step[1])
		}
	}
}
