package query

import (
	"math"
	"sort"
	"sync"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/runs"
)

// total is a sum that keeps its rounding errors, so that neither threads nor the layout of files move its last digit.
type total struct{ high, low float64 }

func (t total) plus(value float64) total {
	high := t.high + value
	taken := high - t.high
	return total{high, t.low + ((t.high - (high - taken)) + (value - taken))}
}

func (t total) with(other total) total { return total{t.high, t.low + other.low}.plus(other.high) }

func (t total) value() float64 { return t.high + t.low }

// weighted is a metric's known time in microseconds, and the sum of its values times that.
type weighted struct {
	micros float64
	sum    total
}

func (w *weighted) take(r *rows, metric record.Metric, from, to int) {
	if isUnknown(r.column(metric)) {
		return
	}
	values, micros := r.each(metric)[from:to], r.micros()[from:to]
	known, sum := w.micros, w.sum
	for i, value := range values {
		if !math.IsNaN(value) {
			known, sum = known+micros[i], sum.plus(float64(value*micros[i]))
		}
	}
	w.micros, w.sum = known, sum
}

func (w *weighted) add(other weighted) {
	w.micros, w.sum = w.micros+other.micros, w.sum.with(other.sum)
}

func (w weighted) mean() Mean { return Mean{w.micros / 1e6, w.sum.value() / 1e6} }

func (w weighted) value() *float64 { return Mean{w.micros, w.sum.value()}.Value() }

// peak is unknown until it is raised.
type peak struct{ value *float64 }

func (p *peak) raise(to float64) {
	if !math.IsNaN(to) && (p.value == nil || to > *p.value) {
		p.value = new(to)
	}
}

var peakMetrics = [...]record.Metric{record.MemUsed, record.MemTotal, record.JobGPUMem, record.Temp, record.Power, record.PowerLimit}

// sums are what a phase needs of its rows.
type sums struct {
	samples              int64
	micros, energyMicros float64
	energy               total
	polledEnergy         *float64 // of rows that stand for no time
	util, power, sm      weighted
}

func sumsOf(r *rows, from, to int) sums {
	s := sums{samples: int64(to - from)}
	energies, energy, micros, energyMicros := r.each(record.Energy)[from:to], total{}, 0.0, 0.0
	for i, length := range r.micros()[from:to] {
		if micros += length; length > 0 && !math.IsNaN(energies[i]) { // a first row's 0 tells nothing
			energyMicros, energy = energyMicros+length, energy.plus(energies[i])
		} else if !math.IsNaN(energies[i]) {
			s.polledEnergy = record.AddKnown(s.polledEnergy, &energies[i])
		}
	}
	s.micros, s.energyMicros, s.energy = micros, energyMicros, energy
	s.util.take(r, record.GPUUtil, from, to)
	s.power.take(r, record.Power, from, to)
	s.sm.take(r, record.SMActive, from, to)
	return s
}

func (s *sums) add(other sums) {
	s.samples, s.micros, s.energyMicros, s.energy = s.samples+other.samples, s.micros+other.micros, s.energyMicros+other.energyMicros, s.energy.with(other.energy)
	s.polledEnergy = record.AddKnown(s.polledEnergy, other.polledEnergy)
	s.util.add(other.util)
	s.power.add(other.power)
	s.sm.add(other.sm)
}

// tally gathers the figures of a share or a phase from several threads.
type tally struct {
	sync.Mutex
	sums
	tensor                  weighted
	peaks                   [record.MetricCount]peak
	fromCounter, integrated bool
	// Of rows that stand for no time.
	polledUtil, polledPower Mean
}

func (t *tally) takeAll(r *rows) {
	s, tensor := sumsOf(r, 0, r.count), weighted{}
	tensor.take(r, record.TensorActive, 0, r.count)
	var peaks [len(peakMetrics)]float64
	for i, metric := range peakMetrics {
		peaks[i] = r.peak(metric)
	}
	fromCounter, integrated := r.usesMethod(record.EnergyFromCounter), r.usesMethod(record.EnergyIntegrated)
	t.Lock()
	defer t.Unlock()
	t.add(s)
	t.tensor.add(tensor)
	for i, metric := range peakMetrics {
		t.peaks[metric].raise(peaks[i])
	}
	t.fromCounter, t.integrated = t.fromCounter || fromCounter, t.integrated || integrated
	if s.micros == 0 {
		t.polledUtil.poll(r.each(record.GPUUtil))
		t.polledPower.poll(r.each(record.Power))
	}
}

func (m *Mean) poll(values []float64) {
	for _, value := range values {
		if !math.IsNaN(value) {
			m.add(Mean{1, value})
		}
	}
}

func (r *rows) usesMethod(method record.EnergyMethod) bool {
	methods, _ := r.group.Texts(int(columnEnergyMethod))
	for code, name := range methods {
		if name != method.String() {
			continue
		}
		codes := r.column(columnEnergyMethod)
		for i, length := range r.micros() {
			if length > 0 && codes.At(i) == float64(code) {
				return true
			}
		}
	}
	return false
}

func (t *tally) figures() Figures {
	util := t.util.mean()
	f := Figures{Sums: record.Sums{Samples: t.samples, MeasuredS: t.micros / 1e6, UtilS: util.Seconds, UtilPctS: util.Weighted, MemUsedPeakMiB: t.peaks[record.MemUsed].value},
		Power: t.power.mean(), SMActive: t.sm.mean(), TensorActive: t.tensor.mean(), MemTotal: t.peaks[record.MemTotal].value, JobMemPeak: t.peaks[record.JobGPUMem].value,
		TempPeak: t.peaks[record.Temp].value, PowerPeak: t.peaks[record.Power].value, PowerLimit: t.peaks[record.PowerLimit].value,
		EnergyS: t.energyMicros / 1e6, EnergyFromCounter: t.fromCounter, EnergyIntegrated: t.integrated}
	if t.energyMicros > 0 {
		f.EnergyJ = new(t.energy.value())
	}
	// A lone poll stands for no time, but is all there is to show.
	if util := t.polledUtil.Value(); t.micros == 0 && util != nil {
		f.UtilS, f.UtilPctS = instant, instant**util
	}
	if power := t.polledPower.Value(); t.micros == 0 && power != nil {
		f.Power = Mean{instant, instant * *power}
	}
	return f
}

func (t *tally) phase() Phase {
	p := Phase{MeasuredGPUSeconds: t.micros / 1e6, GPUUtilPct: t.util.value(), SMActivePct: t.sm.value(), PowerW: t.power.value()}
	if p.EnergyJ = t.polledEnergy; t.energyMicros > 0 {
		p.EnergyJ = record.AddKnown(p.EnergyJ, new(t.energy.value()))
	}
	return p
}

// phaseStart is on its recording's own clock.
type phaseStart struct {
	at    float64
	tally *tally
}

func (p *plan) addPhases(run *runs.Run) {
	leaders := run.Leaders()
	for _, m := range run.Members {
		recording := p.recordings[m.RecordingID]
		for _, phase := range m.Phases(leaders[m]) {
			if p.phases[phase.Name] == nil {
				p.phases[phase.Name] = &tally{}
			}
			recording.phases = append(recording.phases, phaseStart{float64(phase.StartedAt - m.Shift), p.phases[phase.Name]})
		}
		sort.SliceStable(recording.phases, func(a, b int) bool { return recording.phases[a].at < recording.phases[b].at })
	}
}

// takePhases gives each row to the phase in which its middle lies.
func takePhases(r *rows, starts []phaseStart) {
	if len(starts) == 0 {
		return
	}
	ends, micros := r.each(columnAt), r.micros()
	middle := func(row int) float64 { return ends[row] - math.RoundToEven(micros[row]/2) }
	for from, to := 0, 1; from < r.count; from, to = to, to+1 {
		next := sort.Search(len(starts), func(i int) bool { return starts[i].at > middle(from) })
		if next == 0 {
			continue
		}
		began, ended := starts[next-1].at, math.Inf(1)
		if next < len(starts) {
			ended = starts[next].at
		}
		for to < r.count && middle(to) >= began && middle(to) < ended {
			to++
		}
		s, t := sumsOf(r, from, to), starts[next-1].tally
		t.Lock()
		t.add(s)
		t.Unlock()
	}
}

// hostTally gathers what a recording's processes used. Those columns repeat on each GPU's row.
type hostTally struct {
	sync.Mutex
	seen             bool
	cpu, read, write weighted
	rss              peak
}

func (t *hostTally) take(r *rows) {
	var cpu, read, write weighted
	cpu.take(r, record.JobCPU, 0, r.count)
	read.take(r, record.JobRead, 0, r.count)
	write.take(r, record.JobWrite, 0, r.count)
	rss := r.peak(record.JobRSS)
	t.Lock()
	defer t.Unlock()
	t.seen = true
	t.cpu.add(cpu)
	t.read.add(read)
	t.write.add(write)
	t.rss.raise(rss)
}

func (t *hostTally) host() Host {
	return Host{CPUPct: t.cpu.value(), RSSPeakMiB: t.rss.value, ReadMBps: t.read.value(), WriteMBps: t.write.value()}
}
