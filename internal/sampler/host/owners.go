package host

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// Process lists take the driver's lock. They are read soon after the start, and then ever more rarely.
	firstListing   = 250 * time.Millisecond
	longestListing = 30 * time.Second
	// A change in a GPU's memory use brings the next listing forward, but never closer than this.
	shortestListing = 2 * time.Second
	notableMiB      = 64
	maxOtherUsers   = 16
)

// Owners works out whose processes are on each GPU. Use it from one goroutine.
type Owners struct {
	classifier classifier
	gpus       map[int]*occupancy // by position in the facts
	listings   chan listing
	jobSeen    bool
}

type occupancy struct {
	list       func() ([]gpu.Process, error)
	busy       bool
	due        record.Time
	askedAt    record.Time
	period     time.Duration
	memoryThen float64 // the GPU's use at the last listing
	latest     *listing
	use        record.Use
	unlisted   bool // its memory use has changed, perhaps for a process that no listing caught
	doubtful   bool // it has had a process that may be the job's after all
	hadOthers  bool
	rankMemory float64
}

type listing struct {
	position   int
	err        error
	processes  []gpu.Process
	identities []identity
}

func (l *listing) hasUnmatched() bool {
	for i, who := range l.identities {
		if who.relation == unmatched && !l.processes[i].MPSServer {
			return true
		}
	}
	return false
}

// ownMemoryMiB is nil unless some process of this wrapper's is listed with its memory.
func (l *listing) ownMemoryMiB() (total *float64) {
	for i, who := range l.identities {
		if who.relation == own && !l.processes[i].MPSServer {
			total = record.AddKnown(total, l.processes[i].MemoryMiB)
		}
	}
	return total
}

// NewOwners watches for the given job.
func NewOwners(job Job) *Owners {
	return &Owners{classifier: newClassifier(job), gpus: map[int]*occupancy{}, listings: make(chan listing, 1024)}
}

// Add starts to watch a GPU.
func (o *Owners) Add(position int, device gpu.Device, now record.Time) {
	if device.Processes != nil {
		o.gpus[position] = &occupancy{list: device.Processes, due: now.Add(firstListing), period: firstListing}
	}
}

// NextDue is when Poll next has something to do.
func (o *Owners) NextDue(now record.Time) time.Duration {
	next := longestListing
	for _, g := range o.gpus {
		if !g.busy {
			next = min(next, g.due.Sub(now))
		}
	}
	return max(next, 0)
}

// Relist makes a GPU's listing due, since there is a new one to be had.
func (o *Owners) Relist(position int, now record.Time) { o.gpus[position].due = now }

// Poll starts the listings that are due, one after another and beside the caller.
func (o *Owners) Poll(now record.Time) {
	var turn chan struct{}
	for position, g := range o.gpus {
		if g.busy || g.due > now {
			continue
		}
		g.period = min(2*g.period, longestListing)
		g.busy, g.askedAt, g.due = true, now, now.Add(g.period)
		before, done := turn, make(chan struct{})
		turn = done
		go func() {
			defer close(done)
			if before != nil {
				select {
				case <-before:
				case <-time.After(time.Second): // it hangs
				}
			}
			o.listings <- o.read(position, g.list)
		}()
	}
}

func (o *Owners) read(position int, list func() ([]gpu.Process, error)) listing {
	l := listing{position: position}
	l.processes, l.err = list()
	for _, process := range l.processes {
		l.identities = append(l.identities, o.classifier.identify(process.PID))
	}
	return l
}

// Annotate takes in finished listings, fills the tick's rows, and reports whether it changed any of gpus.
func (o *Owners) Annotate(tick *record.Tick, gpus []record.GPU) (changed bool) {
	for len(o.listings) > 0 {
		l := <-o.listings
		changed = o.absorb(&l, &gpus[l.position]) || changed
	}
	for i := range tick.Rows {
		if g := o.gpus[tick.Rows[i].GPU]; g != nil {
			o.fill(g, &tick.Rows[i].Values)
		}
	}
	for position, g := range o.gpus {
		if use := o.useOf(g); use != gpus[position].Use && gpus[position].Use != record.UsedByJob {
			gpus[position].Use, changed = use, true
		}
	}
	return changed
}

func (o *Owners) absorb(l *listing, facts *record.GPU) (changed bool) {
	g := o.gpus[l.position]
	g.busy, g.latest = false, l
	if l.err != nil {
		g.latest = nil
		return false
	}
	mps := slices.ContainsFunc(l.processes, func(p gpu.Process) bool { return p.MPSServer || p.MPSClient })
	if mps && facts.Sharing == "" {
		facts.Sharing, changed = record.SharedMPS, true
	}
	if !o.classifier.onHost && l.hasUnmatched() {
		g.latest = nil // these may be the host's numbers, so one that matches may do so by chance
		return changed
	}
	memory := l.ownMemoryMiB()
	if memory != nil && (facts.OwnMemPeakMiB == nil || *memory > *facts.OwnMemPeakMiB) {
		facts.OwnMemPeakMiB, changed = memory, true
	}
	for i, who := range l.identities {
		switch who.relation {
		case own, sibling:
			g.use, o.jobSeen = record.UsedByJob, true
			changed = g.adoptRank(who.workerRank, l.processes[i].MemoryMiB, facts) || changed
		case stranger, unmatched:
			g.hadOthers = true
			// A daemon such as Docker's or MPS's may have started it for the job.
			g.doubtful = g.doubtful || mps || !who.olderThanJob && (who.user == "" || who.user == "root")
			if who.user != "" && !slices.Contains(facts.OtherUsers, who.user) && len(facts.OtherUsers) < maxOtherUsers {
				facts.OtherUsers, changed = append(slices.Clone(facts.OtherUsers), who.user), true
			}
		}
	}
	return changed
}

// adoptRank prefers the worker with the most memory: the others often leave a small context on the first GPU.
func (g *occupancy) adoptRank(rank *int, memoryMiB *float64, facts *record.GPU) bool {
	memory := 0.0
	if memoryMiB != nil {
		memory = *memoryMiB
	}
	if rank == nil || facts.WorkerRank != nil && memory <= g.rankMemory {
		return false
	}
	changed := facts.WorkerRank == nil || *facts.WorkerRank != *rank
	g.rankMemory, facts.WorkerRank = memory, rank
	return changed
}

// useOf calls a GPU unused only on evidence that the job's processes would have been recognised on it.
func (o *Owners) useOf(g *occupancy) record.Use {
	switch {
	case g.use == record.UsedByJob:
		return g.use
	case !o.classifier.onHost: // the driver may leave out what it cannot number in this PID namespace
		return record.UseUnknown
	case g.latest != nil && (o.jobSeen && (g.hadOthers || !g.unlisted) || g.hadOthers && !g.doubtful):
		return record.NotUsed
	default:
		return record.UseUnknown
	}
}

func (o *Owners) fill(g *occupancy, values *record.Values) {
	if used, ok := values.Get(record.MemUsed); ok && math.Abs(used-g.memoryThen) >= notableMiB {
		// Once the job is known to be there, its own changes can wait.
		g.memoryThen = used
		if g.use != record.UsedByJob && g.askedAt != 0 {
			g.unlisted, g.due = true, min(g.due, g.askedAt.Add(shortestListing))
		}
	}
	if g.latest == nil || o.useOf(g) == record.UseUnknown {
		return
	}
	memory, others := 0.0, 0.0
	for i, who := range g.latest.identities {
		switch process := g.latest.processes[i]; {
		case process.MPSServer:
		case who.relation != own && who.relation != sibling:
			others++
		case process.MemoryMiB == nil:
			memory = math.NaN()
		default:
			memory += *process.MemoryMiB
		}
	}
	values.Set(record.JobGPUMem, memory)
	if o.classifier.onHost {
		values.Set(record.OtherProcesses, others)
	}
}
