package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/base/retry"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// A job may be pending for days, and the controller is everyone's.
	queueRefresh = 10 * time.Second
	queueTimeout = 10 * time.Second
)

var slurmJobID = regexp.MustCompile(`^\d+(_\d+)?$`)

// queued is what squeue says of a job. The zero value is one that has left the queue, or never was in it.
type queued struct{ id, state, reason string }

func (q queued) isPending() bool { return q.state == "PENDING" }

// askQueue gives, of an array, an element that has started if there is one.
func askQueue(ctx context.Context, job string) (first queued, err error) {
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, "squeue", "--noheader", "--jobs", job, "--format", "%A|%T|%r").Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok &&
		strings.Contains(string(failure.Stderr), "Invalid job") {
		return queued{}, nil
	}
	for line := range strings.Lines(string(output)) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 3)
		if len(fields) == 3 && (first.id == "" || first.isPending()) {
			first = queued{fields[0], fields[1], fields[2]}
		}
	}
	return first, err
}

// AwaitStart takes the result of looking for a run. If its name is a Slurm job that has yet to record, or that waits
// to run again, it waits and gives that run. Otherwise it gives the result back.
func AwaitStart(
	ctx context.Context, catalog *runs.Catalog, name string, found *runs.Run, findErr error, options Options,
) (*runs.Run, error) {
	lookup, failed := errors.AsType[*runs.LookupError](findErr)
	_, empty := errors.AsType[*runs.EmptyError](findErr)
	missing := empty || failed && !lookup.Ambiguous
	if !slurmJobID.MatchString(name) || !missing && (findErr != nil || !mayRunAgain(found)) {
		return found, findErr
	}
	job, err := askQueue(ctx, name)
	if missing && err == nil && job.id == "" {
		// It may have ended since the store was read.
		catalog.Reset()
		return catalog.Find(name)
	} else if !missing && !job.isPending() {
		return found, nil
	}
	return awaitRecording(ctx, catalog, name, found, options)
}

func mayRunAgain(run *runs.Run) bool {
	return run.First().Orchestrator == record.Slurm && runs.OutlineOf(run).State != record.Running
}

// awaitRecording passes over the earlier run, if there is one, until that grows.
func awaitRecording(
	ctx context.Context, catalog *runs.Catalog, name string, earlier *runs.Run, options Options,
) (*runs.Run, error) {
	id, said := name, ""
	for ctx.Err() == nil {
		job, err := askQueue(ctx, name)
		if !job.isPending() { // a pending element has its array's id, and none of its own yet
			id = cmp.Or(job.id, id)
			catalog.Reset()
			run := catalog.FindJob(id)
			if run != nil && (earlier == nil || run.Span().To > earlier.Span().To) {
				return run, nil
			}
		}
		if err == nil && job.id == "" {
			return leftTheQueue(catalog, name)
		}
		if line := waitingLine(name, job, err); line != said {
			said = line
			if _, err := fmt.Fprintln(options.Out, clockOf(record.TimeOf(time.Now())), line); err != nil {
				return nil, err
			}
		}
		pause := queueRefresh
		if err != nil { // only the store is asked
			pause = smallJobRefresh
		}
		retry.Sleep(ctx, cmp.Or(options.Refresh, pause))
	}
	return nil, ctx.Err()
}

func leftTheQueue(catalog *runs.Catalog, name string) (*runs.Run, error) {
	catalog.Reset()
	if run := catalog.FindJob(name); run != nil {
		return run, nil
	}
	return nil, fmt.Errorf("job %s left the queue with no recording in %s: it was cancelled before it began, "+
		"did not run gpuwrap, or recorded in another store", name, strings.Join(catalog.Dirs, " or "))
}

func waitingLine(name string, job queued, err error) string {
	switch {
	case err != nil:
		return fmt.Sprintf("job %s has no recording yet, and squeue gives no answer; waiting (Ctrl-C stops)", name)
	case job.isPending():
		return text.Printable(fmt.Sprintf("job %s is pending (%s); waiting for it to start", name, job.reason))
	default:
		return fmt.Sprintf("job %s has started; waiting for its first recording", name)
	}
}
