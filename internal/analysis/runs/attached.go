package runs

import (
	"slices"

	"github.com/gpuwrap/gpuwrap/internal/store"
)

// AttachedKey in Choice.Variables marks a trace that was added to a run. It has the id of one of the run's
// recordings, in whose directory the trace lies.
const AttachedKey = "attached_to"

// Recordings are the run's members, and then what is attached to it.
func (r *Run) Recordings() []*Member {
	if len(r.Attached) == 0 {
		return r.Members
	}
	return slices.Concat(r.Members, r.Attached)
}

// Group joins recordings into runs, oldest first.
func Group(recordings []*store.Recording) []*Run {
	isAttached := func(r *store.Recording) bool { return r.Choice.Variables[AttachedKey] != "" }
	all := join(slices.DeleteFunc(slices.Clone(recordings), isAttached))
	if !slices.ContainsFunc(recordings, isAttached) {
		return all
	}
	byRecording, byID := map[string]*Run{}, map[[2]string]*Run{}
	for _, run := range all {
		for _, m := range run.Members {
			byRecording[m.RecordingID] = run
			byID[[2]string{m.Stored.User, m.Stored.RunID}] = run
		}
	}
	var orphans []*store.Recording
	for _, recording := range recordings {
		if !isAttached(recording) {
			continue
		}
		run := byRecording[recording.Choice.Variables[AttachedKey]]
		if run == nil { // that recording may be damaged, or not copied yet
			run = byID[[2]string{recording.User, recording.RunID}]
		}
		if run == nil {
			orphans = append(orphans, recording)
		} else {
			run.Attached = append(run.Attached, &Member{Recording: new(*recording), Stored: recording})
		}
	}
	all = append(all, join(orphans)...)
	slices.SortFunc(all, compareRuns)
	return all
}
