package ingest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	runPrefix     = "import-"
	maxRecordings = 20_000
)

// The keys of Choice.Variables by which a later import knows a log again.
const (
	fileKey   = "file"
	digestKey = "digest"
	firstKey  = "first_reading_at"
	namedKey  = "run"
)

// plan is one run to write.
type plan struct {
	id, name string
	origins  []*origin
	pieces   []*piece
	// What the store has of the run: from the same logs, and from others.
	replaced, kept []*store.Recording
}

func digestOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:6])
}

// storedImports reads the footers of what the user has imported before.
func storedImports(dir, user string) []*store.Recording {
	userDir := filepath.Join(dir, store.SafeName(user))
	names, _, _ := store.LooseRuns(userDir, "")
	manifest, _ := store.OpenManifest(userDir)
	packed, _ := manifest.Outlines()
	for _, dir := range packed {
		names = append(names, dir.Name)
	}
	var runDirs []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if strings.HasPrefix(name, runPrefix) {
			runDirs = append(runDirs, filepath.Join(userDir, name))
		}
	}
	return slices.DeleteFunc(store.Scan(runDirs, time.Now()).Recordings, func(r *store.Recording) bool {
		return r.Source != record.SourceImport
	})
}

// wrote reports whether a recording came from this log: the same text, or the same file before it grew.
func (l *log) wrote(r *store.Recording) bool {
	v := r.Choice.Variables
	return v[digestKey] == l.digest || l.path != "" && v[fileKey] == record.MaskText(l.path) &&
		v[firstKey] == l.firstReading() && (v[firstKey] != "" || v[namedKey] != "")
}

func (l *log) firstReading() string {
	if l.kind != absolute || l.clock.usedDate {
		return ""
	}
	return l.firstRead.String()
}

// plans makes a run of each job that the logs name, and of each log that names none, unless all are to be one.
func (r *Request) plans(logs []*log, stored []*store.Recording) (plans []*plan) {
	byKey, byID := map[string]*plan{}, map[string]*plan{}
	for _, l := range logs {
		for _, o := range l.origins {
			key := l.digest
			if r.Name != "" || r.Temporary {
				key = ""
			} else if o.RunID != "" || o.JobID != "" {
				key = digestOf(o.RunID, o.Cluster, o.JobID)
			}
			if byKey[key] == nil {
				byKey[key] = &plan{id: runPrefix + digestOf(key, l.digest), name: cmp.Or(r.Name, o.RunName, l.title())}
				plans, byID[byKey[key].id] = append(plans, byKey[key]), byKey[key]
			}
			byKey[key].origins = append(byKey[key].origins, o)
		}
	}
	earlier := indexImports(stored)
	for _, p := range plans {
		ours := earlier.of(p, r.Name != "")
		if r.Name != "" {
			p.id = runPrefix + digestOf(r.Name)
		} else if at := slices.IndexFunc(ours, func(old *store.Recording) bool {
			return old.Choice.Variables[namedKey] == "" && (byID[old.RunID] == nil || byID[old.RunID] == p)
		}); at >= 0 {
			delete(byID, p.id)
			p.id, byID[ours[at].RunID] = ours[at].RunID, p
		}
		isOurs := map[*store.Recording]bool{}
		for _, old := range ours {
			isOurs[old] = true
		}
		for _, old := range earlier.byRun[p.id] {
			if isOurs[old] {
				p.replaced = append(p.replaced, old)
			} else {
				p.kept = append(p.kept, old)
			}
		}
	}
	return plans
}

// earlierImports finds stored recordings by their run, and by their log's digest or file.
type earlierImports struct {
	byRun, byLog map[string][]*store.Recording
}

func indexImports(stored []*store.Recording) earlierImports {
	e := earlierImports{map[string][]*store.Recording{}, map[string][]*store.Recording{}}
	for _, old := range stored {
		e.byRun[old.RunID] = append(e.byRun[old.RunID], old)
		for _, key := range []string{old.Choice.Variables[digestKey], old.Choice.Variables[fileKey]} {
			e.byLog[key] = append(e.byLog[key], old)
		}
	}
	return e
}

// of gives the recordings that came from a plan's logs, and unless anyJob is set from its jobs.
func (e earlierImports) of(p *plan, anyJob bool) (found []*store.Recording) {
	jobs := map[string]bool{}
	for _, o := range p.origins {
		jobs[o.JobID] = true
	}
	for _, l := range p.logs() {
		for _, old := range slices.Concat(e.byLog[l.digest], e.byLog[cmp.Or(record.MaskText(l.path), "-")]) {
			if (anyJob || jobs[old.JobID]) && l.wrote(old) {
				found = append(found, old)
			}
		}
	}
	return found
}

func (l *log) title() string {
	if l.path == "" {
		return "stdin"
	}
	return strings.ToValidUTF8(stem(filepath.Base(strings.TrimSuffix(l.name, "/metrics/system"))), "\uFFFD")
}

func (p *plan) logs() (logs []*log) {
	for _, o := range p.origins {
		logs = append(logs, o.log)
	}
	return slices.Compact(logs)
}

// nameNodes names a node after its file, with its directory where two files have one name.
func (p *plan) nameNodes() {
	logs, taken, titles := p.logs(), map[string]bool{}, map[string]int{}
	for _, l := range logs {
		titles[l.title()]++
	}
	for _, l := range logs {
		path := record.MaskText(l.path)
		for _, old := range p.kept {
			taken[old.Node] = taken[old.Node] || old.Choice.Variables[fileKey] != path || l.path == ""
		}
		name := l.title()
		if l.path != "" && (titles[name] > 1 || taken[name]) {
			name = strings.ToValidUTF8(filepath.Base(filepath.Dir(l.path)), "\uFFFD") + "/" + name
		}
		l.node = name
		for n := 2; taken[l.node]; n++ {
			l.node = fmt.Sprintf("%s-%d", name, n)
		}
		taken[l.node] = true
	}
}

// alignUndated starts a run's logs together where none says when it began.
func (p *plan) alignUndated() {
	undated := slices.DeleteFunc(p.logs(), func(l *log) bool { return l.kind == absolute || !l.Start.IsZero() })
	if len(undated) == 0 || len(undated)+len(p.kept) == 1 {
		return
	}
	start := undated[0].first + undated[0].shift
	if len(p.kept) > 0 {
		start = p.kept[0].StartedAt
	}
	for _, l := range undated {
		l.shift = start - l.first
		l.assume("It was taken to begin with the run's other logs.")
	}
}

func (p *plan) numberRanks() {
	taken, next := map[int]bool{}, 0
	for _, old := range p.kept {
		taken[old.TaskRank] = true
	}
	for _, o := range p.origins {
		taken[o.TaskRank] = taken[o.TaskRank] || o.hasRank
	}
	for _, o := range p.origins {
		if !o.hasRank && !o.exported {
			for taken[next] {
				next++
			}
			o.TaskRank, taken[next] = next, true
		}
	}
}

// arrange cuts the run into recordings.
func (p *plan) arrange(readings *spool) error {
	p.nameNodes()
	p.alignUndated()
	p.numberRanks()
	room := maxGaps
	for _, o := range p.origins {
		o.identify()
		for _, s := range o.streams {
			c := readings.read(&s.series)
			if c.done() {
				return readings.err
			}
			s.findGaps(c, room)
			room -= len(s.gaps)
			if room < 0 {
				return fmt.Errorf("%s: its readings have more than the limit of %s", o.log.name,
					text.Plural(maxGaps, "gap"))
			}
			s.checkEnergy()
			s.explain()
		}
		pieces := o.pieces()
		if len(pieces) > 1 {
			o.log.assume("The readings stop for long, so the log was taken to hold several jobs. Each is an attempt, " +
				"and the time between them does not count.")
		}
		p.pieces = append(p.pieces, pieces...)
		if len(p.pieces) > maxRecordings {
			return fmt.Errorf("%s: the run would have more than the limit of %s", o.log.name,
				text.Plural(maxRecordings, "recording"))
		}
	}
	return p.numberAttempts()
}

// numberAttempts begins an attempt after each break in the whole run, so that the break is not part of its duration.
func (p *plan) numberAttempts() error {
	type part struct {
		stretch
		task   *record.Task
		piece  *piece
		stored bool
	}
	var parts []part
	for _, old := range p.kept {
		parts = append(parts, part{
			stretch: stretch{record.Span{From: old.StartedAt, To: old.EndedAt()}, old.Interval()},
			task:    &old.Task, stored: true,
		})
	}
	for _, piece := range p.pieces {
		shift := piece.origin.log.shift
		parts = append(parts, part{
			stretch: stretch{record.Span{From: piece.From + shift, To: piece.To + shift}, piece.interval},
			task:    &piece.origin.Task, piece: piece,
		})
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.From, b.From) })
	attempt := -1
	var latest part
	for i, next := range parts {
		gap := next.From.Sub(latest.To)
		if i == 0 || isBreak(gap, min(latest.interval, next.interval)) ||
			gap > 0 && next.task.JobID != latest.task.JobID {
			attempt++
		}
		attempt = max(attempt, min(next.task.Attempt, maxRecordings))
		if next.stored && next.task.Attempt != attempt {
			return fmt.Errorf(
				"run %s has later logs already. Import all its logs in one command, or give another name with --run",
				text.ShellJoin(p.name))
		} else if !next.stored {
			next.piece.attempt = attempt
		}
		if i == 0 || next.To > latest.To {
			latest = next
		}
	}
	return nil
}

// stem is a file's name without the suffixes of logs.
func stem(name string) string {
	for _, suffix := range []string{
		".gz", ".zst", ".bz2", ".csv", ".tsv", ".log", ".txt", ".out", ".json", ".jsonl", ".ndjson", ".prom",
		".dmon", ".parquet",
	} {
		if cut := len(name) - len(suffix); cut > 0 && strings.EqualFold(name[cut:], suffix) && name[cut-1] != '/' {
			name = name[:cut]
		}
	}
	return name
}
