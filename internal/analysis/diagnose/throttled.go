package diagnose

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/series"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

const (
	// A card begins to lower its clock this far under its slowdown temperature.
	hotMarginC = 5
	// The slowdown temperatures of runs that lack one. AMD's is that of the junction, which an Instinct card reports.
	nvidiaSlowdownC, amdSlowdownC = 88, 100
	// A clock or a power limit is lowered when under this share of the usual.
	lowered = 0.9
	// Throttling that adds up to this is reported, however long the run.
	longThrottle = 30 * time.Minute
)

// model is the best that the run's cards of one name did.
type model struct{ clock, powerLimit float64 }

func (d *diagnosis) models() map[string]model {
	models := map[string]model{}
	for _, p := range d.used {
		m := models[p.Name]
		clock := quantile(known(p.Values[series.Clock], p.work), 0.95)
		if clock > m.clock {
			m.clock = clock
		}
		limit := p.Peak(series.PowerLimit)
		if limit > m.powerLimit {
			m.powerLimit = limit
		}
		models[p.Name] = m
	}
	return models
}

var amdName = regexp.MustCompile(`(?i)\b(AMD|Instinct|Radeon|MI\d{2,3}[AX]?)\b`)

// hotC is the temperature from which heat explains a low clock.
func hotC(gpu series.GPU) float64 {
	switch {
	case gpu.SlowdownTempC != nil:
		return *gpu.SlowdownTempC - hotMarginC
	case strings.EqualFold(gpu.Vendor, "amd") || amdName.MatchString(gpu.Name):
		return amdSlowdownC - hotMarginC
	default:
		return nvidiaSlowdownC - hotMarginC
	}
}

// The causes of throttling.
const (
	byHeat  = "heat"
	byBrake = "a hardware slowdown or power brake"
	byLimit = "a lowered power limit"
)

// slowdown is the share of a bucket in which the card was held back, and why. Its default power limit is no fault.
func (p *profile) slowdown(b int, best model) (float64, string) {
	usualLimit := best.powerLimit
	limit := p.at(series.PowerLimit, b)
	if p.DefaultPowerLimitW != nil {
		usualLimit = *p.DefaultPowerLimitW
	}
	capped := p.at(series.PowerCap, b)
	thermal := p.at(series.Thermal, b)
	braked := p.at(series.Slowdown, b)
	if !series.Known(capped) { // no reasons were logged
		if p.at(series.Temp, b) >= p.hotC && p.at(series.Clock, b) < lowered*best.clock {
			thermal = 1
		}
		if p.at(series.Power, b) >= 0.93*limit {
			capped = 1
		}
	}
	switch {
	case thermal > 0 && !(braked > thermal):
		return thermal, byHeat
	case braked > 0:
		return braked, byBrake
	case capped > 0 && limit < lowered*usualLimit:
		return capped, byLimit
	default:
		return 0, ""
	}
}

// throttled finds cards that were held back while they worked. They lose the share by which their clocks fell.
func (d *diagnosis) throttled() {
	f := Finding{Kind: Throttled}
	models := d.models()
	var gpus []*profile
	var causes []string
	var shares []float64
	for _, p := range d.used {
		best, since := models[p.Name], -1
		var share, clock, temp, limit mean
		seconds := map[string]float64{}
		for b := p.work.from; b < p.work.to; b++ {
			slowed, cause := p.slowdown(b, best)
			share.add(slowed, float64(p.left[b]))
			weight := slowed * float64(p.left[b])
			if weight > 0 {
				clock.add(p.at(series.Clock, b), weight)
				temp.add(p.at(series.Temp, b), weight)
				limit.add(p.at(series.PowerLimit, b), weight)
				seconds[cause] += weight
				if since < 0 {
					since = b
				}
			}
		}
		// A card may flag a reason and keep its speed. If it was never free, its speed is not known to be full.
		keptSpeed := clock.value() > 0.97*best.clock && share.value() < 0.8
		if share.total < d.limits.MinRun.Seconds()/2 || keptSpeed || since < 0 ||
			100*share.value() < d.limits.ThrottledPct && share.total < longThrottle.Seconds() {
			continue
		}
		cause := slices.MaxFunc([]string{byHeat, byBrake, byLimit}, func(a, b string) int {
			return int(math.Round(seconds[a] - seconds[b]))
		})
		detail := cause
		if cause == byLimit {
			detail += " of " + text.Watts(limit.value())
		} else if cause == byHeat && series.Known(temp.value()) {
			detail += fmt.Sprintf(" at %.0f °C", temp.value())
		}
		if clock.value() < 0.97*best.clock {
			detail += fmt.Sprintf(", with the clock at %s MHz against %s", text.Number(clock.value()),
				text.Number(best.clock))
			f.Losses = append(f.Losses, p.take(p.work, func(b int) float64 {
				slowed, _ := p.slowdown(b, best)
				return min(slowed, 1-p.at(series.Clock, b)/best.clock)
			}))
		}
		evidence := d.evidence(p, since, detail)
		evidence.Hardware = cause != byLimit
		p.slowed = true
		if len(gpus) == 0 {
			f.Message = fmt.Sprintf("from %s, by %s.", d.offset(since), detail)
		}
		gpus = append(gpus, p)
		causes = append(causes, cause)
		shares = append(shares, share.value())
		f.Evidence = append(f.Evidence, evidence)
	}
	if len(gpus) == 0 {
		return
	}
	f.Figures = map[string]float64{"throttled_pct": 100 * median(shares)}
	f.Message = fmt.Sprintf("%s ran throttled for %s of the working time, %s", d.who(gpus),
		percent(median(shares)), f.Message)
	f.Advice = "Ask the admins to check the cooling and power supply, and " + d.avoid(gpus) + "."
	if causes[0] == byLimit {
		f.Advice = "Ask the admins whether the limit is intended (nvidia-smi -q -d POWER shows it). If it is not, " +
			d.avoid(gpus) + "."
	}
	d.report(f)
}
