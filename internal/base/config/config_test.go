package config

import (
	"slices"
	"testing"
	"time"
)

func TestASiteFileAsPeopleSaveIt(t *testing.T) {
	var s Settings
	warnings := s.file().apply("site",
		"\uFEFF# ours\r\n DIR = \"/scratch/gpu runs\" \r\nGPUWRAP_INTERVAL=5s\r\n\r\ncolour = red\r\nquiet\r\n")
	if s.Dir != "/scratch/gpu runs" || s.Interval != 5*time.Second || len(warnings) != 2 {
		t.Errorf("%+v %q", s, warnings)
	}
}

func TestAJobsOwnTMPDIRIsNoSpool(t *testing.T) {
	for temp, want := range map[string]bool{
		"/local/scratch": true, "/local/job.4711/tmp": false, "/local/47110": true,
	} {
		t.Setenv("TMPDIR", temp)
		if parents := new(Settings).SpoolParents("4711"); slices.Contains(parents, temp) != want {
			t.Errorf("with TMPDIR=%s: %v", temp, parents)
		}
	}
}

func FuzzSiteFile(f *testing.F) {
	f.Add("interval = 1s\nlabel = a=b\ndir='")
	f.Fuzz(func(t *testing.T, contents string) {
		s := Settings{Interval: time.Second}
		s.file().apply("site", contents)
		if _, unnamed := s.Labels[""]; unnamed || s.Interval < ShortestInterval {
			t.Errorf("%+v", s)
		}
	})
}
