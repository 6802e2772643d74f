package html

import (
	"math"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
)

const (
	// A cell is three bytes: the lowest, mean and highest reading, each from 0 to topLevel.
	cellBytes, topLevel, unknownLevel = 3, 250, 255
	// When space is short, every metric but the first gets buckets this many times as wide.
	shortCoarsening = 3
)

// heat is a metric for each GPU. Cells has a row of Len for each, and a level stands for so many Units.
type heat struct {
	StepS float64 `json:"step_s"`
	Len   int     `json:"len"`
	Unit  float64 `json:"unit"`
	Cells []byte  `json:"cells"`
}

// heatResolution fits the heat maps into some bytes.
func heatResolution(wanted, gpus, metrics, bytes int) (buckets, coarsening int) {
	cells := bytes / cellBytes / max(gpus, 1)
	if wanted*metrics <= cells {
		return wanted, 1
	}
	return min(wanted, max(minBuckets, cells*shortCoarsening/(shortCoarsening+metrics-1))), shortCoarsening
}

// pack merges so many buckets into each cell.
func pack(e *query.Envelope, l chartStyle, merged int) heat {
	top := 0.0
	if l.Unit == "%" {
		top = 100
	}
	for _, track := range e.Tracks {
		for _, high := range track.Bands[l.metric].High {
			if value := float64(high); value > top && !math.IsInf(value, 0) {
				top = value
			}
		}
	}
	top = max(top, 1)
	level := func(value float64) byte { return byte(math.Round(min(max(value/top, 0), 1) * topLevel)) }
	h := heat{StepS: e.StepS * float64(merged), Len: (e.Len + merged - 1) / merged, Unit: top * l.scale / topLevel}
	for _, track := range e.Tracks {
		band := track.Bands[l.metric]
		for at := range h.Len {
			low, high, sum, seconds := math.Inf(1), math.Inf(-1), 0.0, 0.0
			for b := at * merged; b < (at+1)*merged; b++ {
				if mean := band.Mean.At(b); series.Known(mean) {
					low, high = min(low, band.Low.At(b)), max(high, band.High.At(b))
					sum, seconds = sum+mean*float64(track.Seconds[b]), seconds+float64(track.Seconds[b])
				}
			}
			if seconds > 0 {
				h.Cells = append(h.Cells, level(low), level(sum/seconds), level(high))
			} else {
				h.Cells = append(h.Cells, unknownLevel, unknownLevel, unknownLevel)
			}
		}
	}
	return h
}
