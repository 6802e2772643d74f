//go:build integration

package integration

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// launcherRank gives each rank the card of its number, and lasts until that card has readings in the journal.
const launcherRank = `#!/bin/sh
export CUDA_VISIBLE_DEVICES=${OMPI_COMM_WORLD_RANK-${PMI_RANK-$GPUWRAP_RANK}}
exec gpuwrap --interval 50ms "$@" -- sh -c '
	journal() { cat "$GPUWRAP_DIR"/*/*/_r"$CUDA_VISIBLE_DEVICES"-*.journal 2>/dev/null; }
	until journal | grep -aq GPU-; do sleep 0.1; done
	enough=$(($(journal | wc -c) + 600))
	until [ "$(journal | wc -c)" -gt $enough ]; do sleep 0.1; done'
`

// launchesOnTwoHosts launches ranks 0 and 1 on n1, and 2 and 3 on n2, twice over.
func launchesOnTwoHosts(t *testing.T, launch func(c *harness.SSHCluster, rank string)) {
	t.Parallel()
	c := harness.StartSSH(t)
	c.AddHost("n1", fourCards)
	c.AddHost("n2", fourCards)
	rank := c.Write("rank", launcherRank)
	launch(c, rank)
	launch(c, rank)
	c.Run("gpureport", "pull", "n1:", "n2:")
	wantTwoLaunches(t, c.Lab, "n1:0 n1:1 n2:2 n2:3")
}

func wantTwoLaunches(t *testing.T, lab *harness.Lab, cards string) {
	t.Helper()
	listed := lab.List()
	if len(listed) != 2 {
		t.Fatalf("two launches gave:\n%s", lab.Run("gpureport", "list").Stdout)
	}
	for _, run := range listed {
		report := lab.Show(run.RunID)
		wantCards(t, report, cards)
		if report.State != "completed" || report.RankCount != len(report.GPUs) {
			t.Errorf("%s is %s with %d ranks", run.RunID, report.State, report.RankCount)
		}
		for _, gpu := range report.GPUs {
			if !slices.Equal(gpu.Ranks, []int{gpu.Card()}) {
				t.Errorf("card %d has ranks %v", gpu.Card(), gpu.Ranks)
			}
		}
	}
}

func TestLaunchOverSSH(t *testing.T) {
	launchesOnTwoHosts(t, func(c *harness.SSHCluster, rank string) {
		var sessions []*harness.Process
		for number, host := range []string{"n1", "n1", "n2", "n2"} {
			sessions = append(sessions,
				c.Start("ssh", host, fmt.Sprintf("GPUWRAP_RANK=%d %s --run train", number, rank)))
		}
		for _, session := range sessions {
			if result := session.Wait(); result.Code != 0 {
				t.Fatal(result)
			}
		}
	})
}

func TestLaunchWithOpenMPI(t *testing.T) {
	mpirun := harness.Tool(t, "openmpi", "mpirun")
	launchesOnTwoHosts(t, func(c *harness.SSHCluster, rank string) {
		c.Run(mpirun, "--allow-run-as-root", "--prefix", filepath.Dir(filepath.Dir(mpirun)), "--bind-to", "none",
			"--host", "n1:2,n2:2", "-n", "4", rank)
	})
}

func TestLaunchWithMPICH(t *testing.T) {
	mpiexec := harness.Tool(t, "mpich", "mpiexec.hydra")
	for name, ports := range map[string]string{
		"any port": "", "ports fixed by a firewall": "MPIEXEC_PORT_RANGE=50000:50010",
	} {
		t.Run(name, func(t *testing.T) {
			launchesOnTwoHosts(t, func(c *harness.SSHCluster, rank string) {
				c.With(strings.Fields(ports)...).Run(mpiexec, "-genvnone", "-localhost", "127.0.0.1", "-launcher-exec",
					c.Path("ssh/bin/ssh"), "-hosts", "n1:2,n2:2", "-n", "4", rank)
			})
		})
	}
}

func TestLaunchOnOneHost(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"openmpi": {
			harness.Tool(t, "openmpi", "mpirun"), "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
		},
		"mpich": {harness.Tool(t, "mpich", "mpiexec.hydra"), "-localhost", "127.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := harness.StartSSH(t).AddHost("n1", fourCards)
			command := append(command, "-n", "2", host.Write("rank", launcherRank))
			host.Run(command...)
			host.Run(command...)
			wantTwoLaunches(t, host.Lab, "n1:0 n1:1")
		})
	}
}
