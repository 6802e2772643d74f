package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/table"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

var nowColumns = []column{
	{title: "RUN"}, {title: "JOB", hideEmpty: true, dropOrder: 3}, {title: "NAME", flexible: true, dropOrder: 1},
	{title: "USER", flexible: true}, {title: "STATUS"}, {title: "FOR", right: true}, {title: "GPUS", right: true},
	{title: "GPU-H", right: true}, {title: "NODES", flexible: true, dropOrder: 2},
}

var statusTones = map[report.Status]tone{
	report.Hung: red, report.Idle: red, report.PartlyIdle: yellow, report.Working: green,
}

// Now prints the running jobs. Text leaves out those that work, unless all are asked for.
func Now(out Output, running []report.Present) error {
	return write(out, running, func() table.Table { return table.Of(running) }, func(p *page) {
		p.paragraph("", plain, countStatuses(running))
		g := &grid{columns: nowColumns}
		for _, job := range running {
			if job.Status == report.Working && !p.All {
				continue
			}
			g.add(say(job.RunID), say(orEmpty(job.JobID)), say(orEmpty(job.Name)), say(job.User),
				cell{statusWords(job.Status), statusTones[job.Status]}, known(job.StoppedS, text.Duration),
				say(fmt.Sprintf("%d of %d", job.StoppedGPUs, job.HeldGPUs)), say(text.Hours(job.StoppedGPUSeconds)),
				say(strings.Join(job.Nodes, ",")))
		}
		if len(g.rows) == 0 {
			return
		}
		p.blank()
		p.grid(g)
		p.more(len(running)-len(g.rows), "job")
		p.blank()
		p.paragraph("", dim, "GPUS and GPU-H count only the idle or hung GPUs. For the cause: gpureport show RUN")
	})
}

func statusWords(status report.Status) string { return strings.ReplaceAll(string(status), "_", " ") }

func countStatuses(running []report.Present) string {
	counts, gpus := map[report.Status]int{}, 0
	for _, job := range running {
		counts[job.Status]++
		gpus += job.HeldGPUs
	}
	var parts []string
	for _, status := range report.Statuses {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", statusWords(status)))
		}
	}
	return fmt.Sprintf("%s running on %s: %s", text.Plural(len(running), "job"), text.Plural(gpus, "GPU"),
		cmp.Or(joined(parts...), "nothing is idle or hung"))
}
