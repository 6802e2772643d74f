package heldout

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Jobs that use every GPU they hold, and would fit fewer of them or a MIG slice.

var (
	wholeMIGCard = needs{card: hasMIG, gpus: []int{1}, shortest: 70 * minute}
	ofSmallWork  = []string{lowUtilization}
)

var oversizedStories = []story{
	{"A small classifier trains alone on a card that could be sliced", wholeMIGCard, ofSmallWork, func(r *run) {
		shrink(r, r.between(7, 19), r.between(1500, 4400))
	}},
	{
		"A small model is spread over several GPUs, each with a sliver of the batch",
		needs{gpus: []int{4, 4, 8}, shortest: 45 * minute}, ofSmallWork, func(r *run) {
			shrink(r, r.between(14, 30), r.between(.05, .14)*r.card.memMiB)
		},
	},
	{"Tiny kernels keep utilization high while most of the card's cores and memory are empty",
		needs{card: hasGPM, gpus: []int{1}, shortest: hour}, ofSmallWork, func(r *run) {
			shrink(r, r.between(6, 15), r.between(900, 7000))
			r.work.util = r.between(62, 97)
		}},
	{"A sweep gives each small trial a GPU to itself, and the trials differ a little",
		needs{gpus: []int{2, 4, 8}, shortest: hour, layout: rankPerGPU},
		[]string{lowUtilization, imbalance}, func(r *run) {
			shrink(r, r.between(10, 21), r.between(.04, .11)*r.card.memMiB)
			r.work.link = 0
			sizes := make([]float64, r.gpus)
			for gpu := range sizes {
				sizes[gpu] = r.between(.8, 1.2)
			}
			r.change(func(gpu int, _ float64, l *load) {
				*l = l.scaled(sizes[gpu])
				l.mem *= sizes[gpu]
			})
		}},
	{"A service with a small model has a whole card, under light traffic that rises and falls",
		needs{card: hasMIG, gpus: []int{1}, shortest: 3 * hour, orchestrator: record.Kubernetes},
		ofSmallWork, func(r *run) {
			shrink(r, r.between(6, 14), r.between(.05, .11)*r.card.memMiB)
			tide, swing := r.share(.3, .9), r.between(.3, .6)
			r.change(func(_ int, t float64, l *load) { *l = l.scaled(1 + swing*math.Sin(2*math.Pi*t/tide)) })
		}},
	{"A launch script made for a large model runs a small one on several nodes",
		needs{gpus: []int{8, 16}, manyNodes: true, shortest: 40 * minute}, ofSmallWork, func(r *run) {
			shrink(r, r.between(11, 26), r.between(.04, .16)*r.card.memMiB)
			r.work.link = r.between(.1, .3)
		}},
	{
		"A pipeline runs small models one after another, and none needs more than a slice", wholeMIGCard,
		ofSmallWork, func(r *run) {
			shrink(r, r.between(9, 16), .08*r.card.memMiB)
			for from := r.ready; from < r.done; from += r.share(.15, .35) {
				stage := r.work.scaled(r.between(.6, 1.5))
				stage.mem *= r.between(.4, 1.4)
				r.during(from, r.length, stage)
			}
		},
	},
	{"A solver's small domain is split so finely that each GPU launches kernels that fill few of its cores",
		needs{card: hasGPM, gpus: []int{2, 4, 8}, shortest: 45 * minute}, ofSmallWork, func(r *run) {
			shrink(r, r.between(9, 20), r.between(.02, .08)*r.card.memMiB)
			r.work.util, r.work.tensor = r.between(40, 75), 0
		}},
	{
		"A modest fine-tune takes a whole card, and its allocator's cache grows to what a larger slice holds",
		wholeMIGCard, ofSmallWork, func(r *run) {
			shrink(r, r.between(14, 26), r.between(.14, .22)*r.card.memMiB)
			settling := r.share(.02, .1)
			r.change(func(_ int, t float64, l *load) { l.mem *= 1 - .5*math.Exp(-(t-r.ready)/settling) })
		},
	},
	{
		"Two GPUs share light work that one would hold with room to spare",
		needs{gpus: []int{2}, shortest: 90 * minute}, ofSmallWork, func(r *run) {
			shrink(r, r.between(12, 27), r.between(.08, .2)*r.card.memMiB)
			evaluations(r)
		},
	},
}

// shrink makes the work small in every way: small kernels fill less of the card even while they run.
func shrink(r *run, util, memMiB float64) {
	r.runAt(util)
	r.work = r.work.diluted(r.between(.5, .95))
	r.work.mem = memMiB / (r.card.memMiB - r.card.reservedMiB)
	r.work.cpu, r.work.read, r.noise = r.between(45, 130), r.between(.5, 20), r.between(.03, .22)
}
