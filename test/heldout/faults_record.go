package heldout

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// Sound jobs whose record does not cover them.

const driverSilent = "the GPU driver does not answer"

var severalNodes = needs{gpus: []int{4, 8, 16}, manyNodes: true, shortest: 30 * minute}

var incompleteStories = []story{
	{"The driver stops answering on one node for a long stretch, and then recovers", halfAnHour, nil, func(r *run) {
		from := r.share(.1, .45)
		r.outages = []outage{{r.anyNode(), from, from + r.share(.25, .5), driverSilent}}
	}},
	{"One node cannot reach the store, and leaves no recording", severalNodes, nil, func(r *run) {
		lost := r.IntN(r.nodes())
		r.lostRank = func(_, node int) bool { return node == lost }
	}},
	{
		"The user's quota fills for part of the job, and those readings are lost", needs{shortest: hour},
		nil, func(r *run) {
			from := r.share(.15, .5)
			to := from + r.share(.18, .45)
			r.outages = []outage{{everyGPU, from, to, ""}}
			r.remarks = []remark{
				{everyGPU, from, record.EventStorage, "disk quota exceeded"},
				{everyGPU, to, record.EventStorage, "the store works again"},
			}
		},
	},
	{"One node's wrappers are killed while the job carries on", severalNodes, nil, func(r *run) {
		r.diedAt = map[int]float64{r.IntN(r.nodes()): r.share(.1, .55)}
	}},
	{
		"The recorder crashes in the driver until it gives up, and the rest of the job has no readings",
		needs{card: nvidia, shortest: 40 * minute}, nil, func(r *run) {
			node, from := r.anyNode(), r.share(.12, .6)
			r.outages = []outage{{node, from, math.Inf(1), ""}}
			for restart := range 3 {
				r.remarks = append(r.remarks, remark{node, from + 2*float64(restart), record.EventRecorder,
					"the recorder died, perhaps in the GPU driver, and was restarted, which leaves a gap"})
			}
			r.remarks = append(r.remarks, remark{
				node, from + 5, record.EventDriver,
				"the driver is left alone from here on, so there are no more readings",
			})
		},
	},
	{
		"Only the first few ranks are wrapped",
		needs{gpus: []int{2, 4, 8, 16}, layout: rankPerGPU, shortest: 20 * minute}, nil, func(r *run) {
			wrapped := 1 + r.IntN(r.gpus*3/4)
			r.lostRank = func(rank, _ int) bool { return rank >= wrapped }
		},
	},
	{"An overloaded driver drops out again and again", needs{gpus: []int{1, 2, 4}, shortest: hour}, nil, func(r *run) {
		spacing, lost := max(20*r.interval, r.share(.03, .1)), r.between(.22, .5)
		for from := spacing * r.between(.3, 1); from < r.done; from += spacing * r.between(.8, 1.3) {
			r.outages = append(r.outages, outage{everyGPU, from, from + spacing*lost*r.between(.7, 1.3), driverSilent})
		}
	}},
	{"One node's driver never answers, so its recordings name no GPU",
		needs{gpus: severalNodes.gpus, manyNodes: true, orchestrator: record.Slurm}, nil, func(r *run) {
			node := r.anyNode()
			r.undiscovered, r.remarks = node, []remark{{node, 10, record.EventDriver, driverSilent}}
		}},
	{"Readings begin only when the job is well under way", halfAnHour, nil, func(r *run) {
		r.outages = []outage{{everyGPU, r.interval + 2, r.share(.2, .65), driverSilent}}
	}},
	{"One card's readings time out for most of the job, while it works on with its peers",
		needs{gpus: []int{2, 4}, shortest: 45 * minute}, []string{hardwareError}, func(r *run) {
			r.outages = []outage{{only(r.anyGPU()), r.share(.05, .3), math.Inf(1), driverSilent}}
		}},
}

func everyGPU(int) bool { return true }
