package html

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/analysis/runs"
	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

// These bound a page's size. Its runs share them.
const (
	timelineBuckets, minBuckets = 4096, 24
	maxCharted                  = 24
	heatBytes                   = 2_100_000
	// shortestS gives a run of one reading some width.
	shortestS = 0.001
)

// chartStyle is how a metric is shown. The page's values are in its unit: the stored ones times scale.
type chartStyle struct {
	Key   string `json:"key"`
	Title string `json:"title"`
	Unit  string `json:"unit"`
	// Mapped metrics are kept for each GPU.
	Mapped bool `json:"mapped"`
	Host   bool `json:"host"`
	metric record.Metric
	scale  float64
}

func chartStyleOf(metric record.Metric, title, unit string, scale float64, mapped bool) chartStyle {
	return chartStyle{
		Key: record.Metrics[metric].Name, Title: title, Unit: unit, Mapped: mapped, metric: metric, scale: scale,
	}
}

var chartStyles = []chartStyle{
	chartStyleOf(record.GPUUtil, "Utilization", "%", 1, true),
	chartStyleOf(record.Power, "Power", "W", 1, true),
	chartStyleOf(record.MemUsed, "Memory", "GiB", 1.0/1024, true),
	chartStyleOf(record.SMActive, "SM activity", "%", 1, true),
	chartStyleOf(record.Temp, "Temperature", "°C", 1, true),
	chartStyleOf(record.SMClock, "SM clock", "MHz", 1, true),
	chartStyleOf(record.NVLinkTx, "NVLink sent", "GiB/s", 1.0/1024, false),
	chartStyleOf(record.PCIeRx, "PCIe received", "MiB/s", 1.0/1024, false),
	chartStyleOf(record.JobCPU, "CPU per rank", "cores", 0.01, false),
	chartStyleOf(record.JobRead, "Reads per rank", "MiB/s", 1, false),
}

// Charted is a run's report, with what its charts need.
type Charted struct {
	report *report.Run
	// chart is nil if the page has none of this run, and number is its position among the page's.
	chart  *chart
	number int
	// positions are those of the chart's GPUs, by UUID.
	positions map[string]int
	clock     clock
}

// numbersOf lists the charted ones among some runs, for the scripts.
func numbersOf(all ...*Charted) string {
	var numbers []string
	for _, c := range all {
		if c.chart != nil {
			numbers = append(numbers, strconv.Itoa(c.number))
		}
	}
	return strings.Join(numbers, " ")
}

// chart has its times in elapsed seconds.
type chart struct {
	Name string `json:"name"`
	// Colour is a position in the palette. The repeats of a group share one.
	Colour    int             `json:"colour"`
	DurationS float64         `json:"duration_s"`
	StepS     float64         `json:"step_s"`
	Lines     map[string]line `json:"lines"`
	GPUs      []heatRow       `json:"gpus"`
	Heat      map[string]heat `json:"heat"`
	Phases    []phaseSpan     `json:"phases"`
	Marks     []mark          `json:"marks"`
	Clock     []clockSpan     `json:"clock"`
}

// line is a metric over all of a run's GPUs.
type line struct {
	Low  numbers `json:"low"`
	Mean numbers `json:"mean"`
	High numbers `json:"high"`
	// Lowest and Highest have, for each bucket whose extreme stands out, a count of the GPUs that had it,
	// and then the first few's positions.
	Lowest  [][]int `json:"lowest,omitempty"`
	Highest [][]int `json:"highest,omitempty"`
}

func lineOf(band query.Band, scale float64) line {
	return line{
		Low: scaled(band.Low, scale), Mean: scaled(band.Mean, scale), High: scaled(band.High, scale),
		Lowest: sourceLists(band.Lowest), Highest: sourceLists(band.Highest),
	}
}

func sourceLists(buckets []query.Sources) [][]int {
	if !slices.ContainsFunc(buckets, func(s query.Sources) bool { return s.Count > 0 }) {
		return nil
	}
	lists := make([][]int, len(buckets))
	for i, sources := range buckets {
		lists[i] = []int{}
		if sources.Count > 0 {
			lists[i] = append([]int{sources.Count}, sources.First...)
		}
	}
	return lists
}

type heatRow struct {
	UUID  string   `json:"uuid"`
	Label string   `json:"label"`
	Busy  *float64 `json:"busy"`
}

// Chart reports on a run, for a page of so many runs.
func Chart(reader *report.Reader, run *runs.Run, limits diagnose.Thresholds, among int) (*Charted, error) {
	result, err := reader.Run(run, 0, limits)
	if err != nil {
		return nil, err
	}
	among = min(among, maxCharted)
	all, err := reader.Envelope(timelineBuckets / among)
	if err != nil {
		return nil, err
	}
	c := &chart{
		Name: text.Printable(cmp.Or(result.Name(), result.RunID)), DurationS: max(result.DurationS, shortestS),
		StepS: all.StepS, Lines: map[string]line{}, Heat: map[string]heat{},
	}
	var mapped []chartStyle
	for _, track := range all.Tracks {
		for _, l := range chartStyles {
			if band, known := track.Bands[l.metric]; known {
				c.Lines[l.Key] = lineOf(band, l.scale)
				if l.Mapped {
					mapped = append(mapped, l)
				}
			}
		}
	}
	host, err := reader.HostEnvelope(all)
	if err != nil {
		return nil, err
	}
	c.addHost(host)
	buckets, coarsening := heatResolution(all.Len, len(result.GPUs), len(mapped), heatBytes/among)
	each, err := reader.GPUEnvelopes(buckets)
	if err != nil {
		return nil, err
	}
	c.addHeat(each, mapped, coarsening, result.GPUs)
	charted := &Charted{report: result, chart: c, positions: map[string]int{}, clock: run.Attempts()}
	for position, row := range c.GPUs {
		charted.positions[row.UUID] = position
	}
	c.Clock = charted.clock.spans(time.Local)
	c.Phases, c.Marks = charted.phaseSpans(run, maxPhaseSpans/among), charted.marks()
	return charted, nil
}

func (c *chart) addHeat(each *query.Envelope, mapped []chartStyle, coarsening int, gpus []report.GPU) {
	busy := map[string]*float64{}
	for _, gpu := range gpus {
		busy[gpu.UUID] = cmp.Or(gpu.GPUUtilPct, gpu.SMActivePct)
	}
	var choices [][]string
	for _, track := range each.Tracks {
		choices = append(choices, gpuNames(track.GPU))
	}
	for i, name := range distinct(choices) {
		uuid := each.Tracks[i].GPU.UUID
		c.GPUs = append(c.GPUs, heatRow{uuid, name, busy[uuid]})
	}
	for i, l := range mapped {
		if i == 0 {
			c.Heat[l.Key] = pack(each, l, 1)
		} else {
			c.Heat[l.Key] = pack(each, l, coarsening)
		}
	}
}

// numbers are written briefly, and as null where unknown.
type numbers []float64

func scaled(values series.Values, by float64) numbers {
	all := make(numbers, len(values))
	for i := range all {
		all[i] = values.At(i) * by
	}
	return all
}

func (n numbers) MarshalJSON() ([]byte, error) {
	out := []byte{'['}
	for i, value := range n {
		if i > 0 {
			out = append(out, ',')
		}
		switch size := math.Abs(value); {
		case !series.Known(value) || math.IsInf(value, 0):
			out = append(out, "null"...)
		case size >= 100:
			out = strconv.AppendFloat(out, math.Round(value), 'g', -1, 64)
		case size >= 1:
			out = strconv.AppendFloat(out, value, 'g', 3, 64)
		default:
			out = strconv.AppendFloat(out, math.Round(value*1000)/1000, 'g', -1, 64)
		}
	}
	return append(out, ']'), nil
}

// dataOf lists only the metrics that some run has.
func dataOf(charts ...*chart) data {
	return data{Runs: charts, Metrics: slices.DeleteFunc(allStyles(), func(l chartStyle) bool {
		return !slices.ContainsFunc(charts, func(c *chart) bool { return c.Lines[l.Key].Mean != nil })
	})}
}
