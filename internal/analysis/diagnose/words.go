package diagnose

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const maxNamed = 3

// Place names a GPU as "node7 GPU 2 (rank 30)".
func Place(node string, number int, ranks []int) string {
	place := strings.TrimSpace(fmt.Sprintf("%s GPU %d", node, number))
	if len(ranks) == 1 {
		place += fmt.Sprintf(" (rank %d)", ranks[0])
	}
	return place
}

func (p *profile) place() string { return Place(p.Node, p.Number, p.Ranks) }

// who is the subject of a sentence about some of the GPUs.
func (d *diagnosis) who(gpus []*profile) string {
	var places []string
	for _, p := range gpus[:min(len(gpus), maxNamed)] {
		places = append(places, p.place())
	}
	switch count := len(gpus); {
	case count == 1:
		return places[0]
	case count == 2 && len(d.gpus) == 2:
		return "Both GPUs"
	case count == len(d.gpus):
		return "All " + text.Plural(count, "GPU")
	case count <= maxNamed:
		return strings.Join(places[:count-1], ", ") + " and " + places[count-1]
	default:
		return fmt.Sprintf("%s of %s (%s, …)", text.Thousands(int64(count)), text.Plural(len(d.gpus), "GPU"),
			strings.Join(places[:2], ", "))
	}
}

// offset is when a bucket begins, as the events give times.
func (d *diagnosis) offset(bucket int) string { return d.offsetAt(d.Time(bucket)) }

func (d *diagnosis) offsetAt(at record.Time) string {
	if at <= d.Start {
		return "the start"
	}
	return "+" + text.Duration(at.Sub(d.Start).Round(time.Millisecond).Seconds())
}

func nodesOf(gpus []*profile) []string {
	var nodes []string
	for _, p := range gpus {
		nodes = append(nodes, p.Node)
	}
	slices.SortFunc(nodes, text.CompareNaturally)
	return slices.Compact(nodes)
}

// request is how this job would ask for so many GPUs, on as few nodes as hold them.
func (d *diagnosis) request(count int) string {
	perNode := map[string]int{}
	most := 1
	for _, p := range d.gpus {
		perNode[p.Node]++
		most = max(most, perNode[p.Node])
	}
	nodes := (count + most - 1) / most
	each := (count + nodes - 1) / nodes
	switch {
	case d.job.Orchestrator == record.Slurm && len(perNode) == 1:
		return fmt.Sprintf("#SBATCH --gres=gpu:%d", count)
	case d.job.Orchestrator == record.Slurm && nodes*each == count:
		return fmt.Sprintf("#SBATCH --nodes=%d --gres=gpu:%d", nodes, each)
	case d.job.Orchestrator == record.Slurm:
		return fmt.Sprintf("#SBATCH --gpus=%d", count)
	case d.job.Orchestrator == record.Flux:
		return fmt.Sprintf("flux run -n%d --gpus-per-task=1", count)
	case d.job.Orchestrator == record.Kubernetes && d.job.Ranks <= 1:
		return fmt.Sprintf("resources.limits %s: %d", d.resource(), count)
	case d.job.Orchestrator == record.Kubernetes:
		// A job's pods are alike, so their size must divide the count.
		each = max(1, min(count, len(d.gpus)/d.job.Ranks))
		for count%each != 0 {
			each--
		}
		return fmt.Sprintf("%s with resources.limits %s: %d", text.Plural(count/each, "pod"), d.resource(), each)
	case nodes == 1:
		return d.visibleDevices(count)
	default:
		return "on " + text.Plural(nodes, "node")
	}
}

func (d *diagnosis) resource() string {
	if strings.EqualFold(d.gpus[0].Vendor, "amd") {
		return "amd.com/gpu"
	}
	return "nvidia.com/gpu"
}

// visibleDevices prefers the GPUs that did the work.
func (d *diagnosis) visibleDevices(count int) string {
	var numbers []string
	for _, p := range slices.Concat(d.used, d.gpus) {
		number := fmt.Sprint(p.Number)
		if len(numbers) < count && !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	variable := "CUDA_VISIBLE_DEVICES="
	if strings.EqualFold(d.gpus[0].Vendor, "amd") {
		variable = "ROCR_VISIBLE_DEVICES="
	}
	return variable + strings.Join(numbers, ",")
}

// avoid is the advice to keep off some GPUs' nodes.
func (d *diagnosis) avoid(gpus []*profile) string {
	const most = 16
	nodes := nodesOf(gpus)
	list := strings.Join(nodes[:min(len(nodes), most)], ",")
	switch d.job.Orchestrator {
	case record.Slurm:
		return "resubmit with #SBATCH --exclude=" + text.ShellJoin(list)
	case record.Flux:
		return "resubmit with flux run --requires=" + text.ShellJoin("-host:"+list)
	case record.Kubernetes:
		return "give the pod a node affinity of kubernetes.io/hostname NotIn [" + list + "]"
	default:
		return "use another card meanwhile"
	}
}

// moreCores is how this job would ask for twice the cores that it kept busy.
func (d *diagnosis) moreCores(cpuPct float64) string {
	if !series.Known(cpuPct) { // any number might be fewer than it has
		return d.byScheduler(" (#SBATCH --cpus-per-task)", " (flux run --cores-per-task)",
			" (resources.requests cpu)", "")
	}
	cores := max(4, 2*int(math.Round(cpuPct/100)))
	switch d.job.Orchestrator {
	case record.Slurm:
		return fmt.Sprintf(" (#SBATCH --cpus-per-task=%d)", cores)
	case record.Flux:
		return fmt.Sprintf(" (flux run --cores-per-task=%d)", cores)
	case record.Kubernetes:
		return fmt.Sprintf(" (resources.requests cpu: %d)", cores)
	default:
		return ""
	}
}

// byScheduler picks the wording for the job's scheduler.
func (d *diagnosis) byScheduler(slurm, flux, kubernetes, other string) string {
	switch d.job.Orchestrator {
	case record.Slurm:
		return slurm
	case record.Flux:
		return flux
	case record.Kubernetes:
		return kubernetes
	default:
		return other
	}
}

// cancel is the command that ends the job.
func (d *diagnosis) cancel() string {
	id := text.ShellJoin(d.job.JobID)
	if d.job.JobID != "" {
		return d.byScheduler(" (scancel "+id+")", " (flux cancel "+id+")", " (kubectl delete job)", "")
	}
	return ""
}

func percent(share float64) string { return text.Percent(100 * share) }
