package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

func (s *session) warn(cause, message string) {
	if !s.settings.Quiet {
		s.link.say(cause, warning(message))
	}
}

// warnPerNode is for what holds for all of a node's ranks alike.
func (s *session) warnPerNode(cause, message string) {
	if s.facts.LocalRank == 0 {
		s.warn(cause, message)
	}
}

func (s *session) warnAtStart(aboutSettings []string, surroundings envdetect.Surroundings) {
	for _, message := range aboutSettings {
		s.warnPerNode(message, message)
	}
	if forced := record.Orchestrator(s.settings.Env); (forced == record.Slurm || forced == record.Flux) &&
		s.facts.JobID == "" {
		s.warnPerNode("forced", fmt.Sprintf(
			"--env %s was given, but the environment has no such job; this is recorded as a run of its own", forced))
	}
	if message := envdetect.ReachWarning(s.facts.Task, s.env, s.plan.Command); message != "" {
		s.warn("reach", message)
	}
	for _, caution := range envdetect.GatherContainer(s.env, s.settings.Dir).Cautions(surroundings, s.facts.Task,
		record.Orchestrator(s.settings.Env)) {
		if s.facts.LocalRank == 0 && (caution.LosesData || !s.settings.Quiet) {
			s.link.say(caution.Message,
				warning(caution.Message+"\n"+strings.TrimSuffix(text.Hang("  ", caution.Advice, 100), "\n")))
		}
	}
}

func (s *session) noteRestart() {
	s.addEvent(record.Event{Cause: record.CauseRecorderRestarted})
	s.warn("restart", "the recorder died, perhaps in the GPU driver, and was restarted; the job is unaffected")
	if s.plan.NoDriver && s.facts.End == nil {
		s.addEvent(record.Event{Cause: record.CauseDriverAbandoned})
	}
}

func (s *session) noteFromSampler(notice sampler.Notice) {
	s.addEvent(notice.Event)
	if notice.Topic != "" {
		at := slices.IndexFunc(s.facts.GPUs, func(g record.GPU) bool { return g.UUID == notice.UUID })
		s.warn(notice.Topic, fmt.Sprintf("GPU %d on %s: %s", s.facts.GPUs[at].Index, s.facts.Node, notice.Message))
	}
}

// noteTrouble speaks even under --quiet: nothing else says where the data is.
func (s *session) noteTrouble(trouble store.Trouble) {
	s.spool = trouble.Spool
	if trouble.Err == nil {
		s.addEvent(record.Event{Cause: record.CauseStoreRecovered})
		return
	}
	event := record.Event{Cause: record.CauseStoreFailed, Subject: s.settings.Dir, Detail: trouble.Err.Error()}.Worded()
	s.addEvent(event)
	cause := event.Message
	if trouble.Spool == "" {
		s.link.say("nowhere",
			warning(cause+"\n  No spool on this node works either. Set GPUWRAP_SPOOL to a directory that does."))
		return
	}
	cure := "run there:\n  " + text.ShellJoin("gpuwrap", "unspool", "--dir", s.settings.Dir, trouble.Spool)
	if s.plan.Hook != nil {
		cure = "the next GPU job on that node moves it."
	}
	s.link.say("spool",
		warning(fmt.Sprintf("%s\n  Recording to %s on %s, and moving it if the store recovers. If not, %s", cause,
			trouble.Spool, s.facts.Node, cure)))
	s.spooled = true
}

func (s *session) reportOutcome(outcome store.Outcome) {
	switch {
	case outcome.Lost != nil:
		s.link.say("nowhere", warning(fmt.Sprintf("part of the recording could not be saved: %v", outcome.Lost)))
	case outcome.Spool != "" && !s.spooled:
		s.noteTrouble(store.Trouble{Err: errors.New("it failed as the job ended"), Spool: outcome.Spool})
	case outcome.Spool != "":
	case errors.Is(outcome.SealErr, errSealIsLate):
		s.link.sayLate()
	case s.spooled:
		s.link.say("recovered", "gpuwrap: the store recovered, and the whole recording is in it")
	case outcome.SealErr != nil:
		s.warn("seal", fmt.Sprintf("cannot write Parquet in %s: %v; the recording stays readable as a journal",
			s.settings.Dir, outcome.SealErr))
	}
}

// summarize speaks for the first rank, and for another only if it failed by itself.
func (s *session) summarize(outcome store.Outcome) {
	if s.plan.Hook != nil {
		s.summarizeJob()
		return
	}
	if s.settings.Quiet || outcome.Lost != nil || len(s.facts.GPUs) == 0 && s.facts.WorldSize < 2 {
		return
	}
	if s.facts.TaskRank != 0 {
		s.sayLast(s.failureLine())
		return
	}
	figures, whose := "", "the"
	if s.plan.Facts == nil && len(s.totals.GPUs) > 0 { // a restarted recorder saw only a part
		figures = s.figures()
	}
	if s.facts.WorldSize > 1 {
		whose = "rank 0's"
	}
	command := []string{"gpureport", "show", s.facts.RunID}
	if outcome.Spool != "" || !s.settings.IsDefaultDir() {
		command = append(command, "--dir", cmp.Or(outcome.Spool, s.settings.Dir))
	}
	s.sayLast(s.failureLine(), s.mainWaste(whose), figures, "report: "+text.ShellJoin(command...))
}

// sayLast leaves out the lines that are empty.
func (s *session) sayLast(lines ...string) {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	if len(lines) > 0 {
		s.link.say(summaryTopic, "gpuwrap: "+strings.Join(lines, "\ngpuwrap: "))
	}
}

func (s *session) figures() string {
	var sums record.Sums
	count := 0
	for position, gpu := range s.facts.GPUs {
		if gpu.Allocated || gpu.Use != record.NotUsed {
			count++
			sums.Add(s.totals.GPU(position).Sums)
		}
	}
	line := describeSums(count, s.facts.End.At.Sub(s.facts.StartedAt), sums)
	if s.facts.WorldSize > 1 {
		return fmt.Sprintf("rank 0 of %d had %s", s.facts.WorldSize, line)
	}
	return line
}

func describeSums(gpus int, elapsed time.Duration, sums record.Sums) string {
	line := fmt.Sprintf("%s for %s", text.Plural(gpus, "GPU"), text.Duration(elapsed.Seconds()))
	var figures []string
	if util := sums.UtilPct(); util != nil {
		figures = append(figures, text.Percent(*util)+" utilization")
	}
	if sums.MemUsedPeakMiB != nil {
		figures = append(figures, text.Memory(*sums.MemUsedPeakMiB)+" peak")
	}
	if sums.EnergyJ != nil {
		figures = append(figures, text.Energy(*sums.EnergyJ))
	}
	if len(figures) == 0 {
		return line
	}
	return line + ": " + strings.Join(figures, ", ")
}
