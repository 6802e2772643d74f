package store

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// sealSample writes a short recording of two GPUs, and returns its path and bytes.
func sealSample(t *testing.T) (string, []byte) {
	t.Helper()
	const start = record.Time(1.7e15)
	facts := &record.Facts{FormatVersion: record.FormatVersion, RecordingID: "r", StartedAt: start, End: &record.End{},
		Task: record.Task{RunID: "run", User: "ada"}, GPUs: []record.GPU{{UUID: "GPU-0"}, {UUID: "GPU-1"}}}
	path, err := WriteSealed(t.TempDir(), facts, func(add func(*record.Tick) error) (err error) {
		for number := 1; number <= 20 && err == nil; number++ {
			rows := []record.Row{{Duration: time.Second + 1}, {GPU: 1, Duration: time.Second / 3}}
			for _, metric := range []record.Metric{record.GPUUtil, record.MemUsed, record.Power, record.Energy} {
				rows[0].Values.Set(metric, float64(number*37%100)+0.1)
			}
			err = add(&record.Tick{At: start + record.Time(number)*1e6, Rows: rows})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, data
}

func scanWith(t *testing.T, path string, data []byte) Scanned {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return Scan([]string{filepath.Dir(path)}, time.Now())
}

func tailOf(t *testing.T, data []byte) *tail {
	t.Helper()
	end, err := readTail(bytes.NewReader(data), int64(len(data)))
	if err != nil || end.sums == nil {
		t.Fatalf("no checksums: %v", err)
	}
	return end
}

func flipped(data []byte, at int) []byte {
	data = slices.Clone(data)
	data[at] ^= 1 << (at % 8)
	return data
}

func TestADamagedFooterIsRestoredAndNamed(t *testing.T) {
	path, sound := sealSample(t)
	want := scanWith(t, path, sound).Recordings[0]
	version := bytes.LastIndex(sound, []byte(`"format_version":`)) + len(`"format_version":`)
	for at := int(tailOf(t, sound).footerAt); at < len(sound)-lengthBytes; at += 13 {
		if at == version {
			continue
		}
		got := scanWith(t, path, flipped(sound, at))
		if len(got.Recordings) != 1 || len(got.Problems) != 1 || !got.Problems[0].IsRepaired() {
			t.Fatalf("byte %d: %+v", at, got)
		}
		file := got.Recordings[0].Files[0]
		var snapshot bytes.Buffer
		err := got.Recordings[0].Snapshot(file, &snapshot)
		if err != nil || file.Verify() != nil || file.Verbatim() || !bytes.Equal(snapshot.Bytes(), sound) {
			t.Fatalf("byte %d: the file is not as it was written: %v", at, err)
		}
		if !reflect.DeepEqual(file.Footer, want.Files[0].Footer) {
			t.Fatalf("byte %d: got %+v", at, file.Footer)
		}
	}
}

func TestVerifyFindsAnyDamageToRows(t *testing.T) {
	path, sound := sealSample(t)
	for at := 0; at < int(tailOf(t, sound).copyAt()); at += 7 {
		if scanWith(t, path, flipped(sound, at)).Recordings[0].Files[0].Verify() == nil {
			t.Fatalf("byte %d went unnoticed", at)
		}
	}
}

func TestAFileWithoutChecksumsIsComparedWithItsRows(t *testing.T) {
	path, sound := sealSample(t)
	end := tailOf(t, sound)
	old := slices.Concat(sound[:end.copyAt()], end.footer)
	want := scanWith(t, path, old)
	if len(want.Problems) > 0 || want.Recordings[0].Files[0].Verify() != nil {
		t.Fatalf("a sound file is refused: %v", want.Problems)
	}
	for _, key := range []string{"energy_j", "samples", "measured_s", "util_s", "util_pct_s", "mem_used_peak_mib"} {
		damaged, name := slices.Clone(old), []byte(`"`+key+`":`)
		damaged[bytes.Index(old, name)+len(name)] = '5'
		got := scanWith(t, path, damaged)
		if len(got.Problems) != 1 || !reflect.DeepEqual(got.Recordings[0].Totals, want.Recordings[0].Totals) {
			t.Errorf("%s: got %+v and %v", key, got.Recordings[0].Totals, got.Problems)
		}
	}
	for from, to := range map[string]string{`"GPU-1"`: `"GPU-7"`, `"run"`: `"ran"`, `"ada"`: `"adb"`} {
		got := scanWith(t, path, bytes.Replace(old, []byte(from), []byte(to), 1))
		if len(got.Problems) != 1 || len(got.Recordings) != 0 {
			t.Errorf("%s: got %+v", to, got)
		}
	}
	renamed := bytes.Replace(old, []byte("power_w"), []byte("power_x"), 1)
	if scanWith(t, path, renamed).Recordings[0].Files[0].Verify() == nil {
		t.Error("a column that lost its name went unnoticed")
	}
}
