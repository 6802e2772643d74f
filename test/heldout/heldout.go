// Package heldout is a set of runs with known causes, for scoring gpureport's findings.
//
// The cases are simulated and model-labelled, so a score on them says nothing certain about real hardware.
// They were written from the descriptions of the findings. The rules have since been changed with them in view,
// so the set is a regression test.
//
// To score, write each case to a store, report on its RunID, and compare the kinds found with Want.
// A kind's recall is the share of the cases that want it in which it was found.
// Any finding on a healthy case is a false alarm.
package heldout

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
)

// Case is one run and what a report should say of it. Get cases from [Cases].
type Case struct {
	// Name is unique, and fit for a subtest or a directory.
	Name string
	// Description says in a sentence what happened, and on what.
	Description string
	// Want lists the finding kinds that must be reported.
	// It is empty for a healthy run, which must get no finding at all.
	Want []string
	// Allow lists further kinds that can fairly be said of a faulty run. They are neither required nor wrong.
	Allow []string
	// RunID selects the run once it is written, as in `gpureport show RUN_ID`. It is unique.
	RunID string

	run *run
}

// Write stores the run under storeDir, the directory that `gpureport --dir` takes, as one sealed recording per wrapper.
// The run is over, has one attempt, and lies at a fixed date in the past. Nothing in its files gives away Name or Want.
// Cases share no run, job or GPU, so one store can hold them all, and they may be written concurrently.
// Write each to a store once.
func (c Case) Write(storeDir string) error {
	for _, w := range c.run.wrappers() {
		if err := w.write(storeDir); err != nil {
			return fmt.Errorf("writing rank %d of case %s: %w", w.rank, c.Name, err)
		}
	}
	return nil
}

// Cases returns the whole set, the same on every call: 20 runs for each of the 12 finding kinds, and 120 healthy ones.
// It is cheap, since rows are made only by [Case.Write]. The set has under 1.5 million rows in all.
func Cases() []Case {
	var cases []Case
	for _, group := range groups() {
		for i := range group.count {
			story := group.stories[i%len(group.stories)]
			name := fmt.Sprintf("%s-%03d", group.kind, i)
			r := newRun(len(cases), seedOf(name+reseeded[group.kind]), story.needs)
			story.apply(r)
			c := Case{
				Name: name, Description: story.text + " (" + r.String() + ")", Allow: slices.Clone(story.allow),
				RunID: r.task.RunID, run: r,
			}
			if group.kind != healthy {
				c.Want = []string{group.kind}
			}
			cases = append(cases, c)
		}
	}
	return cases
}

const (
	healthy        = "healthy"
	unusedGPU      = "unused_gpu"
	lowUtilization = "low_utilization"
	slowStart      = "slow_start"
	idleTail       = "idle_tail"
	periodicStalls = "periodic_stalls"
	hang           = "hang"
	imbalance      = "imbalance"
	throttled      = "throttled"
	memoryPressure = "memory_pressure"
	oversized      = "oversized"
	hardwareError  = "hardware_error"
	incomplete     = "incomplete"
)

// reseeded gives a kind new seeds when its cases are replaced, which leaves the other kinds' cases as they are.
var reseeded = map[string]string{oversized: "/2", incomplete: "/2"}

// story turns an ordinary run into one way of having a fault, or of having none.
type story struct {
	text  string
	needs needs
	allow []string
	apply func(*run)
}

type group struct {
	kind    string
	count   int
	stories []story
}

func groups() []group {
	const each = 20
	return []group{
		{unusedGPU, each, unusedStories}, {lowUtilization, each, lowUtilizationStories},
		{slowStart, each, slowStartStories},
		{idleTail, each, idleTailStories}, {periodicStalls, each, stallStories}, {hang, each, hangStories},
		{imbalance, each, imbalanceStories}, {throttled, each, throttleStories}, {memoryPressure, each, memoryStories},
		{oversized, each, oversizedStories}, {hardwareError, each, hardwareStories},
		{incomplete, each, incompleteStories},
		{healthy, 6 * each, healthyStories},
	}
}

func seedOf(name string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return hash.Sum64()
}

type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) between(low, high float64) float64 { return low + (high-low)*d.Float64() }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
