package harness

import (
	"fmt"
	"path/filepath"
	"strings"
)

// Stacks is the JSON of gpureport stacks.
type Stacks struct {
	Capture struct {
		Reason string `json:"reason"`
	} `json:"capture"`
	Summary string `json:"summary"`
	Groups  []struct {
		Role      string `json:"role"`
		Ranks     []int  `json:"ranks"`
		Function  string `json:"function"`
		Location  string `json:"location"`
		Odd       bool   `json:"odd"`
		Processes []struct {
			PID          int      `json:"pid"`
			Process      string   `json:"process"`
			State        string   `json:"state"`
			Python       string   `json:"python"`
			Frames       []string `json:"frames"`
			ThreadStates []string `json:"thread_states"`
			ThreadFrames []string `json:"thread_frames"`
			Problem      string   `json:"problem"`
		} `json:"processes"`
	} `json:"groups"`
	NCCL struct {
		Lagging []string `json:"lagging"`
	} `json:"nccl"`
}

// Stacks runs gpureport stacks.
func (l *Lab) Stacks(args ...string) Stacks {
	l.T.Helper()
	return JSON[Stacks](l, append([]string{"gpureport", "stacks", "--format", "json"}, args...)...)
}

// LineOf gives the line of a file in the lab's directory that has some text, such as train.py:41.
func (l *Lab) LineOf(name, text string) string {
	l.T.Helper()
	before, _, found := strings.Cut(l.Read(name), text)
	if !found {
		l.T.Fatalf("%s has no %q", name, text)
	}
	return fmt.Sprintf("%s:%d", filepath.Base(name), strings.Count(before, "\n")+1)
}
