package e2e

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestJobsRunAndEndWhileAnUploadHangs(t *testing.T) {
	l := newPushLab(t)
	job := l.runningJob()
	reached, released := make(chan struct{}), make(chan struct{})
	reach, release := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(released) })
	defer release()
	l.Intercept(func(w http.ResponseWriter, request *http.Request, _ http.HandlerFunc) {
		_, _ = io.Copy(io.Discard, request.Body)
		reach()
		<-released
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	follower := l.Start(l.push("--follow", "--timeout", "0")...)
	<-reached
	l.AwaitGrowth()
	l.finishedRun()
	l.Write("stop", "")
	if result := job.Wait(); result.Code != 0 || len(l.Files(".parquet")) != 2 {
		t.Errorf("%v\nthe store has %q", result, l.Files(""))
	}
	l.Intercept(nil)
	release()
	sendTo(syscall.SIGTERM, follower.PID)
	follower.Wait()
	l.wantOnlyTheStoresFiles()
	harness.WantSameRuns(l.Lab, l.pulled("desk"))
}

// The job ends only once the follower's first upload after TERM is at the receiver.
func TestPushSendsTheEndOfAJobThatStopsWithIt(t *testing.T) {
	l := newPushLab(t)
	job := l.runningJob()
	follower := l.Start(l.push("--follow", "--every", "1h", "--grace", "1m")...)
	l.Await("a piece", func() bool { return len(l.pieces()) == 1 })
	l.AwaitGrowth()
	l.Intercept(func(w http.ResponseWriter, request *http.Request, receiver http.HandlerFunc) {
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, ".journal.") {
			sendTo(syscall.SIGTERM, job.PID)
			job.Wait()
		}
		receiver(w, request)
	})
	sendTo(syscall.SIGTERM, follower.PID)
	if result := follower.Wait(); result.Code != 0 {
		t.Error(result)
	}
	l.wantOnlyTheStoresFiles()
	if run := l.pulled("desk").Show(); run.ExitCode == nil || *run.ExitCode != 143 {
		t.Errorf("the copy shows %+v", run)
	}
}

func TestPushLosesNothingOfASuspendedJob(t *testing.T) {
	for silence, journalsLeft := range map[time.Duration]int{time.Hour: 1, 25 * time.Hour: 0} {
		t.Run(silence.String(), func(t *testing.T) {
			l := newPushLab(t)
			job := l.runningJob()
			recorder := l.AwaitRecorder(job.PID)
			sendTo(syscall.SIGSTOP, recorder)
			l.Await("the recorder to stop", func() bool { return harness.State(recorder) == "T" })
			harness.Must(t, os.Chtimes(l.Files(".journal")[0], time.Time{}, time.Now().Add(-silence)))
			l.Run(l.push("--delete-after", "0", "--yes")...)
			if left := l.Files(".journal"); len(left) != journalsLeft {
				t.Errorf("the store has %q", left)
			}
			before := l.pulled("desk").Number("count(*) FROM samples")

			sendTo(syscall.SIGCONT, recorder)
			if journalsLeft > 0 {
				l.AwaitGrowth()
				l.Run(l.push()...)
				if desk := l.pulled("desk"); desk.Show().State != "running" ||
					desk.Number("count(*) FROM samples") <= before {
					t.Errorf("the copy has not resumed: %q", l.Keys())
				}
			}
			l.Write("stop", "")
			job.Wait()
			l.Run(l.push()...)
			desk := l.pulled("desk")
			got := desk.Numbers("SELECT count(*) AS rows, count(DISTINCT (seq, uuid)) AS once, " +
				"2 * (max(seq) + 1) AS taken FROM samples")
			if state := desk.Show().State; state != "completed" || *got["rows"] <= before ||
				*got["rows"] != *got["once"] || *got["rows"] != *got["taken"] {
				t.Errorf("the copy is %s, with %g rows, %g distinct, of %g; the receiver has %q", state, *got["rows"],
					*got["once"], *got["taken"], l.Keys())
			}
		})
	}
}
