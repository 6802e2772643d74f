package sacct

import (
	"fmt"
	"strings"
	"testing"
)

func TestSpreadsheetIDsAreNotSteps(t *testing.T) {
	// A row is JobID|JobIDRaw|Start|End, with times in seconds.
	for rows, want := range map[string]string{
		"7.0|7.0|100|200 8.0|8.0|100|300":               "8/8 200s, 7/7 100s",
		"7_1|9.0|100|200":                               "7_1/9 100s",
		"7|7|100|200 7.0|7.0|110|200 7.1|7.1|110|200":   "7/7 100s",
		"7.0|7.0|110|200 7|7|100|200":                   "7/7 100s",
		"7.0|7.0|100|200 7.0|7.0|110|201":               "7/7 100s",
		"7.0|7.0|100|200 7.0|7.0|300|350":               "7/7 100s, 7/7 50s", // requeued
		"7_1|9|100|200 7_1.0|9.0|100|200 7.batch||1|20": "7_1/9 100s",
	} {
		input := "JobID|JobIDRaw|Start|End|AllocTRES\n" + strings.ReplaceAll(rows+" ", " ", "|gres/gpu=1\n")
		all, _, err := read(input)
		var got []string
		for _, a := range all {
			got = append(got, fmt.Sprintf("%s/%s %gs", a.JobID, a.RawID, a.Duration().Seconds()))
		}
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("%s: got %v (%v), want %s", rows, got, err, want)
		}
	}
}
