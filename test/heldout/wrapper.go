package heldout

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// wrapper is one rank's recording.
type wrapper struct {
	run                   *run
	rank, localRank, node int
	gpus                  []int // that it records
}

func (r *run) wrappers() []wrapper {
	var all []wrapper
	for rank := range r.task.WorldSize {
		w := wrapper{run: r, rank: rank, localRank: rank % r.perNode, node: r.nodeOf(rank), gpus: []int{rank}}
		if r.layout == rankPerNode {
			w.localRank, w.node = 0, rank
		}
		if r.layout != rankPerGPU {
			w.gpus = nil
			for i := range r.perNode {
				w.gpus = append(w.gpus, w.node*r.perNode+i)
			}
		}
		if r.lostRank == nil || !r.lostRank(w.rank, w.node) {
			all = append(all, w)
		}
	}
	return all
}

// matchesPIDs is false where the driver lists no processes, or lists them by the host's numbers.
func (r *run) matchesPIDs() bool { return !r.card.amd && r.task.Orchestrator != record.Kubernetes }

func (r *run) at(t float64) record.Time { return r.start.Add(seconds(t)) }

func (r *run) uuid(gpu int) string {
	d := newDice(r.seed, uint64(1000+gpu))
	hex := fmt.Sprintf("%016x%016x", d.Uint64(), d.Uint64())
	if r.card.amd {
		return "GPU-" + hex[:16]
	}
	return strings.Join([]string{"GPU", hex[:8], hex[8:12], hex[12:16], hex[16:20], hex[20:]}, "-")
}

func (w wrapper) facts(begin float64) record.Facts {
	r := w.run
	facts := record.Facts{
		FormatVersion: record.FormatVersion, ToolVersion: "simulated", Source: record.SourceWrap, Task: r.task,
		RecordingID: fmt.Sprintf("%016x", newDice(r.seed, uint64(2000+w.rank)).Uint64()), Command: r.command,
		IntervalS: r.interval, StartedAt: r.at(begin),
	}
	facts.TaskRank = w.rank
	facts.LocalRank = w.localRank
	facts.Node = fmt.Sprintf("gpu%04d", r.seed%900*10+uint64(w.node))
	facts.Host = record.Host{
		BootID: "boot-" + facts.Node, MonotonicUS: int64(facts.StartedAt - r.at(-24*hour)), PID: 20000 + w.rank,
	}
	if r.task.Orchestrator == record.Kubernetes {
		facts.PodName = r.task.JobID + "-" + strconv.Itoa(w.rank)
	}
	var indexes []string
	for _, gpu := range w.gpus {
		facts.GPUs, indexes = append(facts.GPUs, w.describe(gpu)), append(indexes, strconv.Itoa(gpu%r.perNode))
	}
	facts.Choice = record.Choice{Reason: "all visible GPUs", Settled: true}
	if r.unclaimedFrom == 0 && r.task.Orchestrator != record.Kubernetes {
		variable := "CUDA_VISIBLE_DEVICES"
		if r.card.amd {
			variable = "ROCR_VISIBLE_DEVICES"
		}
		facts.Choice.Reason = "chosen by " + variable
		facts.Choice.Variables = map[string]string{variable: strings.Join(indexes, ",")}
	}
	return facts
}

func (w wrapper) describe(gpu int) record.GPU {
	r, index := w.run, gpu%w.run.perNode
	g := record.GPU{
		UUID: r.uuid(gpu), Index: index, Name: r.card.name + " (simulated)", Vendor: "nvidia",
		DriverVersion: "570.133.20",
		PCIBusID:      fmt.Sprintf("00000000:%02X:00.0", 0x18+0x10*index), Allocated: r.unclaimedFrom == 0,
	}
	if r.card.amd {
		g.Vendor, g.DriverVersion = "amd", "6.10.5"
	}
	if !r.card.twoDies || gpu%2 == 0 {
		g.DefaultPowerLimitW = new(r.card.limitW)
	}
	if r.slice {
		g.UUID, g.ParentUUID, g.Sharing = "MIG"+strings.TrimPrefix(r.uuid(gpu+1), "GPU"), g.UUID, record.SharedMIG
	}
	return g
}

// noteUse calls the other GPUs unused only once the job has been seen on one, as the recorder does.
func noteUse(gpus []record.GPU, used int) {
	gpus[used].Use = record.UsedByJob
	for i := range gpus {
		if gpus[i].Use == record.UseUnknown {
			gpus[i].Use = record.NotUsed
		}
	}
}

// drives reports whether the GPU's process is in this wrapper's tree.
func (w wrapper) drives(gpu int) bool { return w.run.layout == rankPerNode || gpu == w.rank }

func (w wrapper) write(storeDir string) error {
	r, d := w.run, newDice(w.run.seed, uint64(3000+w.rank))
	begin, end := d.between(0, .8), r.length+d.between(0, .8)
	facts := w.facts(begin)
	diedAt, died := r.diedAt[w.node]
	if died {
		end = diedAt
	} else {
		facts.End = &record.End{At: r.at(end), ExitCode: new(r.exitCode), Signal: r.signal}
	}
	for _, m := range r.remarks {
		if m.gpus(w.gpus[0]) {
			facts.Events = append(facts.Events, record.Event{At: r.at(m.at), Kind: m.kind, Message: m.message})
		}
	}
	if r.undiscovered != nil && r.undiscovered(w.gpus[0]) {
		w.gpus = nil
		facts.GPUs = nil
		facts.Choice = record.Choice{Reason: driverSilent, Variables: facts.Choice.Variables}
	}
	probes := make([]probe, len(w.gpus))
	for i, gpu := range w.gpus {
		probes[i] = probe{sensors: newSensors(r, gpu), position: i}
	}
	_, err := store.WriteSealed(storeDir, &facts, func(add func(*record.Tick) error) error {
		for grid := begin + .2; grid < end; grid += r.interval {
			if err := add(w.tick(min(end-.001, grid+d.between(0, .004)), probes, &facts, d)); err != nil {
				return err
			}
		}
		if died {
			return nil
		}
		return add(w.tick(end, probes, &facts, d))
	})
	return err
}

func (w wrapper) tick(t float64, probes []probe, facts *record.Facts, d dice) *record.Tick {
	tick := &record.Tick{At: w.run.at(t)}
	var host load
	for i := range probes {
		p := &probes[i]
		row, mean, ok := p.sample(t, facts)
		if !ok {
			mean = w.run.loadAt(p.gpu, t)
		}
		if w.drives(p.gpu) && !w.run.unclaimed(p.gpu) {
			host.cpu, host.read, host.write = host.cpu+mean.cpu, host.read+mean.read, host.write+mean.write
		}
		if used, known := row.Values.Get(record.JobGPUMem); known && used > 0 {
			noteUse(facts.GPUs, i)
		}
		if ok {
			tick.Rows = append(tick.Rows, row)
		}
	}
	cpu, read, write := host.cpu*d.between(.93, 1.07), host.read*d.between(.7, 1.3), host.write*d.between(.7, 1.3)
	for i := range tick.Rows {
		v := &tick.Rows[i].Values
		v.Set(record.JobRSS, math.Round(min(1, .1+t/w.run.ready)*float64(3000+w.run.seed%9000)))
		if tick.Rows[i].Duration > 0 {
			v.Set(record.JobCPU, cpu)
			v.Set(record.JobRead, read)
			v.Set(record.JobWrite, write)
		}
	}
	return tick
}

// probe follows one GPU through a recording, and notes its gaps and Xids as the sampler does.
type probe struct {
	*sensors
	position int
	last     float64 // when its last row ended; 0 before the first
	inGap    bool
}

func (p *probe) sample(t float64, facts *record.Facts) (row record.Row, mean load, ok bool) {
	r := p.run
	note := func(at float64, kind string, code int, message string) {
		facts.Events = append(facts.Events,
			record.Event{At: r.at(at), Kind: kind, UUID: facts.GPUs[p.position].UUID, Code: code, Message: message})
	}
	if i := slices.IndexFunc(r.outages, func(o outage) bool {
		return o.gpus(p.gpu) && t >= o.from && t < o.to
	}); i >= 0 {
		if cause := r.outages[i].cause; cause == "" {
			p.last = 0 // the next row is a first row
		} else if !p.inGap {
			note(p.last, record.EventGap, 0, "no readings: "+cause)
			p.inGap = true
		}
		return row, mean, false
	}
	duration := 0.0
	if p.inGap {
		note(t, record.EventGap, 0, "readings resumed after a gap of "+text.Duration(t-p.last))
	} else if p.last > 0 {
		duration = t - p.last
	}
	for _, i := range r.incidents {
		if i.gpu == p.gpu && i.xid != 0 && i.at > t-duration && i.at <= t {
			note(t, record.EventXid, i.xid, "Xid "+strconv.Itoa(i.xid))
		}
	}
	row, mean = p.read(t, duration)
	if duration > 0 {
		row.Duration = r.at(t).Sub(r.at(p.last)) // exact, so that rows meet
	}
	row.GPU, p.last, p.inGap = p.position, t, false
	return row, mean, true
}
