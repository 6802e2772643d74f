package harness

import "strings"

// Failure is a report's failure, or one of its followers.
type Failure struct {
	Rank      *int      `json:"rank"`
	Node      string    `json:"node"`
	PID       int       `json:"pid"`
	ExitCode  int       `json:"exit_code"`
	Signal    int       `json:"signal"`
	Cause     string    `json:"cause"`
	Message   string    `json:"message"`
	Followers []Failure `json:"followers"`
}

// Verdict is the verdict of the text report, as one line.
func (l *Lab) Verdict(run ...string) string {
	l.T.Helper()
	_, verdict, _ := strings.Cut(l.Run(append([]string{"gpureport", "show"}, run...)...).Stdout, "\nVerdict")
	verdict, _, _ = strings.Cut(verdict, "\nTime")
	return strings.Join(strings.Fields(verdict), " ")
}
