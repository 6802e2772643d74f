package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
)

// A probe is this program run again to call the driver. It prints each check as a line of JSON, as soon as it has it.
func probeCommand() *cli.Command {
	return &cli.Command{
		Name: "probe", Hidden: true, Flags: []cli.Flag{&cli.DurationFlag{Name: "for"}},
		Action: func(c *cli.Context) error {
			switch c.Args().First() {
			case "calls":
				return probeCalls(c.Duration("for"))
			case "gpm":
				return probeGPM()
			case "readings":
				return probeReadings(c.Duration("for"))
			default:
				return cmdline.Usagef("no such probe: %q", c.Args().First())
			}
		},
	}
}

func emit(checks ...Check) {
	for _, check := range checks {
		encoded, err := json.Marshal(check)
		if err != nil { // a figure is not a number, as the detail shows
			encoded, _ = json.Marshal(check.with(nil))
		}
		fmt.Printf("%s\n", encoded)
	}
}

// trace goes to the probe's log. The last line there is quoted if the probe dies.
func trace(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *survey) probe(ctx context.Context, log, name string, length time.Duration) (checks []Check) {
	output, err := s.run(ctx, log, s.self, "probe", "--for", length.String(), name)
	for line := range strings.Lines(output) {
		var check Check
		if json.Unmarshal([]byte(line), &check) == nil && check.Status != "" {
			checks = append(checks, check)
		}
	}
	if err != nil {
		checks = append(checks, checkf(fail, "the probe", "%v", err))
	}
	return checks
}
