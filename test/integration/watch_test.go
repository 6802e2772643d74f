//go:build integration

package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestWatchInTmux(t *testing.T) {
	t.Parallel()
	lab := harness.New(t, "cards 8 h100\nphase 0-4,6,7 1 util=97 mem_util=54 power=640 mem=68400 noise=3\n").
		With("CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7", "GPUWRAP_INTERVAL=200ms",
			"GPUWRAP_REPORT_CONFIG=report.conf", "SHELL=/bin/sh")
	lab.Write("report.conf", "min_run = 1s\n")
	command := []string{harness.Tool(t, "", "tmux"), "-u", "-S", lab.Path("tmux"), "-f", "/dev/null"}
	tmux := func(args ...string) string { return lab.Run(append(command, args...)...).Stdout }
	see := func(pattern string) (screen string) {
		defer func() { t.Log("\n" + screen) }()
		lab.Await(pattern, func() bool {
			screen = tmux("capture-pane", "-p")
			return regexp.MustCompile(pattern).MatchString(screen)
		})
		return screen
	}
	lab.Start("gpuwrap", "--run", "train\x1b[2J", "--", "sh", "-c", harness.Until("stop"))
	lab.AwaitRows(16, "true")
	tmux("new-session", "-d", "-x", "100", "-y", "24", "sh")
	t.Cleanup(func() { lab.Try(append(command, "kill-server")...) })
	watch := func() { tmux("send-keys", "clear; gpureport watch --refresh 200ms; echo status $?", "Enter") }

	watch()
	screen := see(`(?s)unused_gpu: .*HISTORY\n[^\n]*:5 [^\n]* low utilization.*q quits`)
	if strings.Count(screen, "°C") != 8 || !strings.Contains(screen, "(train") {
		t.Errorf("want the run's name and 8 GPUs:\n%s", screen)
	}
	tmux("resize-window", "-x", "50", "-y", "14")
	see(`(?s)[▇█]{5}▁[▇█]{2}\n.* of 8 GPUs`)
	tmux("send-keys", "q")
	if screen := see("status 0"); strings.Contains(screen, "UTIL") {
		t.Errorf("the screen was not given back:\n%s", screen)
	}

	watch()
	see("UTIL")
	tmux("send-keys", "C-c")
	see("status 130")

	watch()
	see("UTIL")
	lab.Write("stop", "")
	see(`(?s)has ended.*status 0`)
}
