package sacct

import (
	"strings"
	"testing"
	"time"
)

var now = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func read(output string) (all []Allocation, notes string, err error) {
	dump, err := Read(strings.NewReader(output), Source{Written: now})
	if err != nil {
		return nil, "", err
	}
	return dump.Allocations, strings.Join(dump.Notes, "\n"), nil
}

func TestRead(t *testing.T) {
	for name, output := range map[string]string{
		"parsable": "JobID|Start|End|AllocTRES\n" +
			"7|2026-03-02T09:00:00|2026-03-02T10:00:00|cpu=8,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=9G\n" +
			"7.batch|2026-03-02T09:00:00|2026-03-02T10:00:00|gres/gpu=4\n8|Unknown|Unknown|\n" +
			"9|2026-03-02T09:00:00|Unknown|cpu=1\n",
		"trailing bars, from Windows": "\uFEFFJobID|JobName|Start|Elapsed|AllocTRES|\r\n" +
			"7|a|b|2026-03-02T09:00:00|01:00:00|gres/gpu:a100=1,gres/gpu:h100=3|\r\n",
		"another delimiter": "JobID;Start;End;AllocTRES\n" +
			"7;2026-03-02T09:00:00;2026-03-02T10:00:00;cpu=8,gres/gpu=4\n",
		"still running": "JobIDRaw|Start|End|AllocTRES\n7|1772449200|Unknown|gres/gpu=4",
		"fixed widths": "JobID               Start ElapsedRaw        AllocTRES\n----- " +
			"------------------- ---------- ----------------\n7     2026-03-02T09:00:00       3600 cpu=8,gres/gpu=4\n",
		"twice over": strings.Repeat(
			"JobID|Start|Elapsed|AllocTRES\n7|2026-03-02T09:00:00|0-01:00:00|gres/gpu=4\n", 2),
	} {
		all, _, err := read(output)
		if err != nil || len(all) != 1 || all[0].JobID+all[0].RawID != "7" || all[0].GPUs != 4 ||
			all[0].Duration() != time.Hour {
			t.Errorf("%s: %+v, %v", name, all, err)
		}
	}
}

func TestReadNamesTheCause(t *testing.T) {
	const header = "JobID|Start|End|AllocTRES\n"
	for output, want := range map[string]string{
		"":                  "empty",
		"JobID|Start|End\n": "no AllocTRES column",
		header + "7|2026-03-02T09:00:00|Unknown|billing=8+": "cut short",
		header + "7|09:00:00|Unknown|gres/gpu=1":            `line 2: "09:00:00" is no time`,
		header + "7|Unknown":                                "2 fields",
		header + "7|2026-03-02T09:00:00|None|gres/gpu=x":    "no count",
	} {
		if _, _, err := read(output); err == nil || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), Command) {
			t.Errorf("%q: got %v, want %q", output, err, want)
		}
	}
}
