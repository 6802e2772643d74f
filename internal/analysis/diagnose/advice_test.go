package diagnose_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

// randomJob gives each GPU one of two loads between a start and an end, and leaves some unused.
func randomJob(seed uint64) (run synth.Run, job diagnose.Job, lastWorkS float64) {
	random := rand.New(rand.NewPCG(seed, 1))
	pick := func(values ...float64) float64 { return values[random.IntN(len(values))] }
	run = synth.Steady("r", 1+random.IntN(8), time.Hour)
	run.Interval = time.Minute
	run.Nodes = []string{"n1", "n2", "n3"}[:1+random.IntN(3)]
	run.Card = synth.Cards[random.IntN(len(synth.Cards))]
	var loads [2]synth.Load
	for i := range loads {
		util := pick(6, 20, 60, 96)
		loads[i] = synth.Load{
			Util: util, SM: util * pick(0.1, 0.9), MemUtil: util / 5, Draw: util / 120,
			Memory: pick(0.05, 0.3, 0.8, 0.98),
			CPU:    pick(20, 400),
		}
	}
	from, to := pick(0, 0, 900), pick(3600, 3600, 3000, 1500)
	unused, second := random.IntN(2)*random.IntN(9), random.IntN(2)*random.IntN(9)
	after := []synth.Load{synth.Idle, synth.Idle, synth.Spinning}[random.IntN(3)]
	run.Load = func(gpu int, t float64) synth.Load {
		switch {
		case gpu < unused || t < from:
			return synth.Load{}
		case t > to:
			return after
		case gpu < second:
			return loads[1]
		default:
			return loads[0]
		}
	}
	job = diagnose.Job{
		Orchestrator: []record.Orchestrator{record.Slurm, record.Flux, record.Kubernetes, record.Standalone}[seed%4],
		State:        []record.State{record.Completed, record.Killed, record.Running}[random.IntN(3)],
		Ranks:        len(run.Nodes), HeldBefore: time.Duration(pick(0, 600)) * time.Second,
	}
	return run, job, to
}

// numbersIn multiplies what the first of some patterns that matches has captured.
func numbersIn(advice string, patterns ...string) (product int, found bool) {
	for _, pattern := range patterns {
		match := regexp.MustCompile(pattern).FindStringSubmatch(advice)
		if match == nil {
			continue
		}
		product = 1
		for _, digits := range match[1:] {
			number, _ := strconv.Atoi(digits)
			product *= number
		}
		return product, true
	}
	return 0, false
}

var (
	fewerGPUs = regexp.MustCompile(`(?:Ask for|Try) (\d+) GPUs? \((.*?)\)`)
	timeLimit = regexp.MustCompile(`--time=(\d+):(\d+):00 would`)
	opposites = [][2]*regexp.Regexp{
		{regexp.MustCompile(`larger batches, and`), regexp.MustCompile(`lower the batch size`)},
		{regexp.MustCompile(`Give the GPU more|feed the GPU`), regexp.MustCompile(`smaller|MIG slice|Try \d`)},
		{regexp.MustCompile(`shard over`), regexp.MustCompile(`(Ask for|Try) \d|smaller|Do not ask`)},
		{regexp.MustCompile(`Ask for \d`), regexp.MustCompile(`Try \d|smaller|MIG slice`)},
		{regexp.MustCompile(`would cover the work`), regexp.MustCompile(`Set a timeout on collectives`)},
	}
)

func checkRequest(advice string, held int) error {
	match := fewerGPUs.FindStringSubmatch(advice)
	if match == nil {
		return nil
	}
	count, _ := strconv.Atoi(match[1])
	asked, found := numbersIn(match[2], `--nodes=(\d+) --gres=gpu:(\d+)`, `gpu:(\d+)`, `--gpus=(\d+)`, `-n(\d+)`,
		`(\d+) pods? with .*: (\d+)`, `/gpu: (\d+)`)
	if strings.Contains(match[2], "VISIBLE_DEVICES") {
		asked, found = 1+strings.Count(match[2], ","), true
	}
	if count >= held || found && asked != count {
		return fmt.Errorf("holding %d GPUs, was told %q", held, advice)
	}
	return nil
}

func TestAdviceAddsUpAndAgrees(t *testing.T) {
	t.Parallel()
	seen := map[diagnose.Kind]int{}
	for seed := range uint64(300) {
		run, job, lastWorkS := randomJob(seed)
		s := run.Series(64)
		result := diagnose.Examine(s, job, diagnose.Defaults())
		advice, lost := "", 0.0
		for _, f := range result.Findings {
			seen[f.Kind]++
			advice += f.Advice + "\n"
			if f.LostGPUSeconds != nil {
				lost += *f.LostGPUSeconds
			}
			if err := checkRequest(f.Advice, len(s.Tracks)); err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
		}
		for _, pair := range opposites {
			if pair[0].MatchString(advice) && pair[1].MatchString(advice) {
				t.Errorf("seed %d: %q beside %q in\n%s", seed, pair[0], pair[1], advice)
			}
		}
		if match := timeLimit.FindStringSubmatch(advice); match != nil {
			limit, _ := time.ParseDuration(match[1] + "h" + match[2] + "m")
			limit -= job.HeldBefore
			if limit.Seconds() < lastWorkS || limit >= run.Length {
				t.Errorf("seed %d: work ended at %g s: %s", seed, lastWorkS, advice)
			}
		}
		checkAccount(t, seed, result, lost, 3600*float64(len(s.Tracks)))
	}
	for _, kind := range []diagnose.Kind{
		diagnose.UnusedGPU, diagnose.Oversized, diagnose.LowUtilization, diagnose.MemoryPressure, diagnose.IdleTail,
		diagnose.Hang, diagnose.Imbalance,
	} {
		if seen[kind] < 10 {
			t.Errorf("only %d jobs had %s", seen[kind], kind)
		}
	}
}

func checkAccount(t *testing.T, seed uint64, result diagnose.Result, lost, held float64) {
	t.Helper()
	var total, lostParts, work float64
	for _, part := range result.Breakdown {
		total += part.GPUSeconds
		if part.Lost {
			lostParts += part.GPUSeconds
		}
		if part.Name == diagnose.PartWork {
			work = part.GPUSeconds
		}
	}
	s := result.Spent
	spent := s.Startup + s.Work + s.Stalls + s.Hang + s.IdleTail + s.Unused + s.Unknown
	if max(math.Abs(total-held), math.Abs(spent-held), math.Abs(lostParts-lost), math.Abs(work-s.Work)) > 0.1 {
		t.Errorf("seed %d: of %g s, %g lost: %+v, and %+v", seed, held, lost, result.Breakdown, s)
	}
}
