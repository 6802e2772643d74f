package recorder

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/version"
	"github.com/gpuwrap/gpuwrap/internal/collect/ending"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler"
	"github.com/gpuwrap/gpuwrap/internal/sampler/host"
	"github.com/gpuwrap/gpuwrap/internal/sampler/marks"
	"github.com/gpuwrap/gpuwrap/internal/sampler/share"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// A driver without persistence mode takes seconds to start.
	slowDriver            = 30 * time.Second
	quickMarks, slowMarks = 100 * time.Millisecond, 5 * time.Second
	shutdownPatience      = 500 * time.Millisecond
)

var (
	errDriverHangs = errors.New("the GPU driver does not answer")
	errSealIsLate  = errors.New("it is not done in time")
)

// session is one recorder's work on a recording.
type session struct {
	plan     Plan
	link     *link
	settings config.Settings
	env      envdetect.Env

	facts   record.Facts
	changed bool // since the facts were last stored
	totals  record.Totals

	writer   *store.Writer
	troubles chan store.Trouble
	spooled  bool   // at any time
	spool    string // where the data goes now; empty for the store
	driver   gpu.Driver
	answered bool
	sampler  *share.Sampler
	sampled  map[string]bool
	grid     record.Time // ticks come whole intervals after it
	tree     *host.Tree
	owners   *host.Owners
	ending   *ending.Watcher // nil in a hook
	answers  chan func()     // from the scheduler, to be run by the session
	history  history
	marks    *marks.Reader
	newMarks []record.Phase // since the last tick
	jobMarks bool
	stacks   stackRecorder
	trace    traceRecorder

	candidates *candidates // nil unless a container hides the job
	monitor    *host.Monitor
}

func newSession(plan Plan, link *link, marksFile *os.File) *session {
	settings, warnings := config.Load()
	settings.AddLabels(plan.Labels)
	surroundings := envdetect.Gather(plan.WrapperPID)
	job := host.Job{PID: plan.JobPID, MarksPath: plan.MarksPath, Env: surroundings.Env}
	s := &session{
		plan: plan, link: link, settings: settings, env: surroundings.Env, troubles: make(chan store.Trouble, 16),
		sampled: map[string]bool{}, tree: host.NewTree(plan.JobPID), owners: host.NewOwners(job),
	}
	if marksFile != nil {
		s.marks = marks.NewReader(marksFile, plan.Anchor)
	}
	if plan.Facts != nil {
		s.facts = *plan.Facts
		s.noteRestart()
	} else {
		s.facts = s.firstFacts(surroundings)
		if plan.Hook != nil {
			plan.Hook.adjust(&s.facts, s.env)
		} else {
			s.warnAtStart(warnings, surroundings)
		}
	}
	if envdetect.JobIsHidden(surroundings, s.facts.Task, record.Orchestrator(settings.Env)) {
		s.candidates = &candidates{owners: host.NewOwners(job)}
	}
	s.facts.Mask()
	s.sampler = share.New(settings.Interval, plan.Anchor, share.Group(&s.facts, settings.Dir))
	s.watchEnding()
	s.link.send(message{Facts: &s.facts})
	s.writer = store.NewWriter(s.facts.Clone(), s.writerOptions())
	s.changed = false
	return s
}

func (s *session) firstFacts(surroundings envdetect.Surroundings) record.Facts {
	host := store.HostOf(s.plan.WrapperPID)
	host.MonotonicUS = s.plan.Anchor.MonotonicUS
	return record.Facts{
		FormatVersion: record.FormatVersion, ToolVersion: version.String(), RecordingID: s.plan.RecordingID,
		Source: record.SourceWrap,
		Task: envdetect.Detect(surroundings, envdetect.Request{
			Force: record.Orchestrator(s.settings.Env), RunName: s.settings.Run, Unique: s.plan.RecordingID,
		}),
		Command: s.plan.Command, Labels: s.settings.Labels, IntervalS: s.settings.Interval.Seconds(),
		StartedAt: s.plan.Anchor.Wall, Host: host, GPUs: []record.GPU{},
		Choice: record.Choice{Reason: "the driver has not answered", Variables: envdetect.Evidence(s.env)},
	}
}

func (s *session) writerOptions() store.WriterOptions {
	options := store.WriterOptions{Dir: s.settings.Dir, Resume: s.plan.Position,
		OnPosition: func(position store.Position) { s.link.send(message{Position: &position}) },
		OnTrouble: func(trouble store.Trouble) {
			select {
			case s.troubles <- trouble:
			default:
			}
		}}
	if hook := s.plan.Hook; hook != nil {
		options.Access, options.Spools = &hook.Access, []string{hook.Spool}
		return options
	}
	for _, parent := range s.settings.SpoolParents(s.facts.JobID) {
		options.Spools = append(options.Spools, filepath.Join(parent, store.SpoolName()))
	}
	return options
}

func (s *session) now() record.Time { return s.plan.Anchor.Now() }

func (s *session) run(ended <-chan record.End, stops <-chan record.Stop) {
	discoveries := make(chan discovery, 1)
	s.answered = s.plan.NoDriver
	if !s.answered {
		s.writer.AwaitStart()
		go discover(s.chooser(), s.oneCardAtATime(), discoveries)
	}
	if s.plan.Hook != nil {
		go s.moveLeftovers()
	} else {
		go marks.Sweep()
	}
	s.startStacks()
	s.startTrace()
	s.grid = s.now()
	guardEvents := s.startGuard()
	nextTick, nextListing, driverLate := time.NewTimer(s.settings.Interval), time.NewTimer(time.Hour),
		time.After(slowDriver)
	nextMarks, settled := time.NewTimer(quickMarks), time.After(startUp)
	for {
		select {
		case d := <-discoveries:
			first := len(s.sampled) == 0
			added := s.adopt(d)
			if first && (added || s.awaitsHostRow()) {
				s.grid = s.now()
				nextTick.Reset(0)
			}
		case <-nextTick.C:
			s.tick(false)
			wait := sampler.Next(s.grid, s.now(), s.settings.Interval)
			nextTick.Reset(wait)
			// The tick read them. Even a timer that is put off in time wakes the process.
			nextMarks.Stop()
			if marksWait := s.marksWait(s.now()); marksWait < wait {
				nextMarks.Reset(marksWait)
			}
		case <-s.stacks.captured:
			s.storeCapture()
		case result, open := <-s.trace.results:
			s.storeTrace(result, open)
		case <-nextListing.C:
			s.owners.Poll(s.now())
		case <-settled:
			tightenHeap()
		case <-nextMarks.C:
			s.readMarks(s.now(), false)
			nextMarks.Reset(s.marksWait(s.now()))
		case <-driverLate:
			if !s.answered {
				s.driverFailed(errDriverHangs)
			}
		case trouble := <-s.troubles:
			s.noteTrouble(trouble)
		case event := <-guardEvents:
			s.addEvent(event)
		case stop := <-stops:
			s.noteStop(stop)
		case answer := <-s.answers:
			answer()
		case end := <-ended:
			s.finish(end, stops, discoveries)
			return
		}
		s.storeFacts()
		nextListing.Reset(s.owners.NextDue(s.now()))
	}
}

func (s *session) tick(last bool) {
	s.adoptCandidates()
	tick, ownRows := s.readGPUs(last)
	s.changed = s.owners.Annotate(tick, s.facts.GPUs) || s.changed
	s.readHost(tick, last)
	if s.ending != nil && !last {
		s.ending.Tick(s.tree, tick.At)
	}
	s.readStacks(tick, last)
	s.readTrace(tick, last)
	s.readMarks(tick.At, last)
	tick.Marks, s.newMarks = s.newMarks, nil
	for i := range tick.Rows {
		s.totals.GPU(tick.Rows[i].GPU).AddRow(&tick.Rows[i])
	}
	s.remember(tick)
	s.storeFacts()
	tick.Rows = ownRows
	s.writer.Append(tick)
}

func (s *session) readMarks(now record.Time, last bool) {
	if s.marks == nil {
		return
	}
	found, ignored := s.marks.Read(now, last)
	if ignored != "" {
		s.warn("marks", "ignoring a line in "+marks.Variable+", "+ignored)
	}
	s.newMarks, s.jobMarks = record.AppendPhases(s.newMarks, found...), s.jobMarks || len(found) > 0
}

// marksWait is short for a job that marks, since a plain line is timed by when it is found.
func (s *session) marksWait(now record.Time) time.Duration {
	if s.jobMarks {
		return quickMarks
	}
	return min(max(quickMarks, now.Sub(s.facts.StartedAt)/10), slowMarks)
}

func (s *session) storeFacts() {
	if s.changed {
		s.changed = false
		s.link.send(message{Facts: &s.facts})
		s.writer.SetFacts(s.facts.Clone())
	}
}

func (s *session) addEvent(event record.Event) {
	event.At = cmp.Or(event.At, s.now())
	s.changed = s.facts.AddEvent(event) || s.changed
}

func (s *session) finish(end record.End, stops <-chan record.Stop, discoveries <-chan discovery) {
	s.writer.Hurry()
	sealBy := time.Now().Add(sealPatience)
	awaitEvidence := s.noteEnd(end, stops)
	if !s.answered && end.ExitCode != nil {
		select {
		case d := <-discoveries:
			s.adopt(d)
		case <-time.After(driverPatience):
			s.driverFailed(errDriverHangs)
		}
	}
	if len(s.totals.GPUs) == 0 && len(s.sampled) > 0 {
		s.tick(false) // even the shortest job gets a first and a last sample
	}
	s.tick(true)
	awaitEvidence()
	s.noteTroubles()
	s.storeFacts()
	outcome := s.awaitOutcome(max(time.Until(sealBy), minSealPatience))
	s.reportOutcome(outcome)
	s.summarize(outcome)
	s.link.send(message{Done: true})
	s.closeDriver()
}

// awaitOutcome leaves a late seal running. Until that is done, the journal has everything.
func (s *session) awaitOutcome(patience time.Duration) store.Outcome {
	for closed, late := s.writer.Close(), time.After(patience); ; {
		select {
		case trouble := <-s.troubles:
			s.noteTrouble(trouble)
		case outcome := <-closed:
			s.noteTroubles()
			return outcome
		case <-late:
			s.noteTroubles()
			return store.Outcome{Spool: s.spool, SealErr: errSealIsLate}
		}
	}
}

func (s *session) noteTroubles() {
	for len(s.troubles) > 0 {
		s.noteTrouble(<-s.troubles)
	}
}

// closeDriver comes last, since it may hang or crash. Killing a client of the driver has frozen GPUs, so it is tried.
func (s *session) closeDriver() {
	if s.driver == nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		s.driver.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(shutdownPatience):
	}
}
