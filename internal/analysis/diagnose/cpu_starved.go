package diagnose

import (
	"fmt"
	"math"
	"strconv"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

const (
	// Cores are short if this many threads for each are ready to run, and at least minWaiting of them wait.
	overloaded, minWaiting = 1.4, 0.5
	// A thread or a set of cores is saturated from this share of the time.
	saturated = 0.9
	// A quota holds a job back if it is used up in this share of its periods.
	throttledShare = 0.25
	// Without GPUs, one busy thread is a finding only if a scheduler gave it this many cores.
	manyCores = 4
)

// cpuPool is the ranks of one step that share some cores.
type cpuPool struct {
	ranks             int
	allocated, usable float64
	used, ready       float64
}

type cpuPoolKey struct {
	node, step string
	pool       int64
}

func cpuPoolOf(h *series.Host) cpuPoolKey { return cpuPoolKey{h.Facts.Node, h.Facts.StepID, h.CPUPool} }

// cpuDemand is what a host and its pool asked of their cores while its GPUs waited.
type cpuDemand struct {
	*hostProfile
	used, waiting, busiest, throttled float64
	pool                              *cpuPool
}

func (c cpuDemand) ready() float64 { return c.used + orZero(c.waiting) }

// share is the host's part of its pool's cores.
func (c cpuDemand) share() float64 { return c.pool.allocated / float64(c.pool.ranks) }

// cores is the most that its pool can use at once.
func (p *cpuPool) cores() float64 {
	if p.usable > 0 {
		return min(p.allocated, p.usable)
	}
	return p.allocated
}

// cpuStarved finds hosts that lacked cores, or could use only one.
func (d *diagnosis) cpuStarved() {
	pools := map[cpuPoolKey]*cpuPool{}
	for _, h := range d.Hosts {
		if pools[cpuPoolOf(h)] == nil {
			pools[cpuPoolOf(h)] = &cpuPool{}
		}
		pool := pools[cpuPoolOf(h)]
		pool.ranks++
		pool.allocated, pool.usable = max(pool.allocated, h.CPUs), pool.usable+h.UsableCPUs
	}
	var demands []cpuDemand
	for _, h := range d.waitingHosts {
		c := cpuDemand{
			hostProfile: h, used: h.level(series.HostCPU), waiting: h.level(series.HostCPUWait),
			busiest: h.level(series.HostBusiest), throttled: h.level(series.HostThrottled),
			pool: pools[cpuPoolOf(h.Host)],
		}
		if series.Known(c.used) && h.CPUs > 0 {
			c.pool.used, c.pool.ready = c.pool.used+c.used, c.pool.ready+c.ready()
			demands = append(demands, c)
		}
	}
	var causes []hostCause
	for _, c := range demands {
		if cause := d.cpuCause(c); cause.detail != "" {
			cause.host, cause.severity = c.hostProfile, c.ready()/c.share()
			cause.figures = map[string]float64{
				"cpus_allocated": c.share(), "cpus_used": c.used, "threads_waiting": c.waiting,
				"throttled_pct": 100 * c.throttled, "busiest_thread_pct": 100 * c.busiest,
			}
			causes = append(causes, cause)
		}
	}
	d.reportCause(CPUStarved, "waited for CPU work", causes)
}

// cpuCause has no detail if the host had the cores that it needed.
func (d *diagnosis) cpuCause(c cpuDemand) hostCause {
	wanted := max(math.Ceil(c.ready()-0.2), math.Floor(c.share())+1)
	queued := c.waiting >= minWaiting
	switch {
	case c.throttled >= throttledShare:
		return hostCause{
			detail: fmt.Sprintf("was throttled in %s of the periods of its CPU limit of %s",
				percent(c.throttled), coresText(c.pool.allocated)),
			advice: d.askForCores(c, max(wanted, math.Ceil(2*c.share()))),
		}
	case queued && c.UsableCPUs > 0 && c.UsableCPUs <= c.share()/2 && c.ready() >= overloaded*c.UsableCPUs:
		return hostCause{
			detail: fmt.Sprintf("had %.1f threads ready to run, and was bound to %.0f of its %s",
				c.ready(), c.UsableCPUs, coresText(c.share())),
			advice: fmt.Sprintf("Let it use them all: give srun its own --cpus-per-task=%.0f, "+
				"and check --cpu-bind, OMP_PROC_BIND and taskset.", c.share()),
		}
	case queued && c.pool.ready >= overloaded*c.pool.cores(),
		queued && c.UsableCPUs > 0 && c.ready() >= overloaded*c.UsableCPUs:
		return hostCause{
			detail: fmt.Sprintf("had %.1f threads ready to run on %s, so they spent %s of their time waiting for one",
				c.ready(), coresText(c.share()), percent(c.waiting/c.ready())),
			advice: d.askForCores(c, wanted),
		}
	case c.isIOBound():
		return hostCause{} // what follows is weaker evidence
	default:
		return d.busyCause(c)
	}
}

// busyCause is for a host whose threads fit its cores. That is common, so it takes a symptom to be a finding.
func (d *diagnosis) busyCause(c cpuDemand) hostCause {
	isAlone := c.busiest >= saturated && c.ready() < c.busiest+0.5
	workers := "Move that work into more processes (DataLoader's num_workers), or onto the GPU."
	switch {
	case isAlone && len(c.gpus) == 0 && c.share() >= manyCores && d.job.Orchestrator == record.Slurm:
		workers = "Spread the work over more threads or processes, or ask for one core (#SBATCH --cpus-per-task=1)."
	case !c.hasSymptom:
		return hostCause{}
	}
	switch {
	case isAlone && c.level(series.HostWrite) >= busyIOMBps && c.hasSymptom:
		return hostCause{} // a checkpoint, which the stalls name
	case isAlone:
		if c.share() < 2 {
			workers += " " + d.askForCores(c, manyCores)
		}
		return hostCause{
			detail: fmt.Sprintf("had one saturated thread, busy %s of the time, and used %.1f of its %s",
				percent(c.busiest), c.used, coresText(c.share())),
			advice: workers,
		}
	case c.pool.used >= saturated*c.pool.cores():
		return hostCause{
			detail: fmt.Sprintf("used %.1f of its %s", c.used, coresText(c.share())),
			advice: "Add data-loader workers, and cores for them. " + d.askForCores(c, math.Ceil(2*c.share())),
		}
	case c.waiting >= max(minWaiting, c.used):
		return hostCause{
			detail: fmt.Sprintf("spent %s of its threads' time waiting for cores that other processes were using",
				percent(c.waiting/c.ready())),
			advice: "Give it cores of its own" + d.byScheduler(" (#SBATCH --exclusive).", " (flux run --exclusive).",
				fmt.Sprintf(" (resources.requests cpu: %.0f).", math.Ceil(c.ready())), ", or a quieter machine."),
		}
	default:
		return hostCause{}
	}
}

func (d *diagnosis) askForCores(c cpuDemand, count float64) string {
	slurm, kubernetes := "#SBATCH --cpus-per-task=%.0f", "resources.requests cpu: %.0f"
	if c.Facts.Source == record.SourceHook { // it sees the node, and not its tasks
		slurm = "#SBATCH --mincpus=%.0f"
	}
	if series.Known(c.throttled) {
		kubernetes = "resources.limits cpu: %.0f"
	}
	line := d.byScheduler(slurm, "flux run --cores-per-task=%.0f", kubernetes, "")
	if line == "" {
		return fmt.Sprintf("Give it %s (taskset, or a container's --cpus=%.0f).", coresText(count), count)
	}
	return fmt.Sprintf("Ask for %s (%s).", coresText(count), fmt.Sprintf(line, count))
}

func coresText(count float64) string {
	if count == math.Floor(count) {
		return text.Plural(int(count), "core")
	}
	return strconv.FormatFloat(count, 'g', 3, 64) + " cores"
}
