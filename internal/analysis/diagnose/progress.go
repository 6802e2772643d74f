package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A rate is known from this many ticks with work.
	minWorkTicks = 4
	// Work has stopped after this many times its mean gap, and this many times any pause that it came back from.
	stopFactor, pauseFactor = 8, 3
	// In a slowdown the rate is at most slowRate of that before it, and nearly all the time under slowishRate.
	slowRate, slowishRate, slowShare = 0.75, 0.85, 0.9
	// The rate before a slowdown must have held for this share of the marked time, or it was a burst at the start.
	minBaseShare = 0.1
	// Marks are direct evidence, so they need less time than readings do.
	shortestSpellS = 10
)

// Progress is the marked work of one rank, on the series' clock.
type Progress struct {
	Work   record.Progress
	Phases []record.Phase
	End    record.Time
}

// rate is some spans' work.
type rate struct{ work, seconds, ticks float64 }

func (r rate) perSecond() float64 { return r.work / r.seconds }

func (p Progress) over(from, to int) (r rate) {
	for i := from; i < to; i++ {
		r = rate{r.work + p.Work[i].Work, r.seconds + p.Work.Seconds(i), r.ticks + float64(p.Work[i].Ticks)}
	}
	return r
}

// usualBefore has a rate that the job reached for at least half of the time, so that a burst does not raise it.
func (p Progress) usualBefore(end int) rate {
	whole := p.over(1, end)
	var spans []rate
	for i := 1; i < end; i++ {
		spans = append(spans, p.over(i, i+1))
	}
	slices.SortFunc(spans, func(a, b rate) int { return cmp.Compare(a.perSecond(), b.perSecond()) })
	slowerS := 0.0
	for _, span := range spans {
		slowerS += span.seconds
		if slowerS >= whole.seconds/2 {
			whole.work = min(whole.work, span.perSecond()*whole.seconds)
			break
		}
	}
	return whole
}

// phaseAt leaves out numbers, so that "epoch 2" is the same kind of work as "epoch 1".
func (p Progress) phaseAt(at record.Time) (name string) {
	for _, phase := range p.Phases {
		if phase.StartedAt <= at {
			name = phase.Name
		}
	}
	return strings.Join(strings.FieldsFunc(name, unicode.IsDigit), "")
}

// turnedToOtherWork is true if a job spent the middle of a span in another phase than most of the time before it.
func (p Progress) turnedToOtherWork(span record.Span) bool {
	return p.phaseAt((span.From+span.To)/2) != p.phaseAt((p.Work[0].To+span.From)/2)
}

// isLong reports whether a time is a share of the marked time, or long in any run.
func (d *diagnosis) isLong(seconds, share float64) bool {
	marked := d.job.Progress.End.Sub(d.job.Progress.Work[0].To).Seconds()
	return seconds >= min(share*marked, d.limits.IdleLong.Seconds())
}

func (d *diagnosis) isNotable(seconds float64) bool {
	return seconds >= shortestSpellS && d.isLong(seconds, d.limits.IdlePct/100)
}

// noProgress finds the longest time in which marks of work, which had come regularly, did not.
func (d *diagnosis) noProgress() {
	progress := d.job.Progress
	if len(progress.Work) <= minWorkTicks {
		return
	}
	// The last gap is the one that no mark ended.
	gaps := []record.Span{{From: progress.Work[len(progress.Work)-1].To, To: progress.End}}
	for i := 1; i < len(progress.Work); i++ {
		if progress.Work[i].Ticks == 1 {
			gaps = append(gaps, record.Span{From: progress.Work[i-1].To, To: progress.Work[i].To})
		}
	}
	slices.SortStableFunc(gaps, func(a, b record.Span) int { return cmp.Compare(b.Duration(), a.Duration()) })
	gap := gaps[0]
	last := slices.IndexFunc(progress.Work, func(span record.WorkSpan) bool { return span.To == gap.From })
	before := progress.over(1, last+1)
	seconds := gap.Duration().Seconds()
	unusual := before.ticks >= minWorkTicks && seconds >= stopFactor*before.seconds/before.ticks &&
		(len(gaps) == 1 || gap.Duration() >= pauseFactor*gaps[1].Duration())
	// Another rank or step may have gone on marking.
	silences := silencesIn(gap, d.job.Marked)
	silent := len(silences) > 0 && silences[0].Duration() > gap.Duration()/2
	during := d.bucketsOf(gap)
	explained := slices.ContainsFunc(d.gpus, func(p *profile) bool {
		return p.hung.has((during.from+during.to)/2) || p.Mean(series.Write, during.from, during.to) >= busyIOMBps
	})
	lastPhase := progress.phaseAt(gap.From.Add(-d.Interval))
	if !unusual || !silent || explained || !d.isNotable(seconds) || progress.phaseAt((gap.From+gap.To)/2) != lastPhase {
		return
	}
	f := Finding{Kind: NoProgress, Since: &gap.From}
	f.Figures = map[string]float64{"stopped_s": seconds, "work_per_s": before.perSecond(), "recovered": 0}
	until := "for the last " + text.Duration(seconds)
	if gap.To != progress.End {
		f.Figures["recovered"], until = 1, "for "+text.Duration(seconds)
	}
	f.Message = fmt.Sprintf("The job stopped reporting work at %s, %s. It had run at %s a second.",
		d.offsetAt(gap.From), until, text.Number(before.perSecond()))
	f.Advice = "See what the job's output says at that time. If it was at other work, mark that as a phase; " +
		"if not, gpuwrap --on-no-progress can stop it."
	d.reportProgress(f, during, 1, "no work marked")
}

// slowdown finds the stretch of marked work that fell furthest behind the rate before it.
func (d *diagnosis) slowdown() {
	progress := d.job.Progress
	var worst struct {
		span           record.Span
		before, during rate
		behind         float64
	}
	for from := 2; from < len(progress.Work); from++ {
		before := progress.usualBefore(from)
		for to := from + 1; to <= len(progress.Work); to++ {
			during := progress.over(from, to)
			span := record.Span{From: progress.Work[from-1].To, To: progress.Work[to-1].To}
			behind := during.seconds * (slowishRate - during.perSecond()/before.perSecond())
			if behind > worst.behind && d.isSlowdown(before, during, stretch{from, to}) &&
				!progress.turnedToOtherWork(span) {
				worst.span, worst.before, worst.during, worst.behind = span, before, during, behind
			}
		}
	}
	if worst.behind == 0 {
		return
	}
	before, during := worst.before.perSecond(), worst.during.perSecond()
	f := Finding{Kind: Slowdown, Since: &worst.span.From}
	f.Figures = map[string]float64{"work_per_s": before, "slow_work_per_s": during, "slow_s": worst.during.seconds}
	f.Message = fmt.Sprintf("The job's reported work slowed by %s at %s, from %s to %s a second, for %s.",
		percent(1-during/before), d.offsetAt(worst.span.From), text.Number(before), text.Number(during),
		text.Duration(worst.during.seconds))
	f.Advice = "See what changed at that time: the data, the batch, a GPU's clock, " +
		"or another job on the node or storage."
	d.reportProgress(f, d.bucketsOf(worst.span), 1-during/before, "work at "+percent(during/before)+" of its rate")
}

// isSlowdown tells a lower rate from pauses, between which the work goes as fast as ever.
func (d *diagnosis) isSlowdown(before, during rate, spans stretch) bool {
	if before.ticks < minWorkTicks || during.ticks < minWorkTicks || !d.isLong(before.seconds, minBaseShare) ||
		!(during.perSecond() <= slowRate*before.perSecond()) || !d.isNotable(during.seconds) {
		return false
	}
	slowS, longest := 0.0, 0.0
	for i := spans.from; i < spans.to; i++ {
		span := d.job.Progress.over(i, i+1)
		longest = max(longest, span.seconds/span.ticks)
		isPause := span.ticks == 1 && span.seconds > pauseFactor*during.seconds/during.ticks
		if span.perSecond() < slowishRate*before.perSecond() && !isPause {
			slowS += span.seconds
		}
	}
	return slowS >= slowShare*during.seconds && longest < during.seconds/2
}

// reportProgress gives a finding a share of the GPUs' working time. Idle time is for the findings about it.
func (d *diagnosis) reportProgress(f Finding, during stretch, share float64, detail string) {
	for _, p := range d.gpus {
		if p.unused {
			continue
		}
		evidence := d.evidence(p, during.from, detail)
		evidence.Since = f.Since
		f.Evidence = append(f.Evidence, evidence)
		loss := p.takeAs(PartWork, during, func(int) float64 { return share })
		if lostIn(loss) > 0 {
			f.Losses = append(f.Losses, loss)
		}
	}
	d.report(f)
}
