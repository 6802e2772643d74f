package cupti

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
)

// The code is copied with no relocation, so a reference to anything outside it would crash the job.
func TestTheLibrarysCodeRefersOnlyToItself(t *testing.T) {
	source, err := os.ReadFile("native.go")
	if err != nil {
		t.Fatal(err)
	}
	ours := strings.Fields(string(regexp.MustCompile(`#cgo CFLAGS: (.*)`).FindSubmatch(source)[1]))
	// The go command puts a distribution's flags before ours.
	theirs := strings.Fields("-c -fPIC -O3 -flto -fstack-protector-all -D_FORTIFY_SOURCE=2 -ffunction-sections")
	for _, compiler := range []string{"cc", "clang", "aarch64-linux-gnu-gcc", "aarch64-conda-linux-gnu-gcc"} {
		if _, err := exec.LookPath(compiler); err != nil && compiler != "cc" {
			continue
		}
		path := filepath.Join(t.TempDir(), "inject.o")
		output, err := exec.Command(compiler, slices.Concat(theirs, ours, []string{"-o", path, "inject.c"})...).
			CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", compiler, err, output)
		}
		if outside := outsideReferences(t, path); len(outside) > 0 {
			t.Errorf("with %s, the code refers to %q", compiler, outside)
		}
		t.Log("checked with", compiler)
	}
}

func outsideReferences(t *testing.T, path string) (names []string) {
	object, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = object.Close() }()
	code, relocations := object.Section("gpuwrap_trace"), object.Section(".relagpuwrap_trace")
	if code == nil || code.Size == 0 {
		t.Fatal("there is no code")
	}
	if relocations == nil {
		return nil
	}
	symbols, _ := object.Symbols()
	data, _ := relocations.Data()
	for entry := range slices.Chunk(data, 24) {
		symbol := symbols[elf.R_SYM64(object.ByteOrder.Uint64(entry[8:]))-1]
		if int(symbol.Section) != slices.Index(object.Sections, code) {
			names = append(names, symbol.Name)
		}
	}
	return names
}

func TestSweepSparesARunningWrapper(t *testing.T) {
	schedule := config.Trace{Window: time.Second, Period: time.Minute}
	place, err := os.MkdirTemp("/tmp", "") // a socket's path is short
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(place) }()
	var running, killed, next Injection
	for _, injection := range []*Injection{&running, &killed} {
		if err := injection.create(place, schedule); err != nil {
			t.Fatal(err)
		}
	}
	_ = killed.lock.Close()
	for _, library := range []string{running.Library, killed.Library} {
		_ = os.Chtimes(library, time.Time{}, time.Now().Add(-time.Hour))
	}
	if err := next.create(place, schedule); err != nil {
		t.Fatal(err)
	}
	left, _ := filepath.Glob(place + "/*/*")
	if len(left) != 4 || !slices.Contains(left, running.Library) || slices.Contains(left, killed.Library) {
		t.Errorf("left %v", left)
	}
	running.Remove()
}

// The job's memory may be corrupt.
func TestAnyMessagesGiveAWindowOfSaneLength(t *testing.T) {
	anchor := clock.Start()
	rapid.Check(t, func(t *rapid.T) {
		var stream bytes.Buffer
		number := rapid.OneOf(rapid.Uint32Range(0, 3), rapid.Uint32())
		stamp := rapid.OneOf(rapid.Int64Range(0, 1e9), rapid.Int64())
		stream.Write((&message{what: messageBegin, end: anchor.MonotonicUS * 1000}).bytes())
		for range rapid.IntRange(0, 20).Draw(t, "count") {
			stream.Write((&message{
				what:   rapid.Uint32Range(messageDevice, messageIncomplete).Draw(t, "what"),
				device: number.Draw(t, "device"), number: number.Draw(t, "number"),
				start: stamp.Draw(t, "start"), end: stamp.Draw(t, "end"),
			}).bytes())
		}
		stream.Write((&message{what: messageEnd, end: stamp.Draw(t, "end")}).bytes())
		for _, row := range readWindow(&stream, anchor).Rows {
			if row.Duration < 0 || row.Duration > time.Duration(maxLength) {
				t.Fatalf("a window lasts %v", row.Duration)
			}
		}
	})
}
