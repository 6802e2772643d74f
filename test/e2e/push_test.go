package e2e

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

const pushToken = "a-token-that-must-stay-secret"

// pushLab is a node, and an HTTPS receiver on loopback.
type pushLab struct {
	*harness.Lab
	*harness.Receiver
	url string
}

func newPushLab(t *testing.T) pushLab {
	lab := newLab(t, twoCards)
	receiver := &harness.Receiver{Dir: lab.Path("received"), Token: pushToken}
	server := httptest.NewUnstartedServer(http.StripPrefix("/in", receiver))
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // of the clients that are killed
	server.StartTLS()
	t.Cleanup(server.Close)
	authority := lab.Write("ca/ca.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return pushLab{
		lab.With("GPUWRAP_PUSH_TOKEN="+pushToken, "GPUWRAP_INTERVAL=20ms", "SSL_CERT_FILE="+authority,
			"SSL_CERT_DIR="+lab.Path("ca")), receiver, server.URL + "/in",
	}
}

func (l pushLab) push(flags ...string) []string {
	return append([]string{"gpuagent", "push", l.url}, flags...)
}

func (l pushLab) finishedRun() { l.Run("gpuwrap", "--", "sleep", "0.1") }

// runningJob goes on until the file stop exists.
func (l pushLab) runningJob() *harness.Process {
	job := l.Start("gpuwrap", "--run", "long", "--", "sh", "-c", harness.Until("stop"))
	l.AwaitRows(2, "run_name = 'long'")
	return job
}

// pulled is a workstation that has just pulled what the receiver holds.
func (l pushLab) pulled(name string) *harness.Lab {
	l.T.Helper()
	desk := l.Elsewhere(name)
	if result := desk.Run("gpureport", "pull", "--quiet", "file://"+l.Receiver.Dir); result.Stderr != "" {
		l.T.Errorf("pull: %v", result)
	}
	return desk
}

func (l pushLab) pieces() []string {
	return slices.DeleteFunc(l.Keys(), func(key string) bool { return !strings.Contains(key, ".journal.") })
}

func (l pushLab) wantOnlyTheStoresFiles() {
	l.T.Helper()
	if want := slices.Sorted(maps.Keys(l.Recordings())); !slices.Equal(l.Keys(), want) {
		l.T.Errorf("the receiver has %q, want %q", l.Keys(), want)
	}
}

func (l pushLab) fails(lab *harness.Lab, code int, args []string, says ...string) {
	l.T.Helper()
	result := lab.Try(args...)
	if result.Code != code || strings.Contains(result.String(), "secret") {
		l.T.Errorf("%q: want status %d and no secret, got %v", args, code, result)
	}
	harness.Contains(l.T, result.Stderr, says...)
}

func answer(status int) harness.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) { w.WriteHeader(status) }
}

func TestPushSendsEachByteOfARunningJobOnce(t *testing.T) {
	l := newPushLab(t)
	l.finishedRun()
	job := l.runningJob()
	harness.Contains(t, l.Run(l.push()...).Stdout, "sent 1 file and 1 journal piece")
	early := l.pulled("desk").Number("count(*) FROM samples")
	for range 2 {
		l.AwaitGrowth()
		harness.Contains(t, l.Run(l.push()...).Stdout, "sent 1 journal piece", "1 file up to date")
	}
	desk := l.pulled("desk")
	if state := desk.Show("long").State; state != "running" || desk.Number("count(*) FROM samples") <= early {
		t.Errorf("the copy is %s, or has not grown", state)
	}
	if _, sent := l.Puts(); sent != int64(len(strings.Join(slices.Collect(maps.Values(desk.Recordings())), ""))) {
		t.Errorf("%d bytes were sent for %q", sent, l.Keys())
	}

	l.Write("stop", "")
	job.Wait()
	l.Run(l.push()...)
	harness.Contains(t, l.Run(l.push()...).Stdout, "nothing new, 2 files up to date")
	l.wantOnlyTheStoresFiles()
	harness.WantSameRuns(l.Lab, l.pulled("desk"))
	if puts, _ := l.Puts(); len(puts) != 5 || slices.Max(slices.Collect(maps.Values(puts))) != 1 {
		t.Errorf("stored: %v", puts)
	}
}

func TestPushSendsAKilledJobWhole(t *testing.T) {
	l := newPushLab(t)
	job := l.runningJob()
	l.Run(l.push()...)
	killEverything(job)
	l.Run(l.push()...)
	l.wantOnlyTheStoresFiles()
	harness.WantSameRuns(l.Lab, l.Elsewhere("received"))
	if info, err := os.Stat(l.pulled("desk").Files(".journal")[0]); err != nil ||
		time.Since(info.ModTime()) < 2*time.Minute {
		t.Errorf("another host would take the job for running: %v, %v", info, err)
	}
}

func TestPushFollowsThroughAnOutageAndSendsTheRestOnTERM(t *testing.T) {
	l := newPushLab(t)
	var refused atomic.Int32
	l.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
		refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	follower := l.Start(l.push("--follow", "--every", "1h")...)
	l.finishedRun()
	l.Await("a second try", func() bool { return refused.Load() > 1 })
	l.Intercept(nil)
	l.Await("the sealed file", func() bool { return len(l.Keys()) == 1 })

	l.runningJob()
	rows := l.Number("count(*) FROM samples")
	sendTo(syscall.SIGTERM, follower.PID)
	result := follower.Wait()
	if result.Code != 0 || strings.Count(result.Stderr, "warning") != 1 ||
		l.pulled("desk").Number("count(*) FROM samples") < rows {
		t.Errorf("%v\nthe receiver has %q", result, l.Keys())
	}
	harness.Contains(t, result.String(), "503 Service Unavailable", "stopping: sent")
}

func TestPushStopsInTimeThoughTheReceiverHangs(t *testing.T) {
	l := newPushLab(t)
	l.finishedRun()
	var asked atomic.Bool
	l.Intercept(func(_ http.ResponseWriter, request *http.Request, _ http.HandlerFunc) {
		_, _ = io.Copy(io.Discard, request.Body)
		asked.Store(true)
		<-request.Context().Done()
	})
	follower := l.Start(l.push("--follow", "--grace", "200ms", "--timeout", "0")...)
	l.Await("a request", asked.Load)
	sendTo(syscall.SIGTERM, follower.PID)
	if result := follower.Wait(); result.Code != 1 ||
		!strings.Contains(result.Stderr, "the last upload is incomplete") {
		t.Error(result)
	}
	l.fails(l.Lab, 1, l.push("--timeout", "100ms"), "does not answer", "push again later")
}

// Each kill comes while a request is at the receiver, before or after it is stored.
func TestPushKilledAtRandomRequests(t *testing.T) {
	l := newPushLab(t)
	random := rand.New(rand.NewPCG(*killSeed, 0))
	killAtARequest := func() {
		var left atomic.Int32
		left.Store(1 + random.Int32N(3))
		stored, reached := random.IntN(2) == 0, make(chan struct{})
		l.Intercept(func(w http.ResponseWriter, request *http.Request, receiver http.HandlerFunc) {
			if left.Add(-1) != 0 {
				receiver(w, request)
				return
			}
			if stored {
				receiver(httptest.NewRecorder(), request)
			}
			_, _ = io.Copy(io.Discard, request.Body)
			close(reached)
			<-request.Context().Done()
		})
		pusher, ended := l.Start(l.push()...), make(chan struct{})
		go func() { pusher.Wait(); close(ended) }()
		select {
		case <-reached:
			sendTo(syscall.SIGKILL, pusher.PID)
			<-ended
		case <-ended:
		}
		l.Intercept(nil)
	}
	job := l.runningJob()
	for trial := range *kills {
		if trial%6 == 0 {
			l.finishedRun()
		}
		l.AwaitGrowth()
		killAtARequest()
	}
	l.Run(l.push()...)
	var joined []byte
	for _, key := range l.pieces() {
		data, err := os.ReadFile(filepath.Join(l.Receiver.Dir, key))
		harness.Must(t, err)
		joined = append(joined, data...)
	}
	if journal, err := os.ReadFile(l.Files(".journal")[0]); err != nil || len(joined) == 0 ||
		!bytes.HasPrefix(journal, joined) {
		t.Fatalf("the pieces overlap or leave a gap: %q, %v", l.pieces(), err)
	}
	l.pulled("desk")

	l.Write("stop", "")
	job.Wait()
	for range 4 {
		killAtARequest()
	}
	l.Run(l.push()...)
	l.wantOnlyTheStoresFiles()
	harness.WantSameRuns(l.Lab, l.pulled("desk"))
}

func TestPushesAtOnceShareTheirCursor(t *testing.T) {
	l := newPushLab(t)
	l.finishedRun()
	l.Intercept(func(w http.ResponseWriter, request *http.Request, receiver http.HandlerFunc) {
		time.Sleep(200 * time.Millisecond)
		receiver(w, request)
	})
	for _, pusher := range []*harness.Process{l.Start(l.push()...), l.Start(l.push()...), l.Start(l.push()...)} {
		if result := pusher.Wait(); result.Code != 0 {
			t.Error(result)
		}
	}
	if puts, _ := l.Puts(); len(puts) != 1 || puts[l.Keys()[0]] != 1 {
		t.Errorf("stored: %v", puts)
	}
}

func TestPushDeletesOnlyWhatTheReceiverHas(t *testing.T) {
	l := newPushLab(t)
	l.finishedRun()
	l.finishedRun()
	l.runningJob()
	sealed := l.Files(".parquet")
	wantSealed := func(want ...string) {
		t.Helper()
		if got := l.Files(".parquet"); !slices.Equal(got, want) || len(l.Files(".journal")) != 1 {
			t.Fatalf("the store has %q, want %q and a journal", l.Files(""), want)
		}
	}
	l.Intercept(answer(http.StatusForbidden))
	l.fails(l.Lab, 1, l.push("--delete-after", "0", "--yes"), "403")
	l.Intercept(nil)
	l.Run(l.push("--delete-after", "1d")...)
	wantSealed(sealed...)

	harness.Must(t, os.Chtimes(sealed[0], time.Time{}, time.Now().Add(-25*time.Hour)))
	harness.Contains(t, l.Run(l.push("--delete-after", "1d")...).Stdout, "deleted 1 uploaded file")
	wantSealed(sealed[1])

	harness.Must(t, os.Remove(strings.Replace(sealed[1], l.Store, l.Receiver.Dir, 1)))
	l.fails(l.Lab, 1, l.push("--delete-after", "0", "--yes"), "is not at the destination now")
	wantSealed(sealed[1])
	l.Run(l.push("--delete-after", "0", "--yes")...)
	wantSealed()
	if dirs, _ := filepath.Glob(l.Store + "/*/*"); len(dirs) != 1 || len(l.pulled("desk").List()) != 3 {
		t.Errorf("the store keeps %q, and the receiver %q", dirs, l.Keys())
	}
}
