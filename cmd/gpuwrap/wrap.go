package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/collect/ending"
	"github.com/gpuwrap/gpuwrap/internal/collect/recorder"
	"github.com/gpuwrap/gpuwrap/internal/collect/supervise"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/cupti"
	"github.com/gpuwrap/gpuwrap/internal/sampler/marks"
)

// The variables are named by hand: the library would make a bad one an error, and it must only warn.
func dirFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "dir", Usage: "the `DIR` for recordings (the store), which every node should see [$GPUWRAP_DIR]",
		DefaultText: "~/.local/share/gpuwrap",
	}
}

func envFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "env", Usage: "force the `SYSTEM`: auto, slurm, flux, k8s or standalone [$GPUWRAP_ENV]",
		DefaultText: "auto",
	}
}

func wrapFlags() []cli.Flag {
	return []cli.Flag{
		dirFlag(),
		&cli.StringFlag{
			Name:  "run",
			Usage: "a `NAME` for the run; with no scheduler, ranks with one name are one run [$GPUWRAP_RUN]",
		},
		&cli.StringFlag{
			Name: "interval", Usage: "the `TIME` between samples, from 20ms [$GPUWRAP_INTERVAL]", DefaultText: "1s",
		},
		envFlag(),
		&cli.StringSliceFlag{
			Name: "label", Usage: "a `KEY=VALUE` to keep with the run; repeatable [$GPUWRAP_LABEL]", KeepSpace: true,
		},
		&cli.BoolFlag{
			Name: "quiet", Usage: "print nothing unless the store fails [$GPUWRAP_QUIET]", DisableDefaultText: true,
		},
		&cli.StringFlag{
			Name: "spool", Usage: "a node-local `DIR` for when the store fails [$GPUWRAP_SPOOL]",
			DefaultText: "$TMPDIR or /var/tmp",
		},
		&cli.StringFlag{
			Name:        "trace",
			Usage:       "trace CUDA kernels for a `WINDOW/PERIOD`, such as 10s/10m [$GPUWRAP_TRACE]",
			DefaultText: "off",
		},
		&cli.StringFlag{
			Name:        "on-idle",
			Usage:       "`STEPS` for when every GPU is idle, such as 30m:warn,45m:usr1,60m:term [$GPUWRAP_ON_IDLE]",
			DefaultText: "off",
		},
		&cli.StringFlag{
			Name:        "on-hang",
			Usage:       "`STEPS` for when the job hangs; after term, gpuwrap exits with 123 [$GPUWRAP_ON_HANG]",
			DefaultText: "off",
		},
		&cli.StringFlag{
			Name:        "on-no-progress",
			Usage:       "`STEPS` for when the job stops reporting work [$GPUWRAP_ON_NO_PROGRESS]",
			DefaultText: "off",
		},
		&cli.BoolFlag{
			Name: "guard-dry-run", Usage: "report and notify of each step, but send no signal [$GPUWRAP_GUARD_DRY_RUN]",
			DisableDefaultText: true,
		},
		&cli.StringFlag{
			Name: "guard-grace", Usage: "the `TIME` between the guard's TERM and its KILL [$GPUWRAP_GUARD_GRACE]",
			DefaultText: "30s",
		},
		&cli.StringFlag{
			Name:  "notify",
			Usage: "a shell `COMMAND` to run at each step, with the finding as JSON on stdin [$GPUWRAP_NOTIFY]",
		},
	}
}

// checkFlags returns the labels, and the other flags as the variables that they override.
func checkFlags(c *cli.Context) (overrides []string, labels map[string]string, err error) {
	var checked config.Settings
	for _, name := range config.Names {
		flag := strings.ReplaceAll(name, "_", "-")
		if !c.IsSet(flag) {
			continue
		}
		values := c.StringSlice(flag)
		if name != "label" {
			values = []string{fmt.Sprint(c.Value(flag))}
			overrides = append(overrides, config.Variable(name)+"="+values[0])
		}
		for _, value := range values {
			if err := checked.Set(name, value); err != nil {
				return nil, nil, cmdline.Usagef("--%s %q: %w", flag, value, err)
			}
		}
	}
	return overrides, checked.Labels, nil
}

// wrap returns a status if the job was started.
func wrap(c *cli.Context, command []string) (*supervise.Status, error) {
	if c.NArg() > 0 {
		return nil, cmdline.Usagef("%q is not a flag; the command goes after --", c.Args().First())
	}
	overrides, labels, err := checkFlags(c)
	if err != nil {
		return nil, err
	}
	if len(command) == 0 {
		return nil, cmdline.Usagef("no command after --. Usage: gpuwrap [FLAGS] -- COMMAND [ARG...]")
	}
	plan := recorder.Plan{
		RecordingID: strings.ToLower(rand.Text()[:16]), Command: command, Labels: labels, WrapperPID: os.Getpid(),
	}
	early, known := earlySettings(overrides)
	guard := early.Guard
	if guard.Enabled() && !guard.DryRun || !known {
		supervise.AdoptOrphans()
	}
	plan.Guard, plan.StderrSize = guard, ending.StderrSize()
	collector := marks.NewCollector(mayChangeUser(command))
	if early.Trace.Window > 0 {
		plan.Trace = cupti.Prepare(early.Trace, command)
		defer plan.Trace.Remove()
	}
	plan.Anchor, plan.MarksPath = clock.Start(), collector.Path
	job, err := supervise.Start(append(plan.Trace.Variables(), marks.Variable+"="+collector.Path)...)
	if err != nil {
		collector.Close()
		return nil, err
	}
	plan.JobPID, plan.Job = job.PID, job
	client := recorder.Launch(plan, overrides, collector.Log)
	job.OnStopRequest(client.NoteStop)
	go collector.Run()
	status := job.Wait()
	end := record.End{At: plan.Anchor.Now(), ExitCode: new(status.Code), Signal: int(status.Signal)}
	collector.Close()
	if collector.Dropped() {
		client.Warn("marks were not recorded, since /dev/shm, /tmp and /var/tmp had no room for them")
	}
	end, byGuard := client.Guarded(end)
	if byGuard {
		status = supervise.Status{Code: *end.ExitCode}
	}
	if pid := client.Finish(end); pid != 0 {
		supervise.ReapFor(pid, 100*time.Millisecond)
	}
	return &status, nil
}
