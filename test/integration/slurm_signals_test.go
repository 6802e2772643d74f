//go:build integration

package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestSlurmSignalsArriveOnce(t *testing.T) {
	onBothSlurms(t, func(t *testing.T, slurm *harness.Slurm) {
		counter := slurm.Admin.Compile("count-signals")
		for name, launch := range map[string]string{
			"step": "srun gpuwrap -- %s step", "own-group": "srun gpuwrap -- %s own-group group",
			"batch": "exec gpuwrap -- %s batch",
		} {
			// The script outlives TERM, so that srun does too.
			job := slurm.Submit("--gres=gpu:1", "--wrap", "trap : TERM; "+fmt.Sprintf(launch, counter))
			slurm.AwaitFile(name + ".pid")
			scancel := []string{"scancel", job}
			if name == "batch" {
				scancel = append(scancel, "--full")
			}
			signals := []syscall.Signal{
				syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT,
				syscall.SIGALRM, syscall.SIGTERM,
			}
			for _, signal := range signals {
				slurm.Run(append(scancel, fmt.Sprintf("--signal=%d", signal))...)
				slurm.Await(signal.String(), func() bool { return slurm.SignalCount(name, signal) > 0 })
			}
			slurm.Run("sleep", "1") // a second copy would come within 100 ms
			slurm.Write(name+".stop", "")
			slurm.AwaitEnd(job)
			for _, signal := range signals {
				if count := slurm.SignalCount(name, signal); count != 1 {
					t.Errorf("%s got %v %d times", name, signal, count)
				}
			}
			if state := slurm.Show(job).State; state != "completed" {
				t.Errorf("%s is %s", name, state)
			}
		}
	})
}

func TestSlurmKillsKeepTheData(t *testing.T) {
	onBothSlurms(t, func(t *testing.T, slurm *harness.Slurm) {
		for _, target := range []string{".0", ""} {
			calls := "calls" + target
			job := slurm.With("NVMLSIM_LOG="+slurm.Path(calls)).Run("sbatch", "--parsable", "-w", "n1", "--gres=gpu:1",
				"--wrap", "srun gpuwrap -- sleep 600").Stdout
			job = strings.TrimSpace(job)
			slurm.AwaitRows(10, "job_id = '"+job+"'")
			slurm.Run("scancel", job+target)
			slurm.AwaitEnd(job)
			// Slurm's orphans may take a moment to be reaped.
			slurm.Await("the run to show as killed", func() bool { return slurm.Show(job).State == "killed" })
			report := slurm.Show(job)
			wantCards(t, report, "n1:0")
			if began, stored := strings.Count(slurm.Read(calls), "GetUtilizationRates"),
				report.GPUs[0].Samples; began-stored > 1 || stored > began {
				t.Errorf("scancel %s%s: %d ticks began, %d are stored", job, target, began, stored)
			}
		}
	})
}

func TestSlurmPMIPassesThrough(t *testing.T) {
	t.Parallel()
	slurm := harness.StartSlurm(t, fourCards, harness.SlurmOptions{ConstrainDevices: true})
	barrier := slurm.Admin.Compile("pmi2-barrier", "-lpmi2")
	harness.Contains(t, slurm.Run("srun", "-N2", "-n4", "--mpi=pmi2", "--gpus-per-task=1", "gpuwrap", "--",
		barrier).Stdout, "rank 0 of 4", "rank 3 of 4")
}

func TestARealMPIProgramRuns(t *testing.T) {
	t.Parallel()
	lab, mpirun := harness.New(t, fourCards), harness.Tool(t, "openmpi", "mpirun")
	source := lab.Write("sum.c", `#include <mpi.h>
#include <stdio.h>
int main(void) {
  int rank, sum;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("sum %d\n", sum);
  return MPI_Finalize();
}`)
	lab.With("OMPI_CC=cc").Run(filepath.Join(filepath.Dir(mpirun), "mpicc"), "-o", "sum", source)
	result := lab.Run(mpirun, "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,sm", "--mca", "pml",
		"ob1", "-n", "3", "gpuwrap", "--", "./sum")
	if strings.Count(result.Stdout, "sum 3") != 3 || len(lab.List()) != 1 || lab.Show().RankCount != 3 {
		t.Errorf("%v\n%+v", result, lab.List())
	}
}
