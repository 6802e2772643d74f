package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// JSON is the report for programs.
func (r *Report) JSON() string {
	encoded, _ := json.MarshalIndent(r, "", "  ") // it holds only strings and finite numbers
	return string(encoded) + "\n"
}

// Text is the report for people.
func (r *Report) Text() string {
	var out strings.Builder
	entry := func(label, value string) {
		out.WriteString(text.Hang(fmt.Sprintf("%-13s", label), text.Printable(value), 80))
	}
	if !r.hooksOnly {
		r.describeJob(entry)
	}
	if r.Hooks != nil {
		for _, line := range r.Hooks.describe() {
			entry(line[0], line[1])
		}
	}
	out.WriteString("\n")
	if len(r.Problems) == 0 {
		out.WriteString("No problems found.\n")
	}
	for _, problem := range r.Problems {
		entry(problem.Severity, problem.Message)
		entry("", problem.Advice)
	}
	return out.String()
}

func (r *Report) describeJob(entry func(label, value string)) {
	entry("Environment", r.environment())
	entry("GPUs", fmt.Sprintf("%d (%s)", len(r.GPUs), r.Choice.Reason))
	previous := ""
	for _, g := range r.GPUs {
		entry(fmt.Sprintf("  GPU %d", g.Index), g.Name+", "+g.UUID+", "+standing(g))
		working, missing := sensorNames(g.Sensors, true), sensorNames(g.Sensors, false)
		if working != previous {
			entry("    works", cmp.Or(working, "nothing"))
			entry("    NULL", cmp.Or(missing, "nothing"))
		}
		previous = working
	}
	if r.TickMS != nil {
		entry("One sample",
			fmt.Sprintf("%s ms in the driver, every %s", text.Number(*r.TickMS), text.Duration(r.IntervalS)))
	}
	entry("Store", r.Store.describe())
}

func (r *Report) environment() string {
	task := r.Environment
	parts := []string{string(task.Orchestrator)}
	for _, part := range [][2]string{
		{"job", task.JobID}, {"step", task.StepID}, {"launcher", task.Launcher}, {"pod", task.PodName},
		{"node", task.Node},
	} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	if task.WorldSize > 0 {
		parts = append(parts, fmt.Sprintf("rank %d of %d", task.TaskRank, task.WorldSize))
	}
	return strings.Join(parts, ", ")
}

func standing(g GPU) string {
	standing := "merely visible"
	if g.Allocated {
		standing = "allocated"
	}
	if g.Sharing != "" {
		standing += ", shared (" + g.Sharing + ")"
	}
	return standing
}

func sensorNames(sensors []Sensor, working bool) string {
	var names []string
	for _, sensor := range sensors {
		if (sensor.Status == statusOK) == working {
			names = append(names, sensor.Name)
		}
	}
	return strings.Join(names, ", ")
}

func (s Store) describe() string {
	access, reach := "not writable", "may or may not be shared"
	if s.Writable {
		access = "writable"
	}
	if s.Shared != nil && *s.Shared {
		reach = "looks shared"
	} else if s.Shared != nil {
		reach = "looks local to this node"
	}
	return fmt.Sprintf("%s: %s, %s (%s)", s.Dir, access, reach, cmp.Or(s.Filesystem, "unknown file system"))
}
