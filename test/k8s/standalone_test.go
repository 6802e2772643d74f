//go:build k8s

package k8s

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// unprivileged runs commands as nobody, on two cards, in a network of their own.
func unprivileged(t *testing.T) *harness.Lab {
	return harness.New(t, "cards 2 h100\nphase all 1 util=70\n").Shareable().Offline().As(harness.JobUser)
}

func awaitMetrics(lab *harness.Lab) {
	lab.T.Helper()
	lab.Await("both cards' metrics", func() bool {
		return strings.Count(lab.Try("curl", "--silent", "http://127.0.0.1:9400/metrics").Stdout,
			"DCGM_FI_DEV_GPU_UTIL{") == 2
	})
}

// With no Docker engine, Compose reads the file, and the services' commands run outside containers.
func TestComposeFile(t *testing.T) {
	t.Parallel()
	lab := unprivileged(t)
	admin := lab.With()
	admin.Prefix = nil
	project := harness.JSON[struct {
		Services map[string]struct {
			Entrypoint, Command []string
			Volumes             []struct{ Type, Source string }
		}
		Configs map[string]struct{ Content string }
	}](admin, tool(t, "docker-compose"), "--file", shipped("compose.yaml"), "--profile=manual",
		"config", "--format=json")
	for _, service := range project.Services {
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				admin.Run("cp", volume.Source, ".")
			}
		}
	}
	admin.Run(harness.Tool(t, "", "promtool"), "check", "config",
		lab.Write("prometheus.yml", project.Configs["prometheus"].Content))

	command := func(name string) []string {
		return slices.Concat(project.Services[name].Entrypoint, project.Services[name].Command)
	}
	lab.With("GPUAGENT_CONTROL_SOCKET=" + lab.Path("control.sock")).Start(
		append([]string{"gpuagent"}, command("agent")...)...)
	awaitMetrics(lab)
	lab.Run(command("job")...)
	harness.Contains(t, lab.Run(command("report")...).Stdout, "completed", "70%")
}

// With no running systemd, systemd-analyze reads the unit, and its command runs outside the sandbox.
func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	lab := unprivileged(t)
	text, err := os.ReadFile(shipped("gpuagent.service"))
	harness.Must(t, err)
	unit := strings.ReplaceAll(string(text), "/usr/local/bin", lab.Path("bin"))
	harness.Must(t, os.WriteFile(lab.Path("gpuagent.service"), []byte(unit), 0o644))
	// An unknown setting is only a warning.
	if output := lab.Run(harness.Tool(t, "", "systemd-analyze"), "verify",
		"./gpuagent.service").Stderr; strings.Contains(output, "gpuagent") {
		t.Error(output)
	}

	_, command, _ := strings.Cut(unit, "\nExecStart=")
	command, _, _ = strings.Cut(command, "\n")
	lab.With("STATE_DIRECTORY="+lab.Store, "GPUAGENT_CONTROL_SOCKET="+lab.Path("control.sock")).Start("sh",
		"-c", "exec "+command)
	awaitMetrics(lab)
}
