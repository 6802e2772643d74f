package harness

import (
	"os/exec"
	"strings"
	"testing"
)

const fluxResources = `[resource]
noverify = true
[[resource.config]]
hosts = "n[1-2]"
cores = "0-7"
gpus = "0-3"
`

// The nodes share a host name, so the simulator has to be told them apart.
const fluxTestNodes = `shell.options["cpu-affinity"] = "off"
shell.setenv("NVMLSIM_NODE", "n" .. shell.rankinfo.broker_rank + 1)
`

// Flux is a real instance of two nodes with four GPUs each. Its Lab's flux commands reach it.
type Flux struct{ *Lab }

// StartFlux starts an instance that ends with the test. The scenario describes each node's cards.
// Flux has no package that CI could install, so without it the test is skipped, even there.
func StartFlux(t *testing.T, scenario string) *Flux {
	t.Helper()
	if _, err := exec.LookPath("flux"); err != nil {
		t.Skip("needs flux on PATH")
	}
	lab := New(t, scenario)
	lab.Write("flux/conf/resource.toml", fluxResources)
	lab.Write("flux/rc/nodes.lua", fluxTestNodes)
	lab = lab.With("FLUX_SHELL_RC_PATH=" + lab.Path("flux/rc"))

	start := lab.Command("flux", "start", "--test-size=2", "--test-hosts=n[1-2]",
		"--config-path="+lab.Path("flux/conf"),
		"sh", "-c", `echo "$FLUX_URI" > flux/uri; read -r _; flux cancel --all --quiet`)
	stdin, err := start.StdinPipe() // if the test dies, this closes and the instance ends
	Must(t, err)
	instance := lab.StartCommand(start)
	t.Cleanup(func() {
		_ = stdin.Close()
		if result := instance.Wait(); t.Failed() {
			t.Logf("flux start: %v", result)
		}
	})
	return &Flux{lab.With("FLUX_URI=" + lab.AwaitFile("flux/uri"))}
}

// Submit runs flux submit or flux batch, and returns the job's id.
func (f *Flux) Submit(subcommand string, args ...string) string {
	f.T.Helper()
	return strings.TrimSpace(f.Run(append([]string{"flux", subcommand}, args...)...).Stdout)
}

// AwaitEnd waits for a job, and returns its status as a shell would show it.
func (f *Flux) AwaitEnd(job string) int { return f.Try("flux", "job", "status", job).Code }
