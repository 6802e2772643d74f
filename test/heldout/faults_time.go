package heldout

import "syscall"

// Faults that take a stretch of the run's time.

var (
	longEnough  = needs{shortest: 40 * minute}
	lowersUsage = []string{lowUtilization}
)

var slowStartStories = []story{
	{"Data is copied to the node before the GPUs are touched", longEnough, lowersUsage, func(r *run) {
		delay(r, load{cpu: r.between(15, 60), read: r.between(80, 500), write: r.between(80, 500)})
	}},
	{"The model is loaded, then waits while the data is prepared on the CPU", longEnough, lowersUsage, func(r *run) {
		delay(r, load{mem: r.work.mem * .4, cpu: r.between(100, 800), read: 20})
	}},
	{"A long compilation, with brief trial kernels, comes before the work", longEnough, lowersUsage, func(r *run) {
		compiling := load{mem: r.work.mem * .3, cpu: r.between(100, 400)}
		until := delay(r, compiling)
		for range 2 + r.IntN(4) {
			at := r.between(.1, .9) * until
			r.during(at, at+r.between(1, 6), r.work.scaled(r.between(.1, .5)))
		}
	}},
	{"The job waits for something outside it before it begins", longEnough, lowersUsage, func(r *run) {
		delay(r, load{cpu: 1})
	}},
}

func delay(r *run, with load) (until float64) {
	until = r.atLeast(12*minute, .15, .55)
	r.ready = 1
	r.during(0, until, with)
	return until
}

var idleTailStories = []story{
	{"The work ends and the job sits until its time limit", longEnough, lowersUsage, func(r *run) {
		linger(r, load{cpu: 0})
		r.kill(syscall.SIGTERM)
	}},
	{"The work ends with a long stage on the CPU", longEnough, lowersUsage, func(r *run) {
		linger(r, r.work.waiting(r.between(100, 600), 30, 10))
	}},
	{
		"The program stops launching work but never exits, and is cancelled", longEnough,
		[]string{lowUtilization, hang}, func(r *run) {
			linger(r, r.work.waiting(1, 0, 0))
			r.kill(pick(r.dice, syscall.SIGTERM, syscall.SIGINT, syscall.SIGKILL))
		},
	},
	{"The GPUs are freed and held through a long upload of results", longEnough, lowersUsage, func(r *run) {
		linger(r, load{cpu: 25, read: r.between(20, 150), write: r.between(20, 150)})
	}},
}

func linger(r *run, with load) {
	r.done = r.length + 1
	r.during(r.length-r.atLeast(12*minute, .15, .6), r.done, with)
}

var stallStories = []story{
	{
		"The GPUs wait at regular times while the loader reads", needs{shortest: 20 * minute, longest: 6 * hour},
		lowersUsage, func(r *run) {
			stall(r, 20, .1, r.work.waiting(40, r.between(300, 1200), 0))
		},
	},
	{"The GPUs wait at regular times for batches from the CPU", needs{longest: 3 * hour}, lowersUsage, func(r *run) {
		stall(r, 8, .08, r.work.waiting(r.work.cpu*r.between(2, 4), r.work.read, 0))
	}},
	{"Slow checkpoints are written far too often", needs{shortest: 90 * minute}, lowersUsage, func(r *run) {
		stall(r, 100, .02, r.work.waiting(60, 0, r.between(100, 600)))
	}},
	{
		"The GPUs fall nearly idle at regular times, with nothing on the host to explain it",
		needs{shortest: 30 * minute}, lowersUsage, func(r *run) {
			trickle := r.work.scaled(r.between(0, .05))
			trickle.cpu, trickle.read = 5, 0
			stall(r, 25, .05, trickle)
		},
	},
}

// stall keeps each stall long enough for the interval to show it, and leaves room for several.
func stall(r *run, shortest, jitter float64, with load) {
	cost := r.between(.17, .45)
	period := min(r.length/8, max(shortest, 3*r.interval)*r.between(1, 2.5)/cost)
	r.every(period, max(period*cost, 2.5*r.interval), jitter, with)
}

var hangStories = []story{
	{"One rank stops, and the others spin in a collective until the time limit",
		needs{gpus: []int{4, 8, 16}, shortest: 40 * minute}, []string{imbalance, idleTail}, func(r *run) {
			from := r.length - r.atLeast(15*minute, .15, .7)
			r.during(from, r.length, r.spinning())
			culprit, since := r.anyGPU(), from-r.between(1, 3)*r.interval
			r.change(func(gpu int, t float64, l *load) {
				if gpu == culprit && t >= since {
					*l = r.work.waiting(2, 0, 0)
				}
			})
			r.kill(syscall.SIGTERM)
		}},
	{
		"Every rank spins in a collective until the job is cancelled",
		needs{gpus: []int{2, 4, 8, 16}, shortest: 40 * minute}, nil, func(r *run) {
			r.during(r.length-r.atLeast(15*minute, .15, .75), r.length, r.spinning())
			r.kill(pick(r.dice, syscall.SIGTERM, syscall.SIGKILL))
		},
	},
	{
		"Every rank spins until a watchdog aborts the job",
		needs{gpus: []int{2, 4, 8, 16}, shortest: 50 * minute, longest: 4 * hour}, nil, func(r *run) {
			r.during(r.length-pick(r.dice, 10*minute, 30*minute, 30*minute)-20, r.length, r.spinning())
			r.kill(syscall.SIGABRT)
		},
	},
	{"A kernel never returns", needs{gpus: []int{1}, shortest: 40 * minute}, nil, func(r *run) {
		r.during(r.length-r.atLeast(20*minute, .2, .7), r.length, r.spinning())
		r.kill(syscall.SIGTERM)
	}},
	{"Every rank spins through a long network outage, then work resumes",
		needs{gpus: []int{8, 16}, manyNodes: true, shortest: 90 * minute}, nil, func(r *run) {
			from := r.share(.2, .5)
			r.during(from, from+r.atLeast(25*minute, .15, .35), r.spinning())
		}},
}

func (r *run) spinning() load {
	return load{
		util: 100, sm: r.between(1, 14), power: r.between(.02, .11), mem: r.work.mem,
		cpu: r.between(100, 200), flat: true,
	}
}
