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
	Failed         Kind = "failed"
	NoProgress     Kind = "no_progress"
	Slowdown       Kind = "slowdown"
	CPUStarved     Kind = "cpu_starved"
	IOBound        Kind = "io_bound"
	HostMemory     Kind = "host_memory"
	Fabric         Kind = "fabric"

	ExposedCommunication Kind = "exposed_communication"
	LaunchBound          Kind = "launch_bound"
)

// rule finds one kind.
type rule struct {
	kind Kind
	// order says when the rule runs. Each takes the time that it explains from what those before it left.
	order int
	run   func(*diagnosis)
	// noCost is set if its findings never have GPU time, and grave if they are shown as faults whatever they cost.
	noCost, grave bool
}

// rules has every kind, in the order of reports' columns. So a new one goes last.
var rules = []rule{
	{kind: UnusedGPU, order: 10, run: (*diagnosis).unusedGPUs},
	{kind: LowUtilization, order: 90, run: (*diagnosis).lowUtilization},
	{kind: SlowStart, order: 30, run: (*diagnosis).slowStart},
	{kind: IdleTail, order: 40, run: (*diagnosis).idleTail},
	{kind: PeriodicStalls, order: 50, run: (*diagnosis).stalls},
	{kind: Hang, order: 20, run: inOrder((*diagnosis).hangs, (*diagnosis).findWork), grave: true},
	{kind: Imbalance, order: 70, run: (*diagnosis).imbalance},
	{kind: Throttled, order: 60, run: (*diagnosis).throttled},
	{
		kind: MemoryPressure, order: 100, noCost: true,
		run: inOrder((*diagnosis).chooseUnderuse, (*diagnosis).memoryPressure),
	},
	{kind: Oversized, order: 80, run: (*diagnosis).oversized},
	{kind: HardwareError, order: 110, run: (*diagnosis).hardwareErrors, noCost: true, grave: true},
	{kind: Incomplete, order: 120, run: inOrder((*diagnosis).incomplete, (*diagnosis).stuckSensors), noCost: true},
	{kind: Failed, order: 200, run: (*diagnosis).failed, grave: true},
	{kind: NoProgress, order: 55, run: (*diagnosis).noProgress},
	{kind: Slowdown, order: 85, run: (*diagnosis).slowdown},
	{kind: CPUStarved, order: 93, run: (*diagnosis).cpuStarved},
	{kind: IOBound, order: 92, run: inOrder((*diagnosis).profileHosts, (*diagnosis).ioBound)},
	{kind: HostMemory, order: 102, run: (*diagnosis).hostMemory, noCost: true},
	{kind: Fabric, order: 112, run: (*diagnosis).fabric, noCost: true, grave: true},
	{kind: ExposedCommunication, order: 114, run: (*diagnosis).exposedCommunication, noCost: true},
	{kind: LaunchBound, order: 116, run: (*diagnosis).launchBound, noCost: true},
}

var rulesInOrder = slices.SortedStableFunc(slices.Values(rules), func(a, b rule) int {
	return cmp.Compare(a.order, b.order)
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

func inOrder(steps ...func(*diagnosis)) func(*diagnosis) {
	return func(d *diagnosis) {
		for _, step := range steps {
			step(d)
		}
	}
}
