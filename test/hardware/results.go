package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Status is how a check came out.
type Status string

const (
	pass Status = "pass"
	fail Status = "fail"
	note Status = "note" // measured, with nothing to judge it by
	skip Status = "skip"
)

// Check is one line of the results.
type Check struct {
	Step    string             `json:"step"`
	Name    string             `json:"name"`
	Status  Status             `json:"status"`
	Detail  string             `json:"detail"`
	Figures map[string]float64 `json:"figures,omitempty"`
}

func checkf(status Status, name, format string, args ...any) Check {
	return Check{Name: name, Status: status, Detail: fmt.Sprintf(format, args...)}
}

func (c Check) with(figures map[string]float64) Check {
	c.Figures = figures
	return c
}

func passIf(holds bool) Status {
	if holds {
		return pass
	}
	return fail
}

// Results is results.json.
type Results struct {
	FormatVersion int       `json:"format_version"`
	Version       string    `json:"version"`
	Node          string    `json:"node"`
	StartedAt     time.Time `json:"started_at"`
	DurationS     float64   `json:"duration_s"`
	Quick         bool      `json:"quick"`
	Complete      bool      `json:"complete"`
	OK            bool      `json:"ok"`
	Checks        []Check   `json:"checks"`
}

func (r *Results) count(status Status) (n int) {
	for _, check := range r.Checks {
		if check.Status == status {
			n++
		}
	}
	return n
}

// Summary leaves out what passed in steps that have many checks: results.json has them all.
func (r *Results) Summary() string {
	const width, maxListed = 110, 40
	var out strings.Builder
	fmt.Fprintf(&out, "gpuwrap %s on %s, %s\n", r.Version, text.Printable(r.Node),
		r.StartedAt.Format(time.DateTime+" MST"))
	for rest := r.Checks; len(rest) > 0; {
		size, hidden := 0, 0
		for size < len(rest) && rest[size].Step == rest[0].Step {
			size++
		}
		fmt.Fprintf(&out, "\n%s\n", rest[0].Step)
		for _, check := range rest[:size] {
			if size > maxListed && check.Status == pass {
				hidden++
				continue
			}
			out.WriteString(text.Hang("  "+strings.ToUpper(string(check.Status))+"  ",
				text.Printable(check.Name+": "+check.Detail), width))
		}
		if hidden > 0 {
			fmt.Fprintf(&out, "  PASS  %s, listed in results.json\n", text.Plural(hidden, "check"))
		}
		rest = rest[size:]
	}
	fmt.Fprintf(&out, "\n%d passed, %d failed, %d noted and %d skipped, in %s.\n", r.count(pass), r.count(fail),
		r.count(note), r.count(skip), text.Duration(r.DurationS))
	if !r.Complete {
		out.WriteString("The check did not run to its end.\n")
	}
	return out.String()
}

func (r *Results) save(dir string) error {
	r.DurationS, r.OK = time.Since(r.StartedAt).Seconds(), r.Complete && r.count(fail) == 0
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(dir, "results.json"), append(encoded, '\n'), 0o600),
		os.WriteFile(filepath.Join(dir, "summary.txt"), []byte(r.Summary()), 0o600))
}
