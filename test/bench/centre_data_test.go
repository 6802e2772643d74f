//go:build bench

package bench

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/test/synth"
)

var centreRuns = flag.Int("runs", 100_000, "how many runs the centre's store has")

const centreUsers, centreNodes = 50, 128

// centreShown is the run that is looked up among the rest.
var centreShown = showRun{8, 1, 1}

// centreRun is one of a quarter's jobs.
// It has one node with 1 to 8 GPUs, for up to two hours, and a fifth of them end idle.
// It has only 20 ticks, since list and fleet read no rows of a compacted run.
func centreRun(number int) synth.Run {
	random, job := rand.New(rand.NewPCG(2, uint64(number))), 1_000_000+number
	length := time.Duration(10+random.IntN(110)) * time.Minute
	run := synth.Steady(fmt.Sprint("slurm-lab-", job), []int{1, 1, 1, 1, 1, 2, 2, 4, 4, 8}[random.IntN(10)], length)
	user, node := random.IntN(centreUsers), number%centreNodes
	run.User = fmt.Sprint("user", user)
	run.Account = fmt.Sprint("project", user%12)
	run.Cluster = "lab"
	run.Partition = "gpu"
	run.JobID = fmt.Sprint(job)
	run.JobName = fmt.Sprint("train-", random.IntN(5000))
	run.Nodes = []string{fmt.Sprintf("node%03d", node)}
	run.Start = time.Date(2025, 12, 1, 0, 0, 0, 0, time.UTC).Add(
		time.Duration(number)*75*time.Second + time.Duration(random.IntN(1e6))*time.Microsecond)
	run.Interval, run.Noise, run.Card = length/20, 0.03, synth.Cards[node%2]
	run.Describe = func(index int, gpu *record.GPU) {
		id := sha256.Sum256(fmt.Append(nil, node, index))
		gpu.UUID = fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
	}
	if random.IntN(4) == 0 {
		run.Labels = map[string]string{"lr": fmt.Sprint(random.IntN(10), "e-4")}
	}
	if random.IntN(5) == 0 {
		run.End.ExitCode, run.Load = new(1), func(_ int, t float64) synth.Load {
			if t > 0.6*length.Seconds() {
				return synth.Idle
			}
			return synth.Busy
		}
	}
	return run
}

// centreLoose is the store as the jobs left it.
func centreLoose(b *testing.B, shown string) string {
	b.Helper()
	return showCached(b, fmt.Sprint("centre-", *centreRuns), func(dir string) error {
		var group errgroup.Group
		defer debug.SetGCPercent(debug.SetGCPercent(1000))
		group.SetLimit(4 * runtime.GOMAXPROCS(0)) // most of them wait for a sync
		for number := range *centreRuns - 1 {
			group.Go(func() error { return centreRun(number).Write(dir) })
		}
		group.Go(exec.Command("cp", "-a", shown+"/.", dir).Run)
		return group.Wait()
	})
}

// centreCompacted prints what compact took, if the store was not cached.
func centreCompacted(b *testing.B, loose string) string {
	b.Helper()
	return showCached(b, fmt.Sprint("centre-", *centreRuns, "-compacted"), func(dir string) error {
		if err := exec.Command("cp", "-al", loose+"/.", dir).Run(); err != nil {
			return err
		}
		start, command := time.Now(), centreCommand(b, dir, "compact", "--quiet")
		if err := command.Run(); err != nil {
			return err
		}
		fmt.Printf("compact took %.1f s, and %.1f s of CPU\n", time.Since(start).Seconds(),
			(command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds())
		return nil
	})
}
