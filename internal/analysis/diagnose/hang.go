package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// A wait that ended is a hang only if it was this many times Thresholds.HangMin, and a tenth of the run or longWait.
const (
	recoveredFactor = 2.5
	longWait        = 15 * time.Minute
)

// stuck is one GPU's part in a hang.
type stuck struct {
	*spin
	during stretch
	// onset is when it changed, in buckets and parts of one.
	onset float64
	// idle is set for a GPU that stopped, and did not spin; fromStart for one that spun from its first kernel on.
	idle, fromStart bool
}

// Hung gives the finding if the GPUs of a running job are in a hang at the end of the series, with at least some
// confidence. doubt says why it is not certain, if it is not.
func Hung(s *series.Series, job Job, limits Thresholds, least Confidence) (f Finding, doubt string, isHung bool) {
	job.State = record.Running
	d := newDiagnosis(s, job, limits)
	hung, common := d.findHang(d.spins(), least)
	if len(hung) == 0 {
		return Finding{}, "", false
	}
	doubt = doubtAbout(hung)
	d.reportHang(hung, common)
	f = d.result.Findings[0]
	return f, doubt, f.Figures["recovered"] == 0
}

func doubtAbout(hung []stuck) string {
	for _, s := range hung {
		_, why := s.judge(s.over(s.during))
		if s.fromStart {
			why = noEarlierWork
		}
		if why != noDoubt && !s.idle {
			return s.explain(why, s.during)
		}
	}
	return ""
}

func (d *diagnosis) spins() []*spin {
	spins := make([]*spin, len(d.used))
	for i, p := range d.used {
		spins[i] = newSpin(d.Series, p, d.limits)
	}
	return spins
}

// hangs finds GPUs that stopped working and went on reading as busy. Shorter waits become quiet time.
func (d *diagnosis) hangs() {
	spins := d.spins()
	if hung, common := d.findHang(spins, Likely); len(hung) > 0 {
		d.reportHang(hung, common)
	} else if d.job.State != record.Completed {
		d.notePossibleHang(spins)
	}
}

// notePossibleHang counts nothing as lost.
func (d *diagnosis) notePossibleHang(spins []*spin) {
	var hung []stuck
	for _, sp := range spins {
		waits, _ := d.waits(sp, Possible)
		if s, found := d.longSpin(sp, waits, Possible); found && s.during.to >= sp.held.to-2 {
			hung = append(hung, s)
		}
	}
	doubt := doubtAbout(hung)
	if doubt != "" && len(hung) == len(spins) {
		d.note("possible hang", "Power fell at %s and stayed flat. That counts as work, though it may be a hang: %s. "+
			"Marks of work would tell (gpuwrap mark --work).", d.offset(hung[0].during.from), doubt)
	}
}

// findHang gives the GPUs that were in a hang, if there was one, and its usual stretch.
func (d *diagnosis) findHang(spins []*spin, least Confidence) (hung []stuck, common stretch) {
	var others []*spin
	for _, sp := range spins {
		waits, marked := d.waits(sp, least)
		sp.markQuiet(least, marked)
		if s, found := d.longSpin(sp, waits, least); found {
			hung = append(hung, s)
		} else {
			others = append(others, sp)
		}
	}
	if len(hung) == 0 {
		return nil, common
	}
	common.from = int(medianOf(hung, func(s stuck) float64 { return float64(s.during.from) }))
	common.to = int(medianOf(hung, func(s stuck) float64 { return float64(s.during.to) }))
	if slices.ContainsFunc(d.gpus, func(p *profile) bool { return p.writesThrough(common) }) {
		return nil, common
	}
	first, spinning := hung[0], len(hung)
	working, lighter := 0, 0
	for _, sp := range others {
		quiet := stretches(sp.held, 1, func(b int) bool { return sp.quiet[b] > 0.9 })
		at := slices.IndexFunc(quiet, func(q stretch) bool { return q.covers(common) })
		switch {
		case at >= 0 && !sp.worksThrough(common):
			during := stretch{quiet[at].from, min(quiet[at].to, common.to)}
			hung = append(hung, stuck{spin: sp, during: during, idle: sp.over(during)(series.Util) < pinnedPct/2})
		case sp.Step != first.Step:
		case sp.over(common)(series.Power) > confirmedPower*sp.working[series.Power]:
			working++
		case sp.worksThrough(common):
			lighter++
		}
	}
	// GPUs that spin while a few work, or while any turns to other work such as an evaluation, are waiting for those.
	whole := working == 0 && 2*len(hung) >= len(d.used)
	few := spinning <= max(working, len(d.used)-len(hung)) && d.job.State != record.Completed
	if lighter == 0 && (whole || few && !first.fromStart && d.endsTheWork(first.profile, first.during)) {
		return hung, common
	}
	for _, s := range hung[:spinning] {
		clear(s.quiet[s.during.from:s.during.to])
	}
	return nil, common
}

// worksThrough reports whether a GPU showed activity in most of a stretch.
func (p *profile) worksThrough(within stretch) bool {
	return within.mostly(func(b int) bool {
		return showsWork(func(signal series.Signal) float64 { return p.at(signal, b) })
	})
}

// writesThrough reports whether the job wrote in earnest in most of a stretch, as it does a checkpoint.
func (p *profile) writesThrough(within stretch) bool {
	return within.mostly(func(b int) bool { return p.at(series.Write, b) >= busyIOMBps })
}

// waits lists the stretches in which a GPU spun, and apart from them those in which the job's marks showed
// that it did not.
func (d *diagnosis) waits(sp *spin, least Confidence) (waits, marked []stretch) {
	afterWork := stretch{min(sp.firstWork, sp.held.to), sp.held.to}
	for _, wait := range stretches(afterWork, 2, func(b int) bool { return sp.confidence[b] >= least }) {
		// Marks are kept too coarsely to speak of a short wait between spells of work.
		if d.Seconds(wait.len()) < d.limits.HangMin.Seconds() && wait.to < sp.held.to {
			waits = append(waits, wait)
			continue
		}
		silent := d.unmarked(wait)
		if silent.len() == 0 {
			marked = append(marked, wait)
			continue
		}
		waits = append(waits, silent)
		marked = append(marked, stretch{wait.from, silent.from}, stretch{silent.to, wait.to})
	}
	return waits, marked
}

// markQuiet counts spinning as time without work.
func (sp *spin) markQuiet(least Confidence, except []stretch) {
	for b, confidence := range sp.confidence {
		if confidence >= least && !slices.ContainsFunc(except, func(s stretch) bool { return s.has(b) }) {
			sp.quiet[b] = 1
		}
	}
}

// longSpin gives the GPU's last wait that is too long to be a part of its routine.
func (d *diagnosis) longSpin(sp *spin, waits []stretch, least Confidence) (hang stuck, found bool) {
	if never, is := sp.neverWorked(); is && len(waits) == 0 {
		never = d.unmarked(never)
		long := d.Seconds(never.len()) >= recoveredFactor*d.limits.HangMin.Seconds()
		return stuck{spin: sp, during: never, fromStart: true},
			long && least < Certain && d.job.State != record.Completed
	}
	lengths := make([]int, len(waits))
	for i, wait := range waits {
		lengths[i] = wait.len()
	}
	slices.Sort(lengths)
	for _, wait := range waits {
		routine := len(waits) >= 3 && wait.len() < 2*lengths[len(lengths)-3]
		if !routine && sp.mostly(least, wait) && d.isHang(sp, wait) {
			hang, found = stuck{spin: sp, during: wait}, true
		}
	}
	return hang, found
}

// isHang asks more of a wait that the job came out of.
func (d *diagnosis) isHang(sp *spin, wait stretch) bool {
	seconds, notable := d.Seconds(wait.len()), min(0.1*sp.seconds, longWait.Seconds())
	switch {
	case seconds < max(d.limits.HangMin, 3*d.Interval).Seconds() || !sp.flat(wait):
		return false
	case !d.endsTheWork(sp.profile, wait):
		return seconds >= max(recoveredFactor*d.limits.HangMin.Seconds(), notable)
	default:
		return d.job.State != record.Completed || seconds >= notable
	}
}

// endsTheWork reports whether the GPU did next to nothing after a stretch.
func (d *diagnosis) endsTheWork(p *profile, wait stretch) bool {
	after := 0.0
	for b := wait.to + 1; b < p.held.to; b++ {
		after += (1 - p.quiet[b]) * float64(p.left[b])
	}
	return after <= max(sustainedS, d.Step.Seconds())
}

// findOnset reads, from the power of the bucket before the hang, how far through that bucket the change came.
func (s *stuck) findOnset() {
	before := s.during.from - 1
	low := s.Mean(series.Power, s.during.from, s.during.to)
	working := median(known(s.Values[series.Power], stretch{max(0, before-8), before}))
	early := clamp((working - s.at(series.Power, before)) / (working - low))
	late := clamp((s.at(series.Power, s.during.from) - low) / (working - low))
	s.onset = float64(s.during.from)
	if working > 1.2*low {
		s.onset += late - early
	}
}

func (d *diagnosis) reportHang(hung []stuck, common stretch) {
	for i := range hung {
		hung[i].findOnset()
	}
	slices.SortStableFunc(hung, func(a, b stuck) int { return cmp.Compare(a.onset, b.onset) })
	suspect := d.suspect(hung)
	f := Finding{Kind: Hang}
	var gpus []*profile
	for _, s := range hung {
		s.hung = s.during
		loss := s.takeAs(partHang, s.during, all)
		detail := "went idle"
		if !s.idle {
			detail = fmt.Sprintf("%s utilization at %s", text.Percent(s.Mean(series.Util, s.during.from, s.during.to)),
				text.Watts(s.Mean(series.Power, s.during.from, s.during.to)))
		}
		evidence := d.evidence(s.profile, s.during.from, detail)
		evidence.Since = new(d.Start.Add(time.Duration(s.onset * float64(d.Step))))
		gpus, f.Losses, f.Evidence = append(gpus, s.profile), append(f.Losses, loss), append(f.Evidence, evidence)
	}
	spinning := slices.DeleteFunc(slices.Clone(hung), func(s stuck) bool { return s.idle })
	level := func(signal series.Signal) (before, during float64) {
		return medianOf(spinning, func(s stuck) float64 { return s.working[signal] }),
			medianOf(spinning, func(s stuck) float64 { return s.Mean(signal, s.during.from, s.during.to) })
	}
	working, power := level(series.Power)
	signs := "power stayed flat at " + text.Watts(power)
	if power < confirmedPower*working {
		signs = fmt.Sprintf("power fell from %s to %s and stayed flat", text.Watts(working), text.Watts(power))
	}
	if before, during := level(series.MemUtil); before >= series.MemoryWorkPct && during < before {
		signs += fmt.Sprintf(", and memory activity fell from %s to %s", text.Percent(before), text.Percent(during))
	} else if before, during := level(series.SMActive); during < fallen*before {
		signs += fmt.Sprintf(", and SM activity fell from %s to %s", text.Percent(before), text.Percent(during))
	} else if before, during := level(series.Link); during < fallen*before {
		signs += ", and NVLink traffic fell away"
	}
	seconds := medianOf(f.Losses, func(loss Loss) float64 { return lostIn(loss) })
	f.Figures = map[string]float64{"hang_s": seconds, "power_w": power, "working_power_w": working, "recovered": 0}
	f.Message = fmt.Sprintf("%s hung for %s, from %s: utilization stayed pinned while %s.%s", d.who(gpus),
		text.Duration(seconds), d.offset(common.from), signs, suspect)
	f.Advice = "Set a timeout on collectives, so that a hang ends the job, and rerun with NCCL_DEBUG=INFO."
	if suspect != "" && !d.together(hung) {
		f.Advice = fmt.Sprintf("Read the log of the worker on %s. %s If that node comes up again, %s.", gpus[0].place(),
			f.Advice, d.avoid(gpus[:1]))
	}
	if !d.endsTheWork(spinning[0].profile, spinning[0].during) {
		f.Figures["recovered"], f.Message = 1, f.Message+" Then work went on."
	} else if d.job.State == record.Running {
		f.Message = f.Message + " The job is still running."
		f.Advice = "Take a stack trace (py-spy dump, gdb), then end the job" + d.cancel() + ". " + f.Advice
	}
	d.report(f)
}

// together reports whether nothing marks out the first GPU of a hang.
func (d *diagnosis) together(hung []stuck) bool {
	lead := hung[len(hung)/2].onset - hung[0].onset
	return (!hung[0].idle || hung[len(hung)-1].idle) &&
		lead*d.Step.Seconds() < max(0.7*d.Interval.Seconds(), 0.2*d.Step.Seconds())
}

// suspect is a sentence on the GPU that changed first. If none did, it moves one that went idle to the front.
func (d *diagnosis) suspect(hung []stuck) string {
	if len(hung) < 2 {
		return ""
	}
	if at := slices.IndexFunc(hung, func(s stuck) bool { return s.idle }); at > 0 && hung[at].onset-hung[0].onset < 1 {
		hung[0], hung[at] = hung[at], hung[0]
	}
	lead := (hung[len(hung)/2].onset - hung[0].onset) * d.Step.Seconds()
	switch {
	case d.together(hung):
		return " No GPU changed before the rest."
	case hung[0].idle:
		return fmt.Sprintf(" %s changed first: it went idle, and the rest wait for it.", hung[0].place())
	default:
		return fmt.Sprintf(" %s changed first, about %s before the rest.", hung[0].place(), text.Duration(lead))
	}
}
