package diagnose

import (
	"cmp"
	"slices"
)

// Kind is a kind of finding.
type Kind string

// The values of a finding's kind.
const (
	UnusedGPU      Kind = "unused_gpu"
	LowUtilization Kind = "low_utilization"
	SlowStart      Kind = "slow_start"
	IdleTail       Kind = "idle_tail"
	PeriodicStalls Kind = "periodic_stalls"
	Hang           Kind = "hang"
	Imbalance      Kind = "imbalance"
	Throttled      Kind = "throttled"
	MemoryPressure Kind = "memory_pressure"
	Oversized      Kind = "oversized"
	HardwareError  Kind = "hardware_error"
	Incomplete     Kind = "incomplete"
)

// rule finds one kind.
type rule struct {
	kind Kind
	// turn orders the rules. Each takes the time that it explains from what those before it left.
	turn int
	run  func(*exam)
	// noCost is set if its findings never have GPU time, and grave if they are shown as faults whatever they cost.
	noCost, grave bool
}

// rules has every kind, in the order of reports' columns. So a new one goes last.
var rules = []rule{
	{kind: UnusedGPU, turn: 10, run: (*exam).unusedGPUs},
	{kind: LowUtilization, turn: 90, run: (*exam).lowUtilization},
	{kind: SlowStart, turn: 30, run: (*exam).slowStart},
	{kind: IdleTail, turn: 40, run: (*exam).idleTail},
	{kind: PeriodicStalls, turn: 50, run: inOrder((*exam).stalls, (*exam).countWork)},
	{kind: Hang, turn: 20, run: inOrder((*exam).hangs, (*exam).findWork), grave: true},
	{kind: Imbalance, turn: 70, run: (*exam).imbalance},
	{kind: Throttled, turn: 60, run: (*exam).throttled},
	{kind: MemoryPressure, turn: 100, run: (*exam).memoryPressure, noCost: true},
	{kind: Oversized, turn: 80, run: (*exam).oversized},
	{kind: HardwareError, turn: 110, run: (*exam).hardwareErrors, noCost: true, grave: true},
	{kind: Incomplete, turn: 120, run: inOrder((*exam).incomplete, (*exam).stuckSensors), noCost: true},
}

var rulesByTurn = slices.SortedStableFunc(slices.Values(rules), func(a, b rule) int {
	return cmp.Compare(a.turn, b.turn)
})

// Kinds lists them all.
var Kinds = kindsOf(func(rule) bool { return true })

// CostlyKinds are those whose findings can have GPU time.
var CostlyKinds = kindsOf(func(r rule) bool { return !r.noCost })

// GraveKinds are those that are shown as faults, whatever they cost.
var GraveKinds = kindsOf(func(r rule) bool { return r.grave })

func kindsOf(wanted func(rule) bool) (kinds []Kind) {
	for _, r := range rules {
		if wanted(r) {
			kinds = append(kinds, r.kind)
		}
	}
	return kinds
}

func inOrder(steps ...func(*exam)) func(*exam) {
	return func(e *exam) {
		for _, step := range steps {
			step(e)
		}
	}
}
