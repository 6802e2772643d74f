package main

import "testing"

func TestATraceIsHeldToTheHostsTimes(t *testing.T) {
	for got, want := range map[tracedKernels]Status{
		{Count: 80, MeanS: 0.025, BusyPct: 99, Windows: 2, UUID: "GPU-1"}: pass,
		{Count: 80, MeanS: 0.050, BusyPct: 99, Windows: 2, UUID: "GPU-1"}: fail,
		{Count: 80, MeanS: 0.025, BusyPct: 50, Windows: 2, UUID: "GPU-1"}: fail,
		{Count: 80, MeanS: 0.025, BusyPct: 99, Windows: 1, UUID: "GPU-1"}: fail,
		{Count: 80, MeanS: 0.025, BusyPct: 99, Windows: 2, UUID: "GPU-2"}: fail,
		{}: fail,
	} {
		if check := judgeTrace("", got, 0.026, "GPU-1"); check.Status != want {
			t.Errorf("want %s, got %v", want, check)
		}
	}
}
