package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/series"
	"github.com/gpuwrap/gpuwrap/internal/text"
)

// A wait that ended is a hang only if it was this many times Thresholds.HangMin, and a tenth of the run or longWait.
const (
	recoveredFactor = 2.5
	longWait        = 15 * time.Minute
)

// stuck is one GPU's part in a hang.
type stuck struct {
	spin
	during stretch
	// onset is when it changed, in buckets and parts of one.
	onset float64
	// idle is set for a GPU that stopped, and did not spin.
	idle bool
}

// Hung gives the finding if the GPUs of a running job are in a hang at the end of the series.
func Hung(s *series.Series, job Job, limits Thresholds) (Finding, bool) {
	job.State = record.Running
	e := newExam(s, job, limits)
	if e.hangs(); len(e.result.Findings) == 0 || e.result.Findings[0].Figures["recovered"] != 0 {
		return Finding{}, false
	}
	return e.result.Findings[0], true
}

// hangs finds GPUs that stopped working and went on reading as busy. Shorter waits become quiet time.
func (e *exam) hangs() {
	var hung []stuck
	var others []spin
	for _, p := range e.used {
		sp := newSpin(e.Series, p, e.limits)
		if during, found := e.longSpin(&sp); found {
			hung = append(hung, stuck{spin: sp, during: during})
		} else {
			others = append(others, sp)
		}
	}
	if len(hung) == 0 {
		return
	}
	common := stretch{int(medianOf(hung, func(s stuck) float64 { return float64(s.during.from) })), int(medianOf(hung, func(s stuck) float64 { return float64(s.during.to) }))}
	spinning, working := len(hung), 0
	for _, sp := range others {
		quiet := stretches(sp.held, 1, func(b int) bool { return sp.quiet[b] > 0.9 })
		at := slices.IndexFunc(quiet, func(q stretch) bool { return 2*(min(q.to, common.to)-max(q.from, common.from)) > common.len() })
		if at >= 0 {
			during := stretch{quiet[at].from, min(quiet[at].to, common.to)}
			hung = append(hung, stuck{spin: sp, during: during, idle: sp.Mean(series.Util, during.from, during.to) < pinnedPct/2})
		} else if sp.Step == hung[0].Step && sp.Mean(series.Power, common.from, common.to) > confirmedPower*sp.working[series.Power] {
			working++
		}
	}
	// Many GPUs that spin while a few work are waiting for those, which is an imbalance.
	if first := hung[0]; working == 0 && 2*len(hung) >= len(e.used) || spinning <= max(working, len(e.used)-len(hung)) && first.mostlySure(first.during) && e.endsTheWork(first.profile, first.during) {
		e.reportHang(hung, common)
		return
	}
	for _, s := range hung[:spinning] {
		clear(s.quiet[s.during.from:s.during.to])
	}
}

func (sp *spin) mostlySure(within stretch) bool {
	return 2*countTrue(sp.sure[within.from:within.to]) > within.len()
}

func countTrue(flags []bool) (count int) {
	for _, flag := range flags {
		if flag {
			count++
		}
	}
	return count
}

// longSpin gives the GPU's last wait that is too long to be a part of its routine.
func (e *exam) longSpin(sp *spin) (hang stretch, found bool) {
	likely := make([]bool, e.Len)
	sp.sure = make([]bool, e.Len)
	for b := sp.held.from; b < sp.held.to; b++ {
		if likely[b], sp.sure[b] = sp.spinning(b); sp.sure[b] {
			sp.quiet[b] = 1
		}
	}
	waits := stretches(stretch{min(sp.firstWork, sp.held.to), sp.held.to}, 2, func(b int) bool { return likely[b] })
	if never, is := sp.neverWorked(); is && len(waits) == 0 {
		return never, e.job.State != record.Completed && e.Seconds(never.len()) >= recoveredFactor*e.limits.HangMin.Seconds()
	}
	lengths := make([]int, len(waits))
	for i, wait := range waits {
		lengths[i] = wait.len()
	}
	slices.Sort(lengths)
	for _, wait := range waits {
		routine := len(waits) >= 3 && wait.len() < 2*lengths[len(lengths)-3]
		if !routine && 4*countTrue(likely[wait.from:wait.to]) >= 3*wait.len() && e.isHang(sp, wait) {
			hang, found = wait, true
		}
	}
	return hang, found
}

// isHang asks more of a wait that the job came out of.
func (e *exam) isHang(sp *spin, wait stretch) bool {
	seconds := e.Seconds(wait.len())
	if seconds < max(e.limits.HangMin, 3*e.Interval).Seconds() || !sp.flat(wait) {
		return false
	}
	low := sp.Mean(series.Power, wait.from, wait.to) <= e.limits.HangPowerPct/100*sp.working[series.Power]
	switch sure := sp.mostlySure(wait); {
	case !e.endsTheWork(sp.profile, wait):
		return sure && seconds >= max(recoveredFactor*e.limits.HangMin.Seconds(), min(0.1*sp.seconds, longWait.Seconds()))
	case e.job.State == record.Completed:
		return (sure || sp.flatter(wait)) && seconds >= min(0.1*sp.seconds, longWait.Seconds())
	default:
		return sure || low || sp.flatter(wait)
	}
}

// endsTheWork reports whether the GPU did next to nothing after a stretch.
func (e *exam) endsTheWork(p *profile, wait stretch) bool {
	after := 0.0
	for b := wait.to + 1; b < p.held.to; b++ {
		after += (1 - p.quiet[b]) * float64(p.left[b])
	}
	return after <= max(sustainedS, e.Step.Seconds())
}

// findOnset reads, from the power of the bucket before the hang, how far through that bucket the change came.
func (s *stuck) findOnset() {
	before := s.during.from - 1
	low := s.Mean(series.Power, s.during.from, s.during.to)
	working := median(known(s.Values[series.Power], stretch{max(0, before-8), before}))
	early := clamp((working - s.at(series.Power, before)) / (working - low))
	late := clamp((s.at(series.Power, s.during.from) - low) / (working - low))
	if s.onset = float64(s.during.from); working > 1.2*low {
		s.onset += late - early
	}
}

func (e *exam) reportHang(hung []stuck, common stretch) {
	for i := range hung {
		hung[i].findOnset()
	}
	slices.SortStableFunc(hung, func(a, b stuck) int { return cmp.Compare(a.onset, b.onset) })
	suspect := e.suspect(hung)
	f := Finding{Kind: Hang}
	var gpus []*profile
	for _, s := range hung {
		s.hung = s.during
		loss := s.take(s.during, all)
		detail := "went idle"
		if !s.idle {
			detail = fmt.Sprintf("%s utilization at %s", text.Percent(s.Mean(series.Util, s.during.from, s.during.to)), text.Watts(s.Mean(series.Power, s.during.from, s.during.to)))
		}
		evidence := e.evidence(s.profile, s.during.from, detail)
		evidence.Since = new(e.Start.Add(time.Duration(s.onset * float64(e.Step))))
		gpus, f.Losses, f.Evidence = append(gpus, s.profile), append(f.Losses, loss), append(f.Evidence, evidence)
	}
	e.result.Spent.Hang += lostIn(f.Losses...)
	spinning := slices.DeleteFunc(slices.Clone(hung), func(s stuck) bool { return s.idle })
	level := func(signal series.Signal) (before, during float64) {
		return medianOf(spinning, func(s stuck) float64 { return s.working[signal] }), medianOf(spinning, func(s stuck) float64 { return s.Mean(signal, s.during.from, s.during.to) })
	}
	working, power := level(series.Power)
	signs := "power stayed flat at " + text.Watts(power)
	if power < confirmedPower*working {
		signs = fmt.Sprintf("power fell from %s to %s and stayed flat", text.Watts(working), text.Watts(power))
	}
	if before, during := level(series.SMActive); during < fallen*before {
		signs += fmt.Sprintf(", and SM activity fell from %s to %s", text.Percent(before), text.Percent(during))
	} else if before, during := level(series.Link); during < fallen*before {
		signs += ", and NVLink traffic fell away"
	}
	seconds := medianOf(f.Losses, func(loss Loss) float64 { return lostIn(loss) })
	f.Figures = map[string]float64{"hang_s": seconds, "power_w": power, "working_power_w": working, "recovered": 0}
	f.Message = fmt.Sprintf("%s hung for %s, from %s: utilization stayed pinned while %s.%s", e.who(gpus), text.Duration(seconds), e.offset(common.from), signs, suspect)
	f.Advice = "Set a timeout on collectives, so that a hang ends the job, and rerun with NCCL_DEBUG=INFO."
	if suspect != "" && !e.together(hung) {
		f.Advice = fmt.Sprintf("Read the log of the worker on %s. %s If that node comes up again, %s.", gpus[0].place(), f.Advice, e.avoid(gpus[:1]))
	}
	if !e.endsTheWork(spinning[0].profile, spinning[0].during) {
		f.Figures["recovered"], f.Message = 1, f.Message+" Then work went on."
	} else if e.job.State == record.Running {
		f.Message, f.Advice = f.Message+" The job is still running.", "Take a stack trace (py-spy dump, gdb), then end the job"+e.cancel()+". "+f.Advice
	}
	e.report(f)
}

// together reports whether nothing marks out the first GPU of a hang.
func (e *exam) together(hung []stuck) bool {
	lead := hung[len(hung)/2].onset - hung[0].onset
	return !(hung[0].idle && !hung[len(hung)-1].idle) && lead*e.Step.Seconds() < max(0.7*e.Interval.Seconds(), 0.2*e.Step.Seconds())
}

// suspect is a sentence on the GPU that changed first. If none did, it moves one that went idle to the front.
func (e *exam) suspect(hung []stuck) string {
	if len(hung) < 2 {
		return ""
	}
	if at := slices.IndexFunc(hung, func(s stuck) bool { return s.idle }); at > 0 && hung[at].onset-hung[0].onset < 1 {
		hung[0], hung[at] = hung[at], hung[0]
	}
	lead := (hung[len(hung)/2].onset - hung[0].onset) * e.Step.Seconds()
	switch {
	case e.together(hung):
		return " No GPU changed before the rest."
	case hung[0].idle:
		return fmt.Sprintf(" %s changed first: it went idle, and the rest wait for it.", hung[0].place())
	default:
		return fmt.Sprintf(" %s changed first, about %s before the rest.", hung[0].place(), text.Duration(lead))
	}
}
