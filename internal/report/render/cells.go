package render

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// Below these, utilization is shown in red and in yellow.
const idlePct, lowPct = 15, 50

func known(value *float64, format func(float64) string) cell { return say(text.Known(value, format)) }

// energyIn gives the format of a table's energies, which have one unit.
func energyIn[Row any](rows []Row, joulesOf func(Row) *float64) func(float64) string {
	var joules []*float64
	for _, row := range rows {
		joules = append(joules, joulesOf(row))
	}
	return report.EnergyFormat(joules)
}

// energyCovering marks an energy that covers only a part of the time as a lower bound.
func energyCovering(joules, partialPct *float64, format func(float64) string) cell {
	if joules == nil || partialPct == nil {
		return known(joules, format)
	}
	return cell{">" + format(*joules), yellow}
}

func count(n int) cell { return say(text.Thousands(int64(n))) }

func knownCount(n *int) cell {
	if n == nil {
		return say(text.Unknown)
	}
	return count(*n)
}

func orEmpty(s *string) string { return *cmp.Or(s, new("")) }

func utilization(value *float64) cell {
	c := known(value, text.Percent)
	switch {
	case value == nil:
	case *value < idlePct:
		c.tone = red
	case *value < lowPct:
		c.tone = yellow
	default:
		c.tone = green
	}
	return c
}

var stateTones = map[record.State]tone{
	record.Running: cyan, record.Killed: red, record.Failed: red, record.Completed: green,
}

func stateOf(state record.State) cell { return cell{string(state), stateTones[state]} }

func outcomeOf(state record.State, exitCode *int) cell {
	c := stateOf(state)
	if exitCode != nil && *exitCode != 0 {
		c.text += " (" + strconv.Itoa(*exitCode) + ")"
	}
	return c
}

func localTime(t record.Time, layout string) string { return t.UTC().Local().Format(layout) }

func nameOf(s report.Summary) string { return s.Name() }

func jobOf(s report.Summary) string {
	if s.ArrayJobID != nil {
		return *s.ArrayJobID + "_" + orEmpty(s.ArrayTaskID)
	}
	return orEmpty(s.JobID)
}

// measuredShare is the part of the time held that has readings.
func measuredShare(u report.Usage) *float64 {
	if u.GPUSeconds == nil || *u.GPUSeconds <= 0 {
		return nil
	}
	return new(u.MeasuredGPUSeconds / *u.GPUSeconds * 100)
}

// when formats a figure into a phrase, and gives nothing if it is unknown.
func when(value *float64, format func(float64) string, phrase string) string {
	if value == nil {
		return ""
	}
	return fmt.Sprintf(phrase, format(*value))
}
