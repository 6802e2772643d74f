package report

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestCriticalT(t *testing.T) {
	for freedom, want := range map[float64]float64{
		1: 12.706, 1.5: 6.017, 2: 4.303, 4: 2.776, 6: 2.447, 10: 2.228, 30: 2.042, 1000: 1.962,
	} {
		if got := criticalT(freedom); math.Abs(got/want-1) > 0.03 {
			t.Errorf("t at %g degrees of freedom is %g, want %g", freedom, got, want)
		}
	}
}

func TestNoiseAloneSeldomExceedsTheNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func(count int) GroupFigure {
		values := make([]float64, count)
		for i := range values {
			values[i] = 100 + random.NormFloat64()
		}
		return summarize("", values)
	}
	for _, sizes := range [][2]int{{1, 4}, {3, 3}, {8, 5}} {
		exceeded := 0
		for range 4000 {
			figure := draw(sizes[0])
			figure.setAgainst(draw(sizes[1]))
			if *figure.ExceedsNoise {
				exceeded++
			}
		}
		if share := float64(exceeded) / 4000; share < 0.025 || share > 0.06 {
			t.Errorf("groups of %v differed %.1f%% of the time, want about 5%%", sizes, 100*share)
		}
	}
}

func TestALargeFactorExceedsTheNoiseOfFewRepeats(t *testing.T) {
	for _, c := range []struct {
		baseline, other []float64
		exceeds         bool
	}{
		{[]float64{1000, 1200}, []float64{10, 12}, true},
		{[]float64{10, 12}, []float64{1000, 1200}, true},
		{[]float64{3300, 3900}, []float64{36}, true},
		{[]float64{20, 2000}, []float64{10, 12}, false},
		{[]float64{1000, 1200}, []float64{900, 1100}, false},
	} {
		f := summarize("", c.other)
		f.setAgainst(summarize("", c.baseline))
		if *f.ExceedsNoise != c.exceeds || (math.Abs(*f.Change) > *f.Noise) != c.exceeds {
			t.Errorf("%v against %v: a change of %g, and noise of %g", c.other, c.baseline, *f.Change, *f.Noise)
		}
	}
}
