package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// What a host waits for is no finding while its GPUs are this busy.
	fedPct  = 75
	sparseS = 3
)

// symptoms are the findings that a host's evidence can explain.
var symptoms = []Kind{PeriodicStalls, LowUtilization, Oversized}

// hostProfile is a recording's host stream, with the time in which its GPUs waited.
type hostProfile struct {
	*series.Host
	// gpus are its GPUs that worked. With none, it is judged on its own readings.
	gpus []*profile
	// window is when they worked, and waiting the share of each of its buckets in which they did not.
	window  stretch
	waiting []float32
	// hasSymptom is set if one of them is in a finding that the host may explain.
	hasSymptom bool
	// sparse is set if its threads were read, or are summed up, only every few seconds.
	sparse bool
}

// profileHosts keeps the hosts whose waiting could matter. It runs after the rules that find symptoms.
func (d *diagnosis) profileHosts() {
	if len(d.Hosts) == 0 {
		return
	}
	byUUID, suffers := map[string]*profile{}, map[string]Kind{}
	for _, p := range d.used {
		byUUID[p.UUID] = p
	}
	if f := d.finding(Imbalance); f != nil && len(f.GPUs) > 0 {
		suffers[f.GPUs[0]] = Imbalance // its suspect, for whom the others wait
	}
	for _, kind := range slices.Backward(symptoms) {
		if f := d.finding(kind); f != nil {
			for _, uuid := range f.GPUs {
				suffers[uuid] = kind
			}
		}
	}
	for _, host := range d.Hosts {
		h := &hostProfile{Host: host, window: stretch{host.From, host.To}}
		for _, gpu := range host.Facts.GPUs {
			p := byUUID[gpu.UUID]
			if p != nil && (suffers[p.UUID] != "" || p.atWork(series.Util) < fedPct) {
				h.gpus, h.hasSymptom = append(h.gpus, p), h.hasSymptom || suffers[p.UUID] != ""
			}
		}
		shortest := d.limits.MinRun.Seconds()
		if len(h.gpus) > 0 {
			h.followGPUs(suffers)
			shortest /= 2
		}
		if (len(h.gpus) > 0 || len(d.used) == 0) && d.Seconds(h.window.len()) >= shortest {
			h.sparse = d.Seconds(h.Width*repeatsOf(h.Values[series.HostBusiest])) >= sparseS
			d.waitingHosts = append(d.waitingHosts, h)
		}
	}
}

// repeatsOf is how many buckets a reading above 0 usually lasts.
func repeatsOf(values series.Values) int {
	buckets, changes := 0, 0
	for b, value := range values {
		if value > 0 {
			buckets++
			if float64(value) != values.At(b-1) {
				changes++
			}
		}
	}
	return max(1, buckets/max(1, changes))
}

func (h *hostProfile) followGPUs(suffers map[string]Kind) {
	from := int(medianOf(h.gpus, func(p *profile) float64 { return float64(p.work.from) }))
	to := int(medianOf(h.gpus, func(p *profile) float64 { return float64(p.work.to) }))
	h.window = stretch{max(from, h.From), max(from, h.From, min(to, h.To))}
	h.waiting = make([]float32, h.window.len())
	for _, p := range h.gpus {
		stalled := suffers[p.UUID] == PeriodicStalls
		for b := h.window.from; b < h.window.to; b++ {
			idle := clamp(1 - p.at(series.Util, b)/100)
			if stalled {
				idle = p.quiet[b]
			}
			if !p.hung.has(b) {
				h.waiting[b-h.window.from] += float32(idle) / float32(len(h.gpus))
			}
		}
	}
}

// weight is how much of a bucket its GPUs waited. Without GPUs, all of it counts.
func (h *hostProfile) weight(bucket int) float64 {
	if h.waiting == nil {
		return 1
	}
	return float64(h.waiting[bucket-h.window.from])
}

// level is a signal's mean while the GPUs waited, or NaN.
func (h *hostProfile) level(signal series.HostSignal) float64 {
	var m mean
	for b := h.window.from; b < h.window.to && h.Values[signal] != nil; b++ {
		m.add(h.At(signal, b), h.weight(b))
	}
	return m.value()
}

func (h *hostProfile) name() string {
	if h.Facts.Source == record.SourceHook {
		return "the job on " + h.Facts.Node
	}
	return fmt.Sprintf("rank %d on %s", h.Facts.TaskRank, h.Facts.Node)
}

// hostCause is what one host's readings show.
type hostCause struct {
	host *hostProfile
	// severity picks the host whose words stand for all.
	severity float64
	// detail follows the host's name in a sentence.
	detail, advice string
	figures        map[string]float64
}

// reportCause makes one finding of some hosts' causes, and moves to it the time that their GPUs lost to symptoms.
func (d *diagnosis) reportCause(kind Kind, summary string, causes []hostCause) {
	if len(causes) == 0 {
		return
	}
	worst := slices.MaxFunc(causes, func(a, b hostCause) int { return cmp.Compare(a.severity, b.severity) })
	f := Finding{Kind: kind, Advice: worst.advice, Figures: worst.figures, Since: new(d.Time(worst.host.window.from))}
	f.Message = capitalized(worst.host.name()) + " " + worst.detail + "."
	if len(worst.host.gpus) > 0 {
		f.Message = "While its GPUs waited, " + worst.host.name() + " " + worst.detail + "."
	}
	if len(causes) > 1 {
		f.Message += fmt.Sprintf(" In all, %s of %s %s.", text.Thousands(int64(len(causes))),
			text.Plural(len(d.Hosts), "rank"), summary)
	}
	explained := map[string]bool{}
	for _, cause := range causes {
		for _, p := range cause.host.gpus {
			if !explained[p.UUID] {
				explained[p.UUID] = true
				f.Evidence = append(f.Evidence, d.evidence(p, cause.host.window.from, "its process "+cause.detail))
			}
		}
	}
	for _, symptom := range symptoms {
		f.Losses = append(f.Losses, d.explain(symptom, explained, f, summary)...)
	}
	d.report(f)
}

// explain names the cause in a symptom's finding, and takes from it the losses of the GPUs that are explained.
func (d *diagnosis) explain(symptom Kind, explained map[string]bool, cause Finding, summary string) (taken []Loss) {
	f := d.finding(symptom)
	if f == nil || !slices.ContainsFunc(f.GPUs, func(uuid string) bool { return explained[uuid] }) {
		return nil
	}
	var kept []Loss
	for _, loss := range f.Losses {
		if explained[loss.Track.UUID] {
			taken = append(taken, loss)
		} else {
			kept = append(kept, loss)
		}
	}
	f.Losses, f.LostGPUSeconds = kept, nil
	if len(kept) > 0 {
		f.LostGPUSeconds = new(lostIn(kept...))
	}
	switch {
	case symptom == Oversized: // GPUs that were kept waiting say nothing of how many the work needs
		if len(kept) == 0 {
			d.result.Findings = slices.DeleteFunc(d.result.Findings, func(f Finding) bool { return f.Kind == symptom })
		}
	case len(kept) == 0 && f.explained:
		f.Message += fmt.Sprintf(" It also %s: see %s.", summary, cause.Kind)
	case len(kept) == 0:
		f.Message = fmt.Sprintf("%s The job %s: see %s.", strings.TrimSuffix(f.Message, f.guess), summary, cause.Kind)
		f.Advice, f.explained = cause.Advice, true
	default:
		f.Message += fmt.Sprintf(" For %s the job %s: see %s.", text.Plural(len(taken), "GPU"), summary, cause.Kind)
	}
	return taken
}

func capitalized(sentence string) string { return strings.ToUpper(sentence[:1]) + sentence[1:] }

// orZero takes an unknown reading as none, for a sum in which the others must still count.
func orZero(value float64) float64 {
	if math.IsNaN(value) {
		return 0
	}
	return value
}
