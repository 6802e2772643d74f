package marks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func TestReadingAsTheJobWrites(t *testing.T) {
	path, anchor := filepath.Join(t.TempDir(), "marks"), clock.Start()
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	reader, written := NewReader(file, anchor), ""
	var phases []record.Phase
	for _, more := range []string{
		"\uFEFFload data\r\n\nwork 2\ntra", "in\n" + strings.Repeat("work=1\n", 20_000), "phase work\nWORK: 0.5",
	} {
		written += more
		if err := os.WriteFile(path, []byte(written), 0o600); err != nil {
			t.Fatal(err)
		}
		marks, ignored := reader.Read(anchor.Now(), strings.HasSuffix(more, "5"))
		phases = record.AppendPhases(phases, marks...)
		if ignored != "" {
			t.Error(ignored)
		}
	}
	if len(phases) != 3 || phases[0].Name != "load data" || *phases[0].Work != 2 || phases[1].Name != "train" ||
		*phases[1].Work != 20_000 || phases[2].Name != "work" || *phases[2].Work != 0.5 {
		t.Errorf("%+v", phases)
	}
}

func TestAJobThatOverwritesTheFile(t *testing.T) {
	path, anchor := filepath.Join(t.TempDir(), "marks"), clock.Start()
	file, err := os.Create(path)
	reader := NewReader(file, anchor)
	for _, name := range []string{"aaaa", "bbbb", "evaluation", "c"} {
		if err != nil || os.WriteFile(path, []byte(name+"\n"), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
		if marks, _ := reader.Read(anchor.Now(), false); len(marks) != 1 || marks[0].Name != name {
			t.Errorf("wrote %s, read %+v", name, marks)
		}
	}
}

func FuzzLine(f *testing.F) {
	for _, seed := range []string{"train", "@12 work 1e3", "work NaN", "phase", "@ @", "--work -1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		mark, stamp, _ := parseLine(line)
		if stamp < 0 || !utf8.ValidString(mark.Name) ||
			mark.Work != nil && !(*mark.Work >= 0 && *mark.Work <= largestWork) {
			t.Errorf("%q gives %+v", line, mark)
		}
	})
}
