package main

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"os"
	"time"
)

const (
	minPairs = 3
	// tolerablePct is the slowdown that the interval is held against.
	tolerablePct = 1.0
)

// studentT is the two-sided 95% point, by degrees of freedom. Its length bounds the number of pairs.
var studentT = []float64{1: 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262}

// measureSlowdown runs pairs of fresh processes, one wrapped, and alternates their order so that drift cancels.
func (s *survey) measureSlowdown(ctx context.Context) []Check {
	if s.noTorch != "" {
		return []Check{checkf(skip, "all", "%s", s.noTorch)}
	}
	const name = "a launch-bound training loop"
	deadline, _ := ctx.Deadline()
	maxPairs := len(studentT)
	if s.results.Quick {
		maxPairs = minPairs
	}
	var ratios []float64
	for longest := time.Duration(0); len(ratios) < maxPairs && time.Until(deadline) > longest*5/4; {
		began := time.Now()
		ratio, err := s.runPair(ctx, len(ratios))
		if err != nil && ctx.Err() != nil && len(ratios) > 0 {
			break
		} else if err != nil {
			return []Check{checkf(fail, name, "%v", err)}
		}
		ratios, longest = append(ratios, ratio), max(longest, time.Since(began))
	}
	if len(ratios) < minPairs {
		return []Check{
			checkf(skip, name, "Python starts so slowly here that only %d of the %d pairs needed were run",
				len(ratios), minPairs),
		}
	}
	// A wrapper that recorded nothing would look free.
	if files, _ := fs.Glob(os.DirFS(s.path("stores", "slowdown")), "*/*/*.parquet"); len(files) == 0 {
		return []Check{checkf(fail, name, "gpuwrap recorded nothing; see logs/slowdown-0-wrapped.err")}
	}
	check := judgeSlowdown(name, ratios)
	if s.onCPU {
		check.Status, check.Detail = note, check.Detail+"; on the CPU, which says nothing of the GPU"
	}
	return []Check{check}
}

// runPair gives the wrapped loop's time per step over the plain one's.
func (s *survey) runPair(ctx context.Context, pair int) (float64, error) {
	loop := s.workload("small", s.scaled(4*time.Second))
	commands := map[string][]string{"plain": s.pinned(loop...), "wrapped": s.pinned(s.wrapped("slowdown", loop...)...)}
	perStep := map[string]float64{}
	for _, side := range [][]string{{"plain", "wrapped"}, {"wrapped", "plain"}}[pair%2] {
		result, err := parseOutcome(s.run(ctx, fmt.Sprintf("slowdown-%d-%s", pair, side), commands[side]...))
		if err != nil {
			return 0, err
		}
		perStep[side] = result.Seconds / result.Steps
	}
	return perStep["wrapped"] / perStep["plain"], nil
}

// judgeSlowdown puts a Student's t interval on the logarithms of the ratios.
func judgeSlowdown(name string, ratios []float64) Check {
	var mean, squares float64
	n := float64(len(ratios))
	for _, ratio := range ratios {
		mean += math.Log(ratio) / n
	}
	for _, ratio := range ratios {
		squares += (math.Log(ratio) - mean) * (math.Log(ratio) - mean)
	}
	margin := studentT[len(ratios)-1] * math.Sqrt(squares/(n-1)/n)
	middle, low, high := 100*math.Expm1(mean), 100*math.Expm1(mean-margin), 100*math.Expm1(mean+margin)
	status, verdict := note, "too noisy to say whether it is under"
	if high < tolerablePct {
		status, verdict = pass, "under"
	} else if low > tolerablePct {
		status, verdict = fail, "over"
	}
	return checkf(status, name,
		"%+.2f%% time per step under gpuwrap (95%% interval %+.2f%% to %+.2f%%, %d pairs): %s %g%%",
		middle, low, high, len(ratios), verdict, tolerablePct).with(
		map[string]float64{"slowdown_pct": middle, "low_pct": low, "high_pct": high, "pairs": n})
}
