// Package policy is what a user asks of the guard. It is apart so that reading settings does not link the store.
package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// ExitStatus is the wrapper's after the guard has stopped the job. timeout has 124, and gpuwrap's own failure 125.
	ExitStatus = 123
	// DefaultGrace is the time between TERM and KILL.
	DefaultGrace = 30 * time.Second

	// ShortestPeriod is the least time between two looks at the store.
	ShortestPeriod = 250 * time.Millisecond

	longestPeriod             = time.Minute
	shortestStep, longestStep = time.Second, 30 * 24 * time.Hour
)

// Action is what a step does.
type Action string

// The actions besides the checkpoint signals.
const (
	Warn Action = "warn"
	Term Action = "term"
)

var signals = map[Action]syscall.Signal{
	"usr1": syscall.SIGUSR1, "usr2": syscall.SIGUSR2, "hup": syscall.SIGHUP, "int": syscall.SIGINT,
	Term: syscall.SIGTERM,
}

// Signal is 0 for Warn.
func (a Action) Signal() syscall.Signal { return signals[a] }

// Step is an action, and how long the trouble must have lasted.
type Step struct {
	After  time.Duration
	Action Action
}

// Policy is what the user asked for. The zero value is off.
type Policy struct {
	OnIdle, OnHang, OnNoProgress []Step
	DryRun                       bool
	Grace                        time.Duration
	Notify                       string
}

// Enabled reports whether there is any step.
func (p Policy) Enabled() bool { return len(p.steps()) > 0 }

func (p Policy) steps() []Step { return slices.Concat(p.OnIdle, p.OnHang, p.OnNoProgress) }

// Period is the time between decisions.
func (p Policy) Period() time.Duration {
	period := longestPeriod
	for _, step := range p.steps() {
		period = min(period, step.After/5)
	}
	return max(period, ShortestPeriod)
}

// Window is long enough to hold the work before a hang, and a few of the job's usual pauses.
func (p Policy) Window() time.Duration {
	window := time.Hour
	for _, step := range p.steps() {
		window = max(window, 3*step.After)
	}
	return window
}

// ParseSteps reads "30m:warn,45m:usr1,60m:term", in any order, or "off".
func ParseSteps(value string) (steps []Step, err error) {
	if strings.EqualFold(strings.TrimSpace(value), "off") {
		return nil, nil
	}
	for part := range strings.SplitSeq(value, ",") {
		when, what, _ := strings.Cut(strings.ToLower(part), ":")
		after, err := time.ParseDuration(strings.TrimSpace(when))
		if err != nil || after < shortestStep || after > longestStep {
			return nil, fmt.Errorf(
				"%q is not a time from 1s to 720h; want steps such as 30m:warn,45m:usr1,60m:term, or off", when)
		}
		action := Action(strings.TrimPrefix(strings.TrimSpace(what), "sig"))
		if action != Warn && signals[action] == 0 {
			return nil, fmt.Errorf("%q needs an action after a colon: warn, usr1, usr2, hup, int or term", part)
		}
		steps = append(steps, Step{after, action})
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.After, b.After) })
	if at := slices.IndexFunc(steps, func(s Step) bool { return s.Action == Term }); at >= 0 && at < len(steps)-1 {
		return nil,
			fmt.Errorf("%s would come after term, which ends the job; give term the longest time", steps[at+1].Action)
	}
	return steps, nil
}
