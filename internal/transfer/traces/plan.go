package traces

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	runPrefix = "trace-"
	// digestKey, in Choice.Variables, is how a later import knows a trace again.
	digestKey = "trace_digest"
	maxNode   = 100
)

// workerFile matches how PyTorch names each of the traces of one process.
var workerFile = regexp.MustCompile(`^(.*)\.\d+\.pt\.trace\.json`)

// plan is the traces of one run.
type plan struct {
	user, id, name string
	traces         []*trace
	// run is nil unless the store has it already.
	run *runs.Run
}

func digestOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:6])
}

func (p *plan) address() string { return p.user + "/" + p.id }

// locate finds the run, or makes up its id.
func (p *plan) locate(r *Request) error {
	identity := []string{r.Run}
	if r.Run == "" {
		for _, t := range p.traces {
			identity = append(identity, t.digest)
		}
		slices.Sort(identity)
	}
	p.id = runPrefix + digestOf(identity...)
	run, err := r.Catalog.Find(cmp.Or(r.Run, p.address()))
	if lookup, ok := errors.AsType[*runs.LookupError](err); ok && lookup.Ambiguous {
		return err
	}
	// A name that only someone else has used is free.
	if err == nil && (run.First().User == r.User || run.First().RunName != p.name) {
		p.run, p.user, p.id = run, run.First().User, run.ID
	}
	return nil
}

func (p *plan) write(batch *store.Batch, result *Result) error {
	p.numberRanks()
	for _, t := range p.traces {
		isSame := func(m *runs.Member) bool { return m.Choice.Variables[digestKey] == t.digest }
		if p.run != nil && slices.ContainsFunc(p.run.Recordings(), isSame) {
			result.Notes = append(result.Notes, text.Printable(t.path)+": imported already, so nothing was added")
			continue
		}
		facts := p.factsOf(t)
		if p.run != nil && !strings.HasPrefix(p.id, runPrefix) {
			result.Notes = append(result.Notes, p.attach(facts))
		}
		tick := &record.Tick{At: facts.End.At}
		for _, gpu := range t.gpus {
			for _, row := range gpu.rows {
				row.Set(record.KernelWorkerRank, float64(gpu.rank))
				tick.Streams = append(tick.Streams, row)
			}
		}
		if err := batch.Write(facts, func(add func(*record.Tick) error) error { return add(tick) }); err != nil {
			return err
		}
	}
	return nil
}

// numberRanks gives the free ranks, in order, to the processes whose traces name none.
// The rank of a file with several processes is that of their launcher, so it is not theirs.
func (p *plan) numberRanks() {
	type process struct {
		file string
		id   int64
	}
	hasRank := func(t *trace) bool {
		isOther := func(gpu *tracedGPU) bool { return gpu.process != t.gpus[0].process }
		return t.rank != unknown && !slices.ContainsFunc(t.gpus, isOther)
	}
	taken, ranks, next := map[int]bool{}, map[process]int{}, 0
	for _, t := range p.traces {
		taken[t.rank] = taken[t.rank] || hasRank(t)
	}
	for _, t := range p.traces {
		file := t.path
		if match := workerFile.FindStringSubmatch(t.path); match != nil {
			file = match[1]
		}
		for _, gpu := range t.gpus {
			key := process{file, gpu.process}
			if hasRank(t) {
				ranks[key] = t.rank
			} else if _, numbered := ranks[key]; !numbered {
				for taken[next] {
					next++
				}
				ranks[key], taken[next] = next, true
			}
			gpu.rank = ranks[key]
		}
	}
}

func (p *plan) factsOf(t *trace) *record.Facts {
	span := t.span()
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, ToolVersion: version.String(), Source: record.SourceImport,
		RecordingID: digestOf(p.user, p.id) + digestOf(t.digest), Command: []string{},
		StartedAt: span.From, End: &record.End{At: span.To},
		Task: record.Task{
			RunID: p.id, RunName: strings.ToValidUTF8(p.name, "\uFFFD"), User: p.user, Orchestrator: record.Standalone,
			Node:     strings.ToValidUTF8(t.node[:min(len(t.node), maxNode)], ""),
			TaskRank: t.gpus[0].rank, WorldSize: t.worldSize,
		},
		// The choice stays unsettled, so that the GPU time that the job held is unknown and not 0.
		Choice: record.Choice{
			Reason:    strings.ToValidUTF8(filepath.Base(t.path), "\uFFFD") + " (" + t.format + ") has only kernels",
			Variables: map[string]string{digestKey: t.digest},
		},
	}
	if p.run != nil {
		facts.RunName = p.run.First().RunName
	}
	facts.Mask()
	return facts
}

// attach puts a trace in the attempt that ran at its time, or else in the last, and says so.
func (p *plan) attach(facts *record.Facts) string {
	attempts := p.run.Attempts()
	at := slices.IndexFunc(attempts, func(a runs.Attempt) bool {
		return a.Span.From <= facts.End.At && facts.StartedAt <= a.Span.To
	})
	note := fmt.Sprintf("rank %d: attached to %s", facts.TaskRank, text.Printable(p.id))
	if at < 0 {
		at = len(attempts) - 1
		note += ", though its times lie outside that run"
	}
	members := attempts[at].Members
	own := slices.IndexFunc(members, func(m *runs.Member) bool {
		isRanks := func(gpu record.GPU) bool { return gpu.WorkerRank != nil && *gpu.WorkerRank == facts.TaskRank }
		return slices.ContainsFunc(m.GPUs, isRanks) || m.IsRank() && m.TaskRank == facts.TaskRank
	})
	anchor, traced := members[max(0, own)], facts.Task
	facts.Task = anchor.Stored.Task
	facts.TaskRank, facts.Attempt = traced.TaskRank, anchor.Attempt
	isElsewhere := func(m *runs.Member) bool { return m.Node != anchor.Node }
	if traced.Node != "" || own < 0 && slices.ContainsFunc(members, isElsewhere) {
		facts.Node = traced.Node
	}
	facts.Choice.Variables[runs.AttachedKey] = anchor.RecordingID
	return note
}
