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

// edge is the moment at which a GPU's part in a hang began or ended.
type edge struct {
	at record.Time
	// step is the width of the buckets that it was read from.
	step time.Duration
}

// hungGPU is one GPU's part in a hang.
type hungGPU struct {
	*spin
	during stretch
	// idle is set for a GPU that stopped, and did not spin; fromStart for one that spun from its first kernel on.
	idle, fromStart bool
	// The rest is set by timeHang. onset is when the GPU changed, which may be within the bucket of from.
	from, to edge
	onset    record.Time
	read     reader
}

// timeHang gives the GPUs' parts their times, as well as the buckets of their series tell.
func timeHang(s *series.Series, hung []hungGPU) {
	for i := range hung {
		h := &hung[i]
		h.from = edge{s.Time(h.during.from), s.Step}
		h.to = edge{min(s.Time(h.during.to), h.heldUntil()), s.Step}
		h.onset = h.from.at.Add(time.Duration(h.onsetShift() * float64(s.Step)))
		h.read = h.over(h.during)
	}
}

func (p *profile) heldUntil() record.Time { return p.Spans[len(p.Spans)-1].To }

// onsetShift reads, from the power at the start of the hang, by what part of a bucket the change came early or late.
func (h *hungGPU) onsetShift() float64 {
	before := h.during.from - 1
	low := h.Mean(series.Power, h.during.from, h.during.to)
	working := median(known(h.Values[series.Power], stretch{max(0, before-8), before}))
	if !(working > 1.2*low) {
		return 0
	}
	early := clamp((working - h.at(series.Power, before)) / (working - low))
	late := clamp((h.at(series.Power, h.during.from) - low) / (working - low))
	return late - early
}

// takeHang counts a GPU's part as lost. The buckets at its ends may be split.
func (d *diagnosis) takeHang(h hungGPU) Loss {
	shares := make([]float64, d.Len)
	d.Overlap(record.Span{From: h.from.at, To: h.to.at}, func(b int, seconds float64) {
		shares[b] = clamp(seconds / float64(h.Held[b]) * (1 + 1e-6)) // Held is a rounded float32
	})
	h.hung = d.touched(record.Span{From: h.from.at, To: h.to.at})
	for b := max(0, h.hung.from-1); b < min(d.Len, h.hung.to+1); b++ {
		if h.from.step == d.Step && h.to.step == d.Step || shares[b] == 1 {
			continue
		}
		idle := h.at(series.Lull, b)
		if h.idle {
			idle -= shares[b]
		}
		h.quiet[b] = clamp(idle / (1 - shares[b]))
	}
	return h.takeAs(partHang, h.hung, func(b int) float64 { return shares[b] })
}

// touched is the buckets that have some of a span.
func (d *diagnosis) touched(span record.Span) stretch {
	from := int(span.From.Sub(d.Start) / d.Step)
	to := int((span.To.Sub(d.Start) + d.Step - 1) / d.Step)
	return stretch{min(max(0, from), d.Len), min(max(0, to), d.Len)}
}

// reportHang takes GPUs whose parts have been timed. signs is the evidence, for the message.
func (d *diagnosis) reportHang(hung []hungGPU, signs string, recovered bool) {
	slices.SortStableFunc(hung, func(a, b hungGPU) int { return cmp.Compare(a.onset, b.onset) })
	began := hung[len(hung)/2].from.at
	suspect := d.suspect(hung)
	f := Finding{Kind: Hang}
	var gpus []*profile
	for _, h := range hung {
		evidence := d.evidence(h.profile, h.during.from, h.detail())
		evidence.Since = new(h.onset)
		gpus = append(gpus, h.profile)
		f.Losses = append(f.Losses, d.takeHang(h))
		f.Evidence = append(f.Evidence, evidence)
	}
	seconds := medianOf(f.Losses, func(loss Loss) float64 { return lostIn(loss) })
	working, power := levels(hung, series.Power)
	f.Figures = map[string]float64{"hang_s": seconds, "power_w": power, "working_power_w": working, "recovered": 0}
	f.Message = fmt.Sprintf("%s hung for %s, from %s: utilization stayed near 100%% while %s.%s", d.who(gpus),
		text.Duration(seconds), d.offsetAt(began), signs, suspect)
	f.Advice = "Set a timeout on collectives, so that a hang ends the job, and rerun with NCCL_DEBUG=INFO."
	if suspect != "" && !d.together(hung) {
		f.Advice = fmt.Sprintf("Read the log of the worker on %s. %s If it happens there again, %s.", gpus[0].place(),
			f.Advice, d.avoid(gpus[:1]))
	}
	if recovered {
		f.Figures["recovered"] = 1
		f.Message += " Then work went on."
	} else if d.job.State == record.Running {
		f.Message += " The job is still running."
		f.Advice = "See where each rank is (gpureport stacks --now), then end the job" + d.cancel() + ". " + f.Advice
	}
	d.report(f)
}

func (h hungGPU) detail() string {
	if h.idle {
		return "went idle"
	}
	detail := text.Percent(h.read(series.Util)) + " utilization"
	power := h.read(series.Power)
	if series.Known(power) {
		detail += " at " + text.Watts(power)
	}
	return detail
}

// levels are a signal's medians over the GPUs that spun, at work and in the hang.
func levels(hung []hungGPU, signal series.Signal) (before, during float64) {
	spinning := slices.DeleteFunc(slices.Clone(hung), func(h hungGPU) bool { return h.idle })
	before = medianOf(spinning, func(h hungGPU) float64 { return h.working[signal] })
	during = medianOf(spinning, func(h hungGPU) float64 { return h.read(signal) })
	return before, during
}

// powerSigns words the evidence of a hang that has readings of power.
func powerSigns(hung []hungGPU) string {
	working, power := levels(hung, series.Power)
	signs := "power stayed flat at " + text.Watts(power)
	if power < confirmedPower*working {
		signs = fmt.Sprintf("power fell from %s to %s and stayed flat", text.Watts(working), text.Watts(power))
	}
	memoryBefore, memory := levels(hung, series.MemUtil)
	smBefore, sm := levels(hung, series.SMActive)
	linkBefore, link := levels(hung, series.Link)
	switch {
	case memoryBefore >= series.MemoryWorkPct && memory < memoryBefore:
		signs += fmt.Sprintf(", and memory activity fell from %s to %s", text.Percent(memoryBefore),
			text.Percent(memory))
	case sm < fallen*smBefore:
		signs += fmt.Sprintf(", and SM activity fell from %s to %s", text.Percent(smBefore), text.Percent(sm))
	case link < fallen*linkBefore:
		signs += ", and NVLink traffic stopped"
	}
	return signs
}

// together reports whether nothing marks out the first GPU of a hang.
func (d *diagnosis) together(hung []hungGPU) bool {
	first, middle := hung[0], hung[len(hung)/2]
	// An onset within a bucket is good to a fifth of it.
	margin := max(d.Interval*7/10, max(first.from.step, middle.from.step)/5)
	if first.from.step < d.Step {
		margin = max(margin, first.from.step*7/10)
	}
	return (!first.idle || hung[len(hung)-1].idle) && middle.onset.Sub(first.onset) < margin
}

// suspect is a sentence on the GPU that changed first. If none did, it moves one that went idle to the front.
func (d *diagnosis) suspect(hung []hungGPU) string {
	if len(hung) < 2 {
		return ""
	}
	at := slices.IndexFunc(hung, func(h hungGPU) bool { return h.idle })
	if at > 0 && hung[at].onset.Sub(hung[0].onset) < max(hung[at].from.step, hung[0].from.step) {
		hung[0], hung[at] = hung[at], hung[0]
	}
	lead := hung[len(hung)/2].onset.Sub(hung[0].onset)
	switch {
	case d.together(hung):
		return " No GPU changed before the rest."
	case hung[0].idle:
		return fmt.Sprintf(" %s changed first: it went idle, and the rest wait for it.", hung[0].place())
	default:
		return fmt.Sprintf(" %s changed first, about %s before the rest.", hung[0].place(),
			text.Duration(lead.Seconds()))
	}
}
