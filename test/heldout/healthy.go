package heldout

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var healthyStories = []story{
	{text: "Steady training", apply: func(*run) {}},
	{text: "Training with lighter evaluation phases", needs: needs{shortest: 30 * minute}, apply: evaluations},
	{text: "Training that pauses briefly for checkpoints", needs: needs{shortest: hour}, apply: checkpoints},
	{text: "Memory-bound work, always busy at low power", apply: func(r *run) { r.work = r.memoryBound() }},
	{text: "Dense work at the default power limit", apply: func(r *run) {
		r.work.util, r.work.sm, r.work.tensor, r.work.power = pick(r.dice, 99.0, 100), r.between(88, 97),
			r.between(55, 80), 1
		r.work.reasons, r.work.clock = reasonPowerCap, r.between(.78, .96)
	}},
	{text: "A few minutes of start-up before hours of work", needs: needs{shortest: 2 * hour}, apply: func(r *run) {
		r.ready = r.between(2*minute, min(5*minute, .03*r.length))
	}},
	{
		text: "A final save of a minute or two after hours of work", needs: needs{shortest: 2 * hour},
		apply: func(r *run) {
			r.done = r.length - r.between(minute, 2.5*minute)
		},
	},
	{text: "A server that reserves most of the memory at once, under a varying load", apply: func(r *run) {
		r.work.mem = r.between(.88, .92)
		a, b := r.between(40, 200), r.between(310, 900)
		r.change(func(_ int, t float64, l *load) { *l = l.scaled(.85 + .08*math.Sin(t/a) + .07*math.Sin(t/b)) })
	}},
	{text: "Training in which rank 0 does a little more", needs: needs{gpus: []int{2, 4, 8, 16}}, apply: func(r *run) {
		r.work.mem = min(r.work.mem, .8)
		others := r.between(.93, .98)
		r.change(func(gpu int, _ float64, l *load) {
			if gpu == 0 {
				l.mem, l.cpu = l.mem+.06, l.cpu+60
			} else {
				*l = l.diluted(others)
			}
		})
	}},
	{
		text: "Training with a stray corrected memory error", needs: needs{card: hasECC, shortest: hour},
		apply: func(r *run) {
			r.incidents = []incident{
				{
					gpu: r.anyGPU(), at: r.share(.1, .9),
					counts: map[record.Metric]float64{record.ECCCorrected: pick(r.dice, 1.0, 2)},
				},
			}
		},
	},
	{
		text: "A compute-bound stage followed by a memory-bound one", needs: needs{shortest: 40 * minute},
		apply: func(r *run) {
			r.during(r.share(.35, .7), r.length, r.memoryBound())
		},
	},
	{text: "Training with a tick or two missed", needs: needs{shortest: hour}, apply: func(r *run) {
		from := r.share(.2, .8)
		r.outages = []outage{
			{r.anyNode(), from, from + max(r.interval, min(2*r.interval, .003*r.length)), driverSilent},
		}
	}},
	{text: "A simulation that fills the GPU's cores and little of its memory", apply: func(r *run) {
		r.work.util, r.work.sm, r.work.tensor, r.work.mem = r.between(90, 99), r.between(75, 90), 0, r.between(.03, .12)
	}},
	{text: "Training on warm cards that keep their clocks", apply: func(r *run) { r.work.tempC = r.between(76, 81) }},
	{text: "Training with both evaluations and checkpoints", needs: needs{shortest: 2 * hour}, apply: func(r *run) {
		evaluations(r)
		checkpoints(r)
	}},
	{
		text:  "A job that keeps a MIG slice busy",
		needs: needs{card: hasMIG, gpus: []int{1}, orchestrator: record.Slurm}, apply: func(r *run) {
			r.slice, r.card.name = true, r.card.name+" MIG 3g"
			r.card.memMiB, r.card.reservedMiB = math.Round(r.card.memMiB*.49), 0
			r.work.power *= .6
		},
	},
	{text: "A job that keeps one GPU of a workstation busy, and was given none of the others",
		needs: needs{card: nvidia, gpus: []int{2, 4}, orchestrator: record.Standalone, layout: rankPerNode},
		apply: func(r *run) { r.unclaimedFrom, r.work.link = 1, 0 }},
	{text: "Noisy training at a fair utilization", apply: func(r *run) {
		r.work, r.noise = r.work.scaled(r.between(66, 80)/r.work.util), r.between(.08, .15)
	}},
	{text: "Training whose memory grows at first and then levels off", apply: func(r *run) {
		r.work.mem = r.between(.75, .89)
		settling := r.share(.03, .12)
		r.change(func(_ int, t float64, l *load) { l.mem *= 1 - .4*math.Exp(-(t-r.ready)/settling) })
	}},
	{
		text: "Training that reads as fully busy throughout, touching the default power limit now and then",
		apply: func(r *run) {
			r.work.util, r.work.power = 100, r.between(.82, .92)
			capped := r.work
			capped.reasons, capped.clock = reasonPowerCap, r.between(.9, .98)
			period := r.between(7, 45)
			r.every(period, period*r.between(.2, .5), .3, capped)
		},
	},
}

func evaluations(r *run) {
	period := r.length / r.between(3, 12)
	evaluating := r.work.scaled(r.between(.55, .8))
	evaluating.link = .02
	r.every(period, period*r.between(.05, .14), .02, evaluating)
}

func checkpoints(r *run) {
	period := max(15*minute, r.length/r.between(3, 14))
	r.every(period, min(90, period*r.between(.006, .02)), .01, r.work.waiting(90, 0, r.between(200, 900)))
}

func (r *run) memoryBound() load {
	l := r.work
	l.util, l.sm, l.tensor, l.dram = pick(r.dice, 97.0, 99, 100), r.between(55, 90), r.between(0, 4), r.between(65, 92)
	l.power, l.link = r.between(.24, .42), r.between(.05, .3)
	return l
}
