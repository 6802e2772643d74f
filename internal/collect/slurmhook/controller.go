package slurmhook

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
)

// controllerPatience keeps a busy controller from holding up a recording or an Epilog.
const controllerPatience = 1500 * time.Millisecond

// controller asks slurmctld about one job, through Slurm's own commands.
type controller struct {
	bin, job string
}

func (c controller) run(patience time.Duration, program string, args ...string) (string, error) {
	return slurmctl.Run([]string{c.bin}, patience, program, args...)
}

// describe gives squeue's fields for the job, or none if it has left the queue. Only the last may hold a "|".
func (c controller) describe(patience time.Duration, fields ...string) ([]string, error) {
	output, err := c.run(patience, "squeue", "--noheader", "--jobs", c.job, "--format", "%A|"+strings.Join(fields, "|"))
	if err != nil && !strings.Contains(err.Error(), "Invalid job id") {
		return nil, err
	}
	// An array's id selects all its elements.
	for line := range strings.SplitSeq(output, "\n") {
		if values := strings.SplitN(line, "|", 1+len(fields)); values[0] == c.job && len(values) == 1+len(fields) {
			return values[1:], nil
		}
	}
	return nil, nil
}

// missingVariables gives what a task is told but a Prolog is not.
func (c controller) missingVariables() (variables []string) {
	values, _ := c.describe(controllerPatience, "%F", "%K", "%a", "%j")
	if values == nil {
		return nil
	}
	if values[1] != "N/A" {
		variables = append(variables, "SLURM_ARRAY_JOB_ID="+values[0], "SLURM_ARRAY_TASK_ID="+values[1])
	}
	if values[2] != "(null)" {
		variables = append(variables, "SLURM_JOB_ACCOUNT="+values[2])
	}
	return append(variables, "SLURM_JOB_NAME="+values[3])
}

// nodeGres is empty if the controller does not answer.
func (c controller) nodeGres(node string) string {
	output, _ := c.run(controllerPatience, "scontrol", "show", "node", node)
	for line := range strings.Lines(output) {
		if gres, found := strings.CutPrefix(strings.TrimSpace(line), "Gres="); found {
			return gres
		}
	}
	return ""
}

// release is 22 for "slurm 22.05.8", and 0 if unknown.
func (c controller) release() (year int) {
	output, _ := c.run(controllerPatience, "scontrol", "--version")
	var name string
	_, _ = fmt.Sscanf(output, "%s %d.", &name, &year)
	return year
}

func (c controller) jobExists() (bool, error) {
	values, err := c.describe(time.Minute, "%T")
	return values != nil && values[0] != "PENDING", err
}

// hasStepHere looks for the job's slurmstepd, whose title is "slurmstepd: [JOB.STEP]".
func hasStepHere(job string) bool {
	processes, _ := procfs.AllProcs()
	return slices.ContainsFunc(processes, func(process procfs.Proc) bool {
		if name, _ := process.Comm(); name != "slurmstepd" {
			return false
		}
		status, err := process.NewStatus()
		title, _ := process.CmdLine()
		return err == nil && status.UIDs[0] == 0 && strings.Contains(strings.Join(title, " "), "["+job+".")
	})
}
