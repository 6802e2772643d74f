package report

import "math"

const largeFactor = 2

// GroupFigure is one figure over the runs of a group that know it, and against the first group's.
type GroupFigure struct {
	Metric    string   `json:"metric"`
	Count     int      `json:"count"`
	Mean      *float64 `json:"mean"`
	StdDev    *float64 `json:"std_dev"` // between the repeats
	Change    *float64 `json:"change"`
	ChangePct *float64 `json:"change_pct"`
	// Noise is how large Change must be to count, with 95% confidence.
	// It and ExceedsNoise are nil with one run on each side.
	Noise        *float64 `json:"noise"`
	ExceedsNoise *bool    `json:"exceeds_noise"`
}

func summarize(metric string, values []float64) GroupFigure {
	f := GroupFigure{Metric: metric, Count: len(values)}
	var total, squares float64
	for _, value := range values {
		total += value
	}
	if f.Count > 0 {
		f.Mean = new(total / float64(f.Count))
	}
	for _, value := range values {
		squares += (value - *f.Mean) * (value - *f.Mean)
	}
	if f.Count > 1 {
		f.StdDev = new(math.Sqrt(squares / float64(f.Count-1)))
	}
	return f
}

// setAgainst makes Welch's t-test.
func (f *GroupFigure) setAgainst(baseline GroupFigure) {
	f.Change, f.ChangePct = change(baseline.Mean, f.Mean)
	if f.Change == nil || f.StdDev == nil && baseline.StdDev == nil {
		return
	}
	noise := margin(*f, baseline)
	// Repeats vary in proportion to their size. On a plain scale the larger side's spread would swallow a fall of 99%,
	// so a change by a large factor is tested as a ratio too.
	low, high := min(*f.Mean, *baseline.Mean), max(*f.Mean, *baseline.Mean)
	if low > 0 && high > largeFactor*low {
		logMargin := math.Copysign(margin(f.relative(), baseline.relative()), *f.Change)
		noise = min(noise, *baseline.Mean*math.Abs(math.Expm1(logMargin)))
	}
	f.Noise = &noise
	// Rounding must not make a difference of two equal figures.
	f.ExceedsNoise = new(math.Abs(*f.Change) > max(noise, 1e-6*math.Abs(*baseline.Mean)))
}

// relative has the standard deviation as a share of the mean, which is about that of the logarithms.
func (f *GroupFigure) relative() GroupFigure {
	return GroupFigure{Count: f.Count, StdDev: ratio(f.StdDev, f.Mean)}
}

// margin is half the width of the 95% confidence interval of the difference between two means.
// A lone run is taken to vary as much as the other side's repeats.
func margin(a, b GroupFigure) float64 {
	if a.StdDev == nil {
		a, b = b, a
	}
	na, nb := float64(a.Count), float64(b.Count)
	va, vb, freedom := *a.StdDev**a.StdDev/na, *a.StdDev**a.StdDev, na-1
	if b.StdDev != nil {
		vb = *b.StdDev * *b.StdDev / nb
		if va+vb > 0 {
			freedom = (va + vb) * (va + vb) / (va*va/(na-1) + vb*vb/(nb-1))
		}
	}
	return criticalT(freedom) * math.Sqrt(va+vb)
}

// criticalT is the two-sided 95% point of Student's t: from a table, and then from its expansion about the normal.
func criticalT(freedom float64) float64 {
	table := []float64{12.706, 4.303, 3.182, 2.776, 2.571, 2.447}
	if whole := math.Floor(max(1, freedom)); int(whole) < len(table) {
		towardsNext := (1/whole - 1/max(1, freedom)) / (1/whole - 1/(whole+1))
		return table[int(whole)-1] * math.Pow(table[int(whole)]/table[int(whole)-1], towardsNext)
	}
	return 1.95996 + 2.3723/freedom + 2.8225/(freedom*freedom) + 2.556/(freedom*freedom*freedom)
}
