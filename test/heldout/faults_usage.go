package heldout

import "math"

// Faults in how a job uses the GPUs that it holds.

var (
	several      = needs{gpus: []int{2, 4, 4, 8}}
	ofUnusedGPUs = []string{lowUtilization, imbalance, oversized}
)

var unusedStories = []story{
	{
		"A program for one GPU is given several", needs{gpus: several.gpus, layout: rankPerNode},
		ofUnusedGPUs, func(r *run) {
			r.work.link = 0
			leaveUnused(r, 0, func(gpu int) bool { return gpu > 0 })
		},
	},
	{"One GPU of the allocation gets no process", needs{gpus: []int{4, 8, 16}}, ofUnusedGPUs, func(r *run) {
		leaveUnused(r, 0, only(r.anyGPU()))
	}},
	{"The program falls back to the CPU", needs{gpus: []int{1, 1, 2, 4}}, ofUnusedGPUs, func(r *run) {
		r.work.cpu = r.between(400, 1600)
		leaveUnused(r, 0, func(int) bool { return true })
	}},
	{
		"The framework takes memory on every GPU and computes on the first",
		needs{gpus: several.gpus, layout: rankPerNode}, ofUnusedGPUs, func(r *run) {
			r.work.link = 0
			leaveUnused(r, pick(r.dice, 450/r.card.memMiB, .75), func(gpu int) bool { return gpu > 0 })
		},
	},
	{"Only the first node does any work", needs{gpus: []int{4, 8, 16}, manyNodes: true}, ofUnusedGPUs, func(r *run) {
		leaveUnused(r, 0, func(gpu int) bool { return r.nodeOf(gpu) > 0 })
	}},
}

func leaveUnused(r *run, mem float64, unused func(gpu int) bool) {
	// With no start-up or shutdown, which would touch every GPU.
	began := r.ready
	r.ready, r.done = .01, r.length+1
	r.change(func(gpu int, t float64, l *load) {
		if t < began {
			*l = load{cpu: 95, read: 60}
		} else if unused(gpu) {
			*l = load{mem: mem, cpu: r.work.cpu / float64(r.gpus)}
		}
	})
}

func only(chosen int) func(gpu int) bool { return func(gpu int) bool { return gpu == chosen } }

func (r *run) anyNode() func(gpu int) bool {
	node := r.IntN(r.nodes())
	return func(gpu int) bool { return r.nodeOf(gpu) == node }
}

func (r *run) runAt(util float64) { r.work = r.work.scaled(util / r.work.util) }

var halfAnHour = needs{shortest: 30 * minute}

var lowUtilizationStories = []story{
	{"A large model is starved by a loader on one core", halfAnHour, []string{oversized}, func(r *run) {
		r.runAt(r.between(6, 21))
		r.work.cpu, r.noise = 100, r.between(.1, .35)
	}},
	{"A large model is starved by slow storage", halfAnHour, []string{oversized}, func(r *run) {
		r.runAt(r.between(4, 18))
		r.work.cpu, r.noise = r.between(10, 40), r.between(.2, .5)
	}},
	{
		"A server holds a large model for few, irregular requests", halfAnHour,
		[]string{oversized, periodicStalls}, func(r *run) {
			busy, period := r.work, r.between(4, 25)
			r.work = r.work.waiting(8, 0, 0)
			r.every(period, period*r.between(.06, .18), .8, busy)
		},
	},
	{
		"Most of each step runs on the CPU, more at some times than others", halfAnHour,
		[]string{oversized}, func(r *run) {
			r.runAt(r.between(9, 20))
			r.work.cpu = r.between(400, 1200)
			a, b := r.between(50, 200), r.between(300, 700)
			r.change(func(_ int, t float64, l *load) { *l = l.scaled(1 + .25*math.Sin(t/a) + .2*math.Sin(t/b)) })
		},
	},
}

var imbalanceStories = []story{
	{
		"One rank has far more work, and the rest spin while they wait for it",
		needs{card: ownPower, gpus: []int{4, 8, 16}}, nil, func(r *run) {
			r.work.util = 100
			straggler, share := r.anyGPU(), r.between(.35, .62)
			r.change(func(gpu int, _ float64, l *load) {
				if gpu != straggler {
					*l = l.diluted(share)
				}
			})
		},
	},
	{
		"One rank has far less work, and spins while it waits for the rest", needs{card: ownPower, gpus: []int{4, 8}},
		nil, func(r *run) {
			r.work.util = 100
			light, share := r.anyGPU(), r.between(.25, .55)
			r.change(func(gpu int, _ float64, l *load) {
				if gpu == light {
					*l = l.diluted(share)
				}
			})
		},
	},
	{
		"One rank is short of data and often idle, and the rest spin while they wait for it",
		needs{gpus: []int{4, 8, 16}}, nil, func(r *run) {
			starved, share := r.anyGPU(), r.between(.4, .65)
			r.change(func(gpu int, _ float64, l *load) {
				*l = l.scaled(share)
				if gpu != starved {
					l.util, l.power, l.sm = 100, l.power+.04, l.sm+5
				}
			})
		},
	},
	{
		"The first GPU does most of the work, and the rest idle between their parts", several,
		[]string{lowUtilization, oversized}, func(r *run) {
			share := r.between(.3, .55)
			r.change(func(gpu int, _ float64, l *load) {
				if gpu > 0 {
					*l = l.scaled(share)
					l.mem *= .6
				}
			})
		},
	},
	{
		"One card runs at a low clock and holds up the rest", needs{card: ownPower, gpus: []int{4, 8, 16}},
		[]string{throttled}, func(r *run) {
			slow, clock := r.anyGPU(), r.between(.45, .7)
			r.work.util = 100
			r.change(func(gpu int, _ float64, l *load) {
				if gpu == slow {
					l.clock, l.power = clock, l.power*clock*clock
				} else {
					*l = l.diluted(clock)
				}
			})
		},
	},
}

var memoryStories = []story{
	{"Memory leaks until the job fails", needs{}, nil, func(r *run) {
		leak(r, r.between(.99, .999))
		r.fail(1)
	}},
	{"Memory runs close to full, and one large batch fails the job", needs{}, nil, func(r *run) {
		r.work.mem = r.between(.93, .97)
		full, from := r.anyGPU(), r.length-r.between(2, 5)*r.interval
		r.change(func(gpu int, t float64, l *load) {
			if gpu == full && t > from {
				l.mem = .997
			}
		})
		r.fail(1)
	}},
	{
		"Memory is full, and the allocator keeps freeing its cache to go on", needs{},
		[]string{periodicStalls}, func(r *run) {
			r.work.mem = r.between(.985, .998)
			freeing := r.work.scaled(.4)
			freeing.mem = r.between(.8, .92)
			period := r.interval * r.between(8, 25)
			r.every(period, period*.12, .6, freeing)
		},
	},
	{"Memory leaks, and the job ends just before it would run out", needs{shortest: hour}, nil, func(r *run) {
		leak(r, r.between(.98, .997))
		r.done = r.length + 1
	}},
}

func leak(r *run, to float64) {
	r.work.mem = r.between(.35, .75)
	r.change(func(_ int, t float64, l *load) { l.mem += (to - l.mem) * min(1, t/r.length) })
}
