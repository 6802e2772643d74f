package otlp

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

func TestABacklogDropsItsOldestAndSaysSo(t *testing.T) {
	var b backlog
	for i := range 5 {
		b.add(append([]byte{byte(i)}, make([]byte, backlogBytes/4)...))
	}
	b.finish(0) // it was in flight when it was dropped
	err := b.withLosses(nil)
	if b.exports[0][0] != 2 || err == nil || !strings.Contains(err.Error(), "oldest 2") || b.withLosses(nil) != nil {
		t.Error(err)
	}
}

func TestTheFileEndsWithAllThatWaits(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		f := &backlogFile{path: filepath.Join(t.TempDir(), "store", "backlog")}
		var waiting backlog
		for _, adds := range rapid.SliceOfN(rapid.Bool(), 1, 12).Draw(r, "steps") {
			if adds || len(waiting.exports) == 0 {
				waiting.add([]byte{byte(waiting.end())})
			} else {
				waiting.finish(waiting.first)
			}
			if !rapid.Bool().Draw(r, "saved") {
				continue
			}
			f.save(waiting, rapid.Bool().Draw(r, "anew"))
			kept, err := (&backlogFile{path: f.path}).load()
			tail := kept.exports[max(0, len(kept.exports)-len(waiting.exports)):]
			if err != nil || !slices.EqualFunc(tail, waiting.exports, slices.Equal) ||
				len(waiting.exports) == 0 && len(kept.exports) > 0 {
				r.Fatalf("the file has %v for %v: %v", kept.exports, waiting.exports, err)
			}
		}
	})
}

// flakyReceiver is a receiver and the agents that send it 1, 2, 3 and so on, one after another.
type flakyReceiver struct {
	t     *testing.T
	path  string
	count float64

	mutex sync.Mutex
	up    bool
	got   []float64
}

func newFlakyReceiver(t *testing.T) *flakyReceiver {
	f := &flakyReceiver{t: t, path: filepath.Join(t.TempDir(), "backlog")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		var export request
		if body, _ := io.ReadAll(r.Body); !f.up || proto.Unmarshal(body, &export) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if !slices.Contains(f.got, valueOf(&export)) { // a stop may repeat one
			f.got = append(f.got, valueOf(&export))
		}
	}))
	t.Cleanup(server.Close)
	setenv(t, "OTEL_METRIC_EXPORT_INTERVAL=20 _ENDPOINT="+server.URL)
	return f
}

// run is one agent, which stops after a few exports or, if the receiver is up, once that has caught up.
func (f *flakyReceiver) run(up bool) (said string) {
	f.mutex.Lock()
	f.up = up
	f.mutex.Unlock()
	settings, err := ReadSettings("n1")
	must(f.t, err)
	sender, err := settings.Open(f.path)
	must(f.t, err)
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	last := f.count + 3
	sender.Run(ctx, func() []Point {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		if f.count++; f.count >= last && (!up || slices.Contains(f.got, last)) {
			stop()
		}
		return []Point{{Instrument: Instrument{Name: "count", Kind: Counter}, Value: f.count}}
	}, func(err error) {
		if err != nil {
			said += err.Error() + "\n"
		}
	})
	return said
}

func TestExportsOutlastRestartsAndATornLine(t *testing.T) {
	f := newFlakyReceiver(t)
	if said := f.run(false); !strings.Contains(said, "kept in "+f.path) {
		t.Error(said)
	}
	kept, err := os.ReadFile(f.path)
	must(t, err)
	must(t, os.WriteFile(f.path, append(kept, kept[:30]...), 0))
	f.run(false)
	if info, err := os.Stat(f.path); err != nil || info.Mode() != 0o600 {
		t.Error(info, err)
	}
	earlier := int(f.count)
	if said := f.run(true); !strings.Contains(said, "is damaged") {
		t.Error(said)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for i := range earlier + 3 {
		if f.got[i] != float64(i+1) {
			t.Fatalf("got %v", f.got)
		}
	}
}

func TestAPlantedFileIsNeitherSentNorWritten(t *testing.T) {
	f := newFlakyReceiver(t)
	target := f.path + ".target"
	must(t, os.WriteFile(target, []byte("theirs\n"), 0o600))
	must(t, os.Symlink(target, f.path))
	said := f.run(false)
	if data, _ := os.ReadFile(target); string(data) != "theirs\n" || !strings.Contains(said, "cannot be kept") {
		t.Errorf("%q\n%s", data, said)
	}
	if said := f.run(true); strings.Contains(said, "damaged") {
		t.Error(said)
	}
}
