//go:build integration

package integration

import (
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

var utilizationSeries = regexp.MustCompile(`(?m)^DCGM_FI_DEV_GPU_UTIL\{.*\bgpu="(\d+)"(?:,hpc_job="(\d+)")?`)

// startAgentBesideSlurm runs it with no privilege and on its default address,
// which the cluster's own network leaves free.
// The result gives each card's job as "CARD:JOB".
func startAgentBesideSlurm(slurm *harness.Slurm) (held func() string) {
	slurm.With("NVMLSIM_NODE=n1").Start("gpuagent", "serve", "--no-record", "--pod-resources-socket",
		slurm.Path("no-kubelet"))
	slurm.Await("the agent to listen on 127.0.0.1:9400", func() bool {
		return strings.Contains(slurm.Run("cat", "/proc/net/tcp").Stdout, " 0100007F:24B8 00000000:0000 0A ")
	})
	return func() string {
		var cards []string
		body := slurm.Run("bash", "-c",
			`exec 3<>/dev/tcp/127.0.0.1/9400; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3`).Stdout
		for _, series := range utilizationSeries.FindAllStringSubmatch(body, -1) {
			cards = append(cards, series[1]+":"+series[2])
		}
		slices.Sort(cards)
		return strings.Join(cards, " ")
	}
}
