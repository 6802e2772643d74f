package record

import "time"

// Span is the time after From, up to and including To.
type Span struct {
	From Time `json:"from"`
	To   Time `json:"to"`
}

// Duration is the span's length.
func (s Span) Duration() time.Duration { return s.To.Sub(s.From) }

// Sums are a GPU's headline figures, in a form that adds up across files and recordings.
type Sums struct {
	Samples        int64    `json:"samples"`
	MeasuredS      float64  `json:"measured_s"`
	UtilS          float64  `json:"util_s"`     // time with a utilization reading
	UtilPctS       float64  `json:"util_pct_s"` // utilization × time
	EnergyJ        *float64 `json:"energy_j"`
	MemUsedPeakMiB *float64 `json:"mem_used_peak_mib"`
}

// Add takes in other's figures.
func (s *Sums) Add(other Sums) {
	s.Samples += other.Samples
	s.MeasuredS += other.MeasuredS
	s.UtilS += other.UtilS
	s.UtilPctS += other.UtilPctS
	s.EnergyJ = AddKnown(s.EnergyJ, other.EnergyJ)
	s.MemUsedPeakMiB = MaxKnown(s.MemUsedPeakMiB, other.MemUsedPeakMiB)
}

// AddRow takes in one row.
func (s *Sums) AddRow(row *Row) {
	seconds := row.Duration.Seconds()
	s.Samples++
	s.MeasuredS += seconds
	if util, ok := row.Values.Get(GPUUtil); ok {
		s.UtilS += seconds
		s.UtilPctS += util * seconds
	}
	if energy, ok := row.Values.Get(Energy); ok && seconds > 0 { // a first row's 0 tells nothing
		s.EnergyJ = AddKnown(s.EnergyJ, &energy)
	}
	if used, ok := row.Values.Get(MemUsed); ok && (s.MemUsedPeakMiB == nil || used > *s.MemUsedPeakMiB) {
		s.MemUsedPeakMiB = new(used)
	}
}

// UtilPct is the time-weighted mean utilization, or nil.
func (s Sums) UtilPct() *float64 {
	if s.UtilS <= 0 {
		return nil
	}
	return new(s.UtilPctS / s.UtilS)
}

// AddKnown is SQL's sum: unknown only when both are.
func AddKnown(a, b *float64) *float64 {
	switch {
	case b == nil:
		return a
	case a == nil:
		return new(*b)
	default:
		return new(*a + *b)
	}
}

// MaxKnown is SQL's max.
func MaxKnown(a, b *float64) *float64 {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}

// GPUTotals sums up one GPU's rows.
type GPUTotals struct {
	Sums
	Spans []Span `json:"spans"` // when it has rows, in order
}

// Totals sums up a file's ticks, so that a listing need not read them.
type Totals struct {
	NextSeq  int64       `json:"next_seq"`
	LastAt   Time        `json:"last_at"`
	GPUs     []GPUTotals `json:"gpus"` // by position in Facts.GPUs
	Phases   []Phase     `json:"phases,omitempty"`
	Marked   Marked      `json:"marked,omitempty"`
	Progress Progress    `json:"progress,omitempty"`
}

// AddTick takes in one tick.
func (t *Totals) AddTick(tick *Tick) {
	t.NextSeq, t.LastAt = tick.Seq+1, tick.At
	for i := range tick.Rows {
		row := &tick.Rows[i]
		gpu := t.GPU(row.GPU)
		gpu.AddRow(row)
		gpu.cover(Span{tick.At.Add(-row.Duration), tick.At})
	}
	t.Phases = AppendPhases(t.Phases, tick.Marks...)
	t.Marked.AddTick(tick)
	t.Progress.AddTick(tick)
}

// Add takes in the totals of the recording's next file.
func (t *Totals) Add(next Totals) {
	t.NextSeq, t.LastAt = max(t.NextSeq, next.NextSeq), max(t.LastAt, next.LastAt)
	for position, from := range next.GPUs {
		gpu := t.GPU(position)
		gpu.Add(from.Sums)
		for _, span := range from.Spans {
			gpu.cover(span)
		}
	}
	t.Phases = AppendPhases(t.Phases, next.Phases...)
	t.Marked.Add(next.Marked...)
	t.Progress.Add(next.Progress...)
}

// AppendPhases appends marks, folding each that starts no new phase into the last.
func AppendPhases(phases []Phase, marks ...Phase) []Phase {
	for _, mark := range marks {
		if last := len(phases) - 1; last >= 0 && (mark.Name == "" || mark.Name == phases[last].Name) {
			phases[last].Work = AddKnown(phases[last].Work, mark.Work)
		} else {
			phases = append(phases, mark)
		}
	}
	return phases
}

// GPU returns the totals at a position, making room for them.
func (t *Totals) GPU(position int) *GPUTotals {
	for len(t.GPUs) <= position {
		t.GPUs = append(t.GPUs, GPUTotals{})
	}
	return &t.GPUs[position]
}

func (g *GPUTotals) cover(span Span) {
	if last := len(g.Spans) - 1; last >= 0 && span.From <= g.Spans[last].To {
		g.Spans[last].To = max(span.To, g.Spans[last].To)
		return
	}
	g.Spans = append(g.Spans, span)
}
