package synth

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// WriteMessy writes a random run named messy-NUMBER, an hour after the one before it. Its ranks share cards and
// slices, and have uneven rows, gaps, unknown readings, phases, lone polls and a second attempt.
func WriteMessy(dir string, number int, random *rand.Rand) error {
	for rank := range 1 + number%5 {
		facts := messyFacts(number, rank, random)
		if _, err := store.WriteSealed(dir, facts, messyTicks(facts, random)); err != nil {
			return err
		}
	}
	return nil
}

func messyFacts(number, rank int, random *rand.Rand) *record.Facts {
	id, attempt := fmt.Sprint("messy-", number), rank/3
	delay := time.Duration(number)*time.Hour + time.Duration(attempt)*20*time.Minute
	start := record.Time(1.7e15 + random.Int64N(20e6)).Add(delay)
	facts := &record.Facts{
		FormatVersion: record.FormatVersion, RecordingID: fmt.Sprint(number, "-", rank), Source: record.SourceWrap,
		IntervalS: 1, StartedAt: start, End: &record.End{ExitCode: new(0)}, Labels: map[string]string{"run": id},
		Task: record.Task{RunID: id, User: "ada", Node: "n1", TaskRank: rank, Attempt: attempt},
		Host: record.Host{BootID: "b", MonotonicUS: int64(start) + random.Int64N(1e6)},
	}
	for position, index := range random.Perm(4)[:1+random.IntN(3)] {
		gpu := record.GPU{UUID: fmt.Sprint("GPU-", index), Index: index, Use: record.NotUsed}
		gpu.Allocated = index > 0 || position == 0
		if index >= 2 {
			gpu.ParentUUID = "GPU-card"
		}
		facts.GPUs = append(facts.GPUs, gpu)
	}
	return facts
}

func messyTicks(facts *record.Facts, random *rand.Rand) func(add func(*record.Tick) error) error {
	var knownShare, spread [record.MetricCount]float64
	for metric := range knownShare {
		knownShare[metric], spread[metric] = min(1, float64(random.IntN(5))/2), float64(random.IntN(3)*48)
	}
	count := []int{30, 200, 200, 1}[random.IntN(3+min(1, facts.TaskRank%3))]
	return func(add func(*record.Tick) error) error {
		at := facts.StartedAt
		for number := range count {
			step := time.Duration(1+random.Int64N(2e6)) * time.Microsecond
			at = at.Add(step)
			tick := record.Tick{At: at}
			if random.IntN(20) == 0 {
				tick.Marks = []record.Phase{{Name: fmt.Sprint("phase", random.IntN(3)), StartedAt: at}}
			}
			for gpu := range facts.GPUs {
				row := record.Row{GPU: gpu, EnergyMethod: record.EnergyMethod(1 + random.IntN(2))}
				if number > 0 && random.IntN(8) > 0 {
					row.Duration = step
				}
				for metric := range record.MetricCount {
					if random.Float64() < knownShare[metric] {
						row.Values.Set(metric, math.Round(4+spread[metric]*random.Float64()))
					}
				}
				if row.Duration == 0 && row.Values.Has(record.Energy) {
					row.Values.Set(record.Energy, 0)
				}
				tick.Rows = append(tick.Rows, row)
			}
			facts.End.At = at
			if err := add(&tick); err != nil {
				return err
			}
		}
		return nil
	}
}
