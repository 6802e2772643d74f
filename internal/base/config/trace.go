package config

import (
	"errors"
	"strings"
	"time"
)

const (
	shortestTraceWindow = 100 * time.Millisecond
	// LongestTraceWindow bounds what a killed job loses of its trace.
	LongestTraceWindow = 10 * time.Minute
	longestTracePeriod = 24 * time.Hour
)

// Trace says to trace kernels for Window in every Period. The zero value is off.
type Trace struct {
	Window, Period time.Duration
}

func (t *Trace) set(value string) error {
	*t = Trace{}
	if strings.EqualFold(value, "off") {
		return nil
	}
	first, second, _ := strings.Cut(strings.ToLower(value), "/")
	window, windowErr := time.ParseDuration(strings.TrimSpace(first))
	period, periodErr := time.ParseDuration(strings.TrimSpace(second))
	switch {
	case windowErr != nil || periodErr != nil:
		return errors.New("want WINDOW/PERIOD, such as 10s/10m for ten seconds in every ten minutes, or off")
	case window < shortestTraceWindow || window > LongestTraceWindow:
		return errors.New("want a window from 100ms to 10m, as in 10s/10m")
	case period < window || period > longestTracePeriod:
		return errors.New("want a period from the window's length to 24h, as in 10s/10m")
	}
	*t = Trace{window, period}
	return nil
}
