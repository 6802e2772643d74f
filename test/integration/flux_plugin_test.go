//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// withFluxPlugin builds a copy of the plugin and installs it in a directory that the lab's jobs search.
func withFluxPlugin(lab *harness.Lab, dir string, makeArgs ...string) *harness.Lab {
	lab.T.Helper()
	lab.Run("cp", "-rT", filepath.Join(harness.Root(), "contrib/flux-shell-plugin"), "source")
	lab.Run(append([]string{
		"make", "-C", "source", "clean", "install", "CFLAGS=-Wall -Werror", "RCDIR=" + lab.Path(dir),
	}, makeArgs...)...)
	return lab.With("FLUX_SHELL_RC_PATH=" + lab.Getenv("FLUX_SHELL_RC_PATH") + ":" + lab.Path(dir))
}

// wantFluxRecordings runs a job of one task, and counts the recordings that it adds.
func wantFluxRecordings(lab *harness.Lab, count int, options string, prefix ...string) harness.Result {
	lab.T.Helper()
	before := len(lab.Files(""))
	result := fluxRun(lab, options, append(prefix, "echo", "ran")...)
	if added := len(lab.Files("")) - before; added != count || result.Stdout != "ran\n" {
		lab.T.Errorf("flux run %s %s made %d recordings, want %d: %v", options, prefix, added, count, result)
	}
	return result
}

func TestFluxPluginOptions(t *testing.T) {
	t.Parallel()
	lab := withFluxPlugin(harness.StartFlux(t, fourCards).Lab, "plugin")
	wantFluxRecordings(lab, 0, "-g1")
	wantFluxRecordings(lab.With("GPUWRAP_FLUX=on"), 1, "-g1")
	wantFluxRecordings(lab, 1, "-g1 -o gpuwrap", "gpuwrap", "--")
	wantFluxRecordings(lab, 1, "-g1 -o gpuwrap", "env", "A=b", filepath.Join(harness.BinDir(t), "gpuwrap"), "--")
	harness.Contains(t, wantFluxRecordings(lab, 1, "-g1 -o gpuwrap.interval=soon -o gpuwrap.colour=red").Stderr,
		"ignoring GPUWRAP_INTERVAL=soon", "ignoring -o gpuwrap.colour")
	harness.Contains(t, wantFluxRecordings(lab, 0, "-g1 -o gpuwrap=maybe").Stderr, "want on or off")

	const dir = "it's $HOME {{id}}"
	result := fluxRun(lab, "-g1 -o gpuwrap.interval=0.05 -o gpuwrap.run=base -o gpuwrap.label.lr=3 -o gpuwrap.quiet",
		"-o", "gpuwrap.dir="+dir, "sleep", "2")
	other := lab.With("GPUWRAP_DIR=" + lab.Path(dir))
	if report := other.Show("base"); report.Labels["lr"] != "3" || result.Stderr != "" {
		t.Errorf("labels %v; %v", report.Labels, result)
	}
	if gap := other.Number("median(duration_s) FROM samples"); gap > 0.5 {
		t.Errorf("samples are %g s apart, want 0.05", gap)
	}
}

func TestFluxPluginWrapsJobsInsideBatch(t *testing.T) {
	t.Parallel()
	flux := harness.StartFlux(t, fourCards)
	flux.Lab = withFluxPlugin(flux.Lab, "plugin")
	script := flux.Write("batch.sh", `#!/bin/sh -e
cd /
flux run -N2 -n2 -g1 sleep 2
flux run -g1 -o gpuwrap=off sleep 0
`)
	job := flux.Submit("batch", "-N2", "-n2", "-g1", "--output=batch.out", "-o", "gpuwrap.dir=inner", "-o",
		"gpuwrap.interval=100ms", script)
	if status := flux.AwaitEnd(job); status != 0 {
		t.Fatalf("status %d:\n%s", status, flux.Read("batch.out"))
	}
	inner := flux.With("GPUWRAP_DIR=" + flux.Path("inner"))
	inner.Store = flux.Path("inner")
	report := inner.Show(job)
	wantFluxCards(t, report, 2, "0 0")
	if len(inner.Files("")) != 2 || strings.Join(report.Command, " ") != "sleep 2" {
		t.Errorf("want the first job's two tasks and no broker, got %q in %v", report.Command, inner.Files(""))
	}
}

func TestFluxPluginAsSiteDefault(t *testing.T) {
	t.Parallel()
	flux := harness.StartFlux(t, fourCards)
	site := withFluxPlugin(flux.Lab, "site", "DEFAULT=gpu", "BINDIR="+harness.BinDir(t))
	wantFluxRecordings(site, 1, "-g1 --env=PATH=/usr/bin:/bin")
	wantFluxRecordings(site, 0, "-n1")
	wantFluxRecordings(site, 0, "-g1 -o gpuwrap=off")
	wantFluxRecordings(site.With("GPUWRAP_FLUX=0"), 0, "-g1")
	wantFluxRecordings(withFluxPlugin(site, "users-copy"), 1, "-g1 -o gpuwrap")
	wantFluxRecordings(withFluxPlugin(flux.Lab, "all", "DEFAULT=all"), 1, "-n1")

	before := len(site.Files(""))
	site.Run("flux", "alloc", "-n1", "-g1", "-o", "gpuwrap=off", "flux", "run", "-g1", "true")
	site.Run("flux", "alloc", "-n1", "-g1", "flux", "run", "-g1", "echo", "inside")
	if added, command := len(site.Files(""))-before, site.Show().Command; added != 1 || command[0] != "echo" {
		t.Errorf("two allocations, one opted out, made %d recordings, the last of %q", added, command)
	}

	site.Run("make", "-C", "source", "uninstall", "RCDIR="+site.Path("site"))
	harness.Must(t, os.Remove(site.Path("site")))
}

func TestFluxPluginFaultsLetTheJobRun(t *testing.T) {
	t.Parallel()
	lab := withFluxPlugin(harness.StartFlux(t, fourCards).Lab, "plugin")
	harness.Contains(t, wantFluxRecordings(lab, 0, "-g1 -o gpuwrap --env=PATH=/usr/bin:/bin").Stderr,
		"gpuwrap was not found", "PATH")

	foreign, err := os.ReadFile("/bin/true")
	harness.Must(t, err)
	foreign[18]++ // the ELF header's machine
	lab.Write("foreign/gpuwrap", string(foreign))
	wantFluxRecordings(lab.With("PATH="+lab.Path("foreign")+":"+lab.Getenv("PATH")), 1, "-g1 -o gpuwrap")

	lab.Write("plugin/gpuwrap.so", "damaged")
	harness.Contains(t, wantFluxRecordings(lab, 0, "-g1 -o gpuwrap").Stderr, "cannot load", "make")
	harness.Must(t, os.Remove(lab.Path("plugin/gpuwrap.so")))
	harness.Contains(t, wantFluxRecordings(lab, 0, "-g1 -o gpuwrap").Stderr, "cannot load", "make")
}
