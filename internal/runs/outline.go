package runs

import (
	"cmp"
	"iter"
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/wire"
)

// Outline is what it takes to order, filter and find a run. The index has one for each compacted run.
type Outline struct {
	ID, User string
	State    record.State
	Span     record.Span
	inPods   bool
	tags     string // encoded, since most listings never look at them
}

type tagKind int

// The values are stored.
const (
	nameTag tagKind = iota
	labelTag
	arrayTag
	aliasTag // of the first recording
	linkTag
)

type tag struct {
	kind        tagKind
	text, value string
}

// OutlineOf reads no rows.
func OutlineOf(run *Run) Outline {
	attempts := run.Attempts()
	o := Outline{ID: run.ID, User: run.First().User, Span: run.Span(), inPods: inPod(run.First())}
	o.State, _ = attempts[len(attempts)-1].Outcome()
	var tags []tag
	for _, m := range run.Members {
		tags = append(tags, tag{nameTag, m.RunName, ""}, tag{nameTag, m.JobName, ""}, tag{arrayTag, m.ArrayJobID, ""}, tag{arrayTag, ArrayElement(&m.Facts), ""})
		for key, value := range m.Labels {
			tags = append(tags, tag{labelTag, key, value})
		}
		for _, l := range linksOf(m) {
			tags = append(tags, tag{linkTag, string(l), ""})
		}
	}
	for _, alias := range slices.Concat(aliases(run, run.First())[1:]...) {
		tags = append(tags, tag{aliasTag, alias, ""})
	}
	slices.SortFunc(tags, func(a, b tag) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.text, b.text), cmp.Compare(a.value, b.value))
	})
	var w wire.Writer
	for _, t := range slices.Compact(tags) {
		if t.text != "" || t.kind == labelTag {
			w.Int(int64(t.kind))
			w.Text(t.text)
			w.Text(t.value)
		}
	}
	o.tags = string(w)
	return o
}

func (o *Outline) tagged(kind tagKind) iter.Seq[tag] {
	return func(yield func(tag) bool) {
		for r := wire.NewReader(o.tags); r.More(); {
			if t := (tag{tagKind(r.Int()), r.Text(), r.Text()}); t.kind == kind && !yield(t) {
				return
			}
		}
	}
}

func (o *Outline) has(kind tagKind, holds func(tag) bool) bool {
	for t := range o.tagged(kind) {
		if holds(t) {
			return true
		}
	}
	return false
}

func (o *Outline) aliases() []string {
	all := []string{o.ID, o.User + "/" + o.ID}
	for t := range o.tagged(aliasTag) {
		all = append(all, t.text)
	}
	return all
}

func compareOutlines(a, b *Outline) int {
	if a.Span.From != b.Span.From {
		return cmp.Compare(a.Span.From, b.Span.From)
	}
	return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.User, b.User))
}

// Entry is a run in a listing. It has either the run or, from an index, what compaction worked out about it.
type Entry struct {
	Outline
	Run *Run
	// Summary and Usage are encoded by package report.
	Summary, Usage string
	dir            string // the name of the run's directory
}

// EncodeEntries makes the digests of one run directory.
func EncodeEntries(entries []*Entry) (digests [3]string) {
	var outlines, summaries, usage wire.Writer
	for _, e := range entries {
		outlines.Text(e.ID)
		outlines.Text(e.User)
		outlines.Text(string(e.State))
		outlines.Span(e.Span)
		outlines.Bool(e.inPods)
		outlines.Text(e.tags)
		summaries.Text(e.Summary)
		usage.Text(e.Usage)
	}
	return [...]string{string(outlines), string(summaries), string(usage)}
}

// AppendEntries is the reverse. The digests but the first may be empty.
func AppendEntries(entries []Entry, dir string, digests [3]string) []Entry {
	summaries, usage := wire.NewReader(digests[1]), wire.NewReader(digests[2])
	for r := wire.NewReader(digests[0]); r.More(); {
		entries = append(entries, Entry{Outline: Outline{ID: r.Text(), User: r.Text(), State: record.State(r.Text()), Span: r.Span(), inPods: r.Bool(), tags: r.Text()},
			Summary: summaries.Text(), Usage: usage.Text(), dir: dir})
	}
	return entries
}
