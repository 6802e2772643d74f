package stacks

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

// rolesOf takes a process on each line, numbered from 1: its parent's number, and then words and variables.
func rolesOf(tree ...string) string {
	var processes []*process
	for i, line := range tree {
		words := strings.Fields(line)
		p := &process{
			Member: Member{PID: i + 1, Parent: int(line[0] - '0')}, name: words[1], isPython: words[1] == "python",
			usesGPU: slices.Contains(words, "gpu"), ranks: ranksIn(envdetect.ParseEnv(words)),
		}
		for word, activity := range map[string]frame.Activity{
			"launches": frame.Launching, "waits": frame.WaitingForChild, "serves": frame.Serving,
		} {
			if slices.Contains(words, word) {
				p.activity = activity
			}
		}
		processes = append(processes, p)
	}
	assignRoles(processes, &rankVariables{})
	var roles []string
	for _, p := range processes {
		role := string(p.role[:1])
		if p.workerRank != nil {
			role += fmt.Sprint(*p.workerRank)
		}
		roles = append(roles, role)
	}
	return strings.Join(roles, " ")
}

func TestRoles(t *testing.T) {
	for name, c := range map[string]struct{ got, want string }{
		"a loader": {rolesOf("0 python", "1 python", "1 python serves"), "w h h"},
		"torchrun": {
			rolesOf("0 python launches", "1 python RANK=4 LOCAL_RANK=0", "1 python RANK=5 LOCAL_RANK=1",
				"3 python RANK=5 LOCAL_RANK=1"), "l w4 w5 h5"},
		"torchrun that was given a RANK": {
			rolesOf("0 python launches RANK=1", "1 python RANK=1 LOCAL_RANK=0"), "l1 w1"},
		"a script for each rank": {rolesOf("0 mpirun", "1 sh PMI_RANK=3", "2 python PMI_RANK=3"), "l l3 w3"},
		"spawn": {
			rolesOf("0 python launches", "1 python serves", "1 python gpu", "1 python"), "l h w w",
		},
		"Lightning":            {rolesOf("0 python", "1 python LOCAL_RANK=1"), "w w"},
		"a driver script":      {rolesOf("0 python waits", "1 sh", "2 python"), "l l w"},
		"a worker running git": {rolesOf("0 python waits", "1 git", "1 python serves"), "w h h"},
		"a pipeline":           {rolesOf("0 sh", "1 python", "1 tee"), "l w h"},
		"a monitor":            {rolesOf("0 sh", "1 python", "1 python gpu"), "l h w"},
		"a server's engine":    {rolesOf("0 python", "1 python gpu", "2 python gpu"), "h w h"},
		"no Python":            {rolesOf("0 sh", "1 a.out gpu", "2 gzip"), "l w h"},
	} {
		if c.got != c.want {
			t.Errorf("%s has the roles %s, want %s", name, c.got, c.want)
		}
	}
}

// capturesIn gives the lengths at which some waits are captured, with a tick of work between them.
func capturesIn(hasWorked bool, waits ...int) (at []int) {
	timer := stallTimer{interval: time.Second}
	for _, wait := range waits {
		for seconds := range wait + 1 {
			if timer.due(Wait{Lasted: time.Duration(seconds) * time.Second, HasWorked: hasWorked}) {
				at = append(at, seconds)
			}
		}
	}
	return at
}

func TestWhenAStallIsCaptured(t *testing.T) {
	for name, c := range map[string]struct{ got, want []int }{
		"a hang":               {capturesIn(true, 6100), []int{10, 30, 90, 270, 810, 2430, 4230, 6030}},
		"a start":              {capturesIn(false, 200), []int{60, 180}},
		"short waits":          {capturesIn(true, 9, 9, 9), nil},
		"routine, then a hang": {capturesIn(true, 20, 20, 20, 20, 100), []int{10, 10, 30, 90}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s is captured at %v, want %v", name, c.got, c.want)
		}
	}
}

func TestSamplesStandForTheTimeThatPassed(t *testing.T) {
	const day = 24 * 60 * 60
	var timer sampleTimer
	var waiting, all time.Duration
	count := 0
	for second := range day {
		wait := Wait{}
		if second%16 < 4 {
			wait.GPUsPct = 100
		}
		standsFor := timer.due(time.Second, wait)
		all, waiting = all+standsFor, waiting+standsFor*time.Duration(wait.GPUsPct)/100
		count += min(1, int(standsFor))
	}
	if math.Abs(all.Seconds()/day-1) > 0.05 || math.Abs(waiting.Seconds()/day-0.25) > 0.025 || count > day/10 {
		t.Errorf("%d samples stand for %v, with %v of waiting", count, all, waiting)
	}
}
