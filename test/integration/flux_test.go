//go:build integration

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

// fluxForm is a way to have a task wrapped: it turns a command into the last arguments of flux run.
type fluxForm func(command ...string) []string

// inBothFluxForms tests the prefix and the plugin, which must behave alike.
func inBothFluxForms(t *testing.T, test func(*testing.T, *harness.Flux, fluxForm)) {
	t.Parallel()
	for name, prefix := range map[string][]string{"prefix": {"gpuwrap", "--"}, "plugin": {"-o", "gpuwrap"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flux := harness.StartFlux(t, fourCards)
			flux.Lab = flux.With("GPUWRAP_INTERVAL=100ms")
			if name == "plugin" {
				flux.Lab = withFluxPlugin(flux.Lab, "plugin")
			}
			test(t, flux, func(command ...string) []string { return slices.Concat(prefix, command) })
		})
	}
}

func fluxRun(lab *harness.Lab, options string, rest ...string) harness.Result {
	lab.T.Helper()
	return lab.Run(slices.Concat([]string{"flux", "run"}, strings.Fields(options), rest)...)
}

// wantFluxCards takes card numbers alone, since the nodes share a name. Their UUIDs still differ.
func wantFluxCards(t *testing.T, report harness.Report, ranks int, numbers string) {
	t.Helper()
	if report.Orchestrator != "flux" || report.RankCount != ranks || len(report.GPUs) == 0 {
		t.Fatalf("want a Flux job of %d ranks with GPUs, got %+v", ranks, report)
	}
	node := report.GPUs[0].Node + ":"
	wantCards(t, report, node+strings.ReplaceAll(numbers, " ", " "+node))
}

func TestFluxLayouts(t *testing.T) {
	inBothFluxForms(t, func(t *testing.T, flux *harness.Flux, wrapped fluxForm) {
		result := fluxRun(flux.Lab, "-N2 -n4 -g1 -o gpu-affinity=per-task", wrapped("sleep", "2")...)
		if strings.Count(result.Stderr, "gpureport show") != 1 || strings.Contains(result.Stderr, "warning") {
			t.Errorf("want one summary and no warning, got:\n%s", result.Stderr)
		}
		own := flux.Show()
		wantFluxCards(t, own, 4, "0 0 1 1")
		for _, gpu := range own.GPUs {
			if len(gpu.Ranks) != 1 || gpu.Ranks[0]%2 != gpu.Card() {
				t.Errorf("with a GPU per task, card %d has ranks %v", gpu.Card(), gpu.Ranks)
			}
		}

		fluxRun(flux.Lab, "-N2 -n4 -g1", wrapped("sleep", "2")...)
		shared := flux.Show()
		wantFluxCards(t, shared, 4, "0 0 1 1")
		if shared.RunID == own.RunID || len(shared.GPUs[0].Ranks) != 2 || *shared.GPUCount != 4 ||
			shared.GPUSeconds > 4.001*shared.DurationS {
			t.Errorf("two ranks on each of four GPUs: %+v", shared)
		}

		holder := flux.Submit("submit", "--wait-event=start", "-N2", "-n2", "-g2", "sleep", "inf")
		fluxRun(flux.Lab, "-n1 -g2", wrapped("sleep", "2")...)
		wantFluxCards(t, flux.Show(), 1, "2 3")
		flux.Run("flux", "cancel", holder)

		failed := flux.Try(append([]string{"flux", "run"}, wrapped("sh", "-c", "exit 7")...)...)
		if none := flux.Show(); failed.Code != 7 || len(none.GPUs) != 0 || none.State != "failed" ||
			*none.ExitCode != 7 {
			t.Errorf("a failing job with no GPUs gave %v\n%+v", failed, none)
		}

		// Ranks that lose PMI still succeed, each as a job of one.
		pmi := fluxRun(flux.Lab, "-N2 -n4", wrapped("flux", "pmi", "--method=simple", "exchange")...)
		harness.Contains(t, pmi.Stdout, "exchange on 4 tasks")
	})
}

func TestFluxBatchIsOneRun(t *testing.T) {
	inBothFluxForms(t, func(t *testing.T, flux *harness.Flux, wrapped fluxForm) {
		task := strings.Join(wrapped("sleep", "2"), " ")
		script := flux.Write("batch.sh", "#!/bin/sh -e\nflux run -N2 -n2 -g2 "+task+"\nflux run -n1 -g1 "+task+"\n")
		job := flux.Submit("batch", "-N2", "-n2", "-g2", "--output=batch.out", script)
		if status := flux.AwaitEnd(job); status != 0 {
			t.Fatalf("status %d:\n%s", status, flux.Read("batch.out"))
		}
		if runs, steps := flux.List(), flux.Number("count(DISTINCT step_id) FROM samples"); len(runs) != 1 ||
			steps != 2 || len(flux.Files(".parquet")) != 3 {
			t.Errorf("want one run of two steps, got %d of %g in %v", len(runs), steps, flux.Files(""))
		}
		report := flux.Show(job)
		wantFluxCards(t, report, report.RankCount, "0 0 1 1")
	})
}

// fluxSignalCounter logs each signal that it gets. After a fatal one it lingers, to catch a second copy.
const fluxSignalCounter = `#!/usr/bin/env perl
use POSIX;
my ($log, $ending) = ("$ARGV[0].$ENV{FLUX_TASK_RANK}", 0);
sub note { open my $file, ">>", $log; print $file "@_ "; }
for my $name (qw(USR1 TERM ALRM)) {
	sigaction(eval "SIG$name", POSIX::SigAction->new(sub { note $name; $ending ||= $name ne "USR1" }));
}
note "up";
select undef, undef, undef, 0.05 until $ending;
select undef, undef, undef, 0.05 for 1 .. 20;
exit 3;
`

func TestFluxSignalsArriveOnce(t *testing.T) {
	inBothFluxForms(t, func(t *testing.T, flux *harness.Flux, wrapped fluxForm) {
		counter := flux.Write("counter", fluxSignalCounter)
		await := func(name, word string) {
			flux.Await(word, func() bool {
				return strings.Contains(flux.Read(name+".0"), word) && strings.Contains(flux.Read(name+".1"), word)
			})
		}
		start := func(name string) string {
			job := flux.Submit("submit",
				append([]string{"-N2", "-n2", "-g1", "-t", "10m"}, wrapped(counter, name)...)...)
			await(name, "up")
			return job
		}
		want := func(job, name, signals string) {
			flux.AwaitEnd(job)
			if first, second := flux.Read(name+".0"), flux.Read(name+".1"); first != signals || second != signals {
				t.Errorf("%s: the ranks saw %q and %q, want %q", name, first, second, signals)
			}
			if report := flux.Show(job); report.RankCount != 2 || len(report.GPUs) != 2 || report.ExitCode == nil ||
				*report.ExitCode != 3 {
				t.Errorf("%s: %+v", name, report)
			}
		}

		job := start("cancel")
		flux.Run("flux", "job", "kill", "-s", "USR1", job)
		await("cancel", "USR1")
		flux.Run("flux", "cancel", job)
		want(job, "cancel", "up USR1 TERM ")

		// The limit is cut only now, so that a slow start cannot run into it.
		submitted := time.Now()
		job = start("limit")
		flux.Await("Flux to take a limit that has not passed", func() bool {
			return flux.Try("flux", "update", job,
				fmt.Sprintf("duration=%.1f", time.Since(submitted).Seconds()+2)).Code == 0
		})
		want(job, "limit", "up ALRM ")
	})
}
