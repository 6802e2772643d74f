package heldout

import (
	"math"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Faults of the cards, which are not the program's doing.

var throttleStories = []story{
	{"Every card overheats and slows down", needs{card: nvidia}, nil, func(r *run) {
		slowDown(r, func(int) bool {
			return true
		}, r.share(.05, .5), load{clock: r.between(.55, .8), tempC: r.between(85, 90), reasons: reasonSWThermal})
	}},
	{"One card overheats and slows down", needs{card: nvidia, gpus: []int{2, 4, 8}}, []string{imbalance}, func(r *run) {
		reasons := pick(r.dice, reasonSWThermal, reasonSWThermal|reasonHWThermal|reasonHWSlowdown)
		slowDown(r, only(r.anyGPU()), r.share(.05, .45),
			load{clock: r.between(.4, .72), tempC: r.between(87, 93), reasons: reasons})
	}},
	{
		"A node's power supply applies the power brake", needs{card: nvidia},
		[]string{imbalance, hardwareError}, func(r *run) {
			slowDown(r, r.anyNode(), r.share(0, .6),
				load{clock: r.between(.25, .5), reasons: reasonPowerBrake | reasonHWSlowdown})
		},
	},
	{
		"The cards are held at a power limit far below their default",
		needs{card: func(c card) bool { return c.limitW > 100 }}, nil, func(r *run) {
			limit := r.between(.5, .7)
			slowDown(r, func(int) bool {
				return true
			}, 0, load{clock: limit + r.between(0, .1), limit: limit, reasons: reasonPowerCap})
		},
	},
	{
		"The cards overheat, slow down and recover, over and over", needs{card: nvidia, shortest: 30 * minute},
		nil, func(r *run) {
			r.work.tempC = 81
			hot := r.work
			hot.clock, hot.tempC, hot.reasons, hot.power = r.between(.5, .72), 88, reasonSWThermal, hot.power*.7
			period := max(r.between(2, 6)*minute, 6*r.interval)
			r.every(period, period*r.between(.35, .6), .25, hot)
		},
	},
}

// slowDown gives some GPUs the clock, limit, temperature and reasons of how. The others wait for them.
func slowDown(r *run, affected func(gpu int) bool, from float64, how load) {
	r.change(func(gpu int, t float64, l *load) {
		switch {
		case t < from:
		case affected(gpu):
			l.clock, l.limit, l.tempC, l.reasons = how.clock, how.limit, how.tempC, how.reasons
			l.util, l.power = max(l.util, 98), l.power*how.clock
		default:
			*l = l.diluted(how.clock)
			l.util = 100
		}
	})
}

var hardwareStories = []story{
	{
		"A card falls off the bus, and the job aborts", needs{card: nvidia, gpus: []int{2, 4, 8, 16}},
		[]string{incomplete, hang}, func(r *run) {
			gpu, at := r.anyGPU(), r.length-r.between(3, 6)*max(r.interval, 15)
			r.incidents = []incident{{gpu: gpu, at: at, xid: 79}}
			r.outages = []outage{{only(gpu), at + r.interval + .01, math.Inf(1), "the GPU is lost"}}
			r.during(at, r.length, r.spinning())
			r.kill(syscall.SIGABRT)
		},
	},
	{"An uncorrected memory error fails the job", needs{card: hasECC}, nil, func(r *run) {
		i := incident{
			gpu: r.anyGPU(), at: r.length - r.between(2, 10),
			counts: map[record.Metric]float64{record.ECCUncorrected: float64(1 + r.IntN(3))},
		}
		if !r.card.amd {
			i.xid = 48
		}
		r.incidents = []incident{i}
		r.fail(1)
	}},
	{"A link between cards reports errors", needs{card: hasNVLink, gpus: []int{4, 8, 16}}, nil, func(r *run) {
		gpu := r.anyGPU()
		for range 1 + r.IntN(4) {
			r.incidents = append(r.incidents, incident{gpu: gpu, at: r.share(.2, .95), xid: 74})
		}
	}},
	{
		"A card's memory decays, with uncorrected errors and remapped rows, and the job goes on",
		needs{card: remapsRows}, nil, func(r *run) {
			gpu := r.anyGPU()
			for range 2 + r.IntN(4) {
				r.incidents = append(r.incidents, incident{gpu: gpu, at: r.share(.1, .95), xid: 63,
					counts: map[record.Metric]float64{
						record.ECCCorrected: float64(50 + r.IntN(4000)), record.ECCUncorrected: 1,
						record.RowsRemapped: 1,
					}})
			}
		},
	},
	{"A card fails in a way that needs a reset, and the job with it", needs{card: remapsRows}, nil, func(r *run) {
		r.incidents = []incident{
			{gpu: r.anyGPU(), at: r.length - r.between(3, 40), xid: pick(r.dice, 62, 64, 95, 119, 120)},
		}
		r.fail(1)
	}},
}
