// Package site reads the site's file of thresholds, card rates and the CO2 factor.
package site

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/cmdline"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
)

const (
	// File is read unless a flag or Variable names another.
	File     = "/etc/gpuwrap/report.conf"
	Variable = "GPUWRAP_REPORT_CONFIG"
)

// Config is what a site has set, over the defaults.
type Config struct {
	Thresholds diagnose.Thresholds
	Rates      Rates
	Currency   string
	// CO2GramsPerKWh is nil unless the site gives it: grids differ too much for a default.
	CO2GramsPerKWh *float64
}

// Rates are prices of a GPU-hour, by words of a card's name. The empty name is for any other card.
type Rates map[string]float64

// Set takes a model such as "A100 80GB", or "default", and a price.
func (r Rates) Set(model, price string) error {
	value, err := number(price, math.MaxFloat32)
	if err != nil {
		return errors.New("want the price of a GPU-hour, such as 2.50")
	}
	model = strings.Join(words(model), " ")
	if model == "default" {
		model = ""
	}
	r[model] = value
	return nil
}

// For picks the rate with the most words that are all in the card's name, so that A10 does not price an A100.
func (r Rates) For(name string) (price float64, known bool) {
	have, most := words(name), -1
	for _, model := range slices.Sorted(maps.Keys(r)) {
		wanted := strings.Fields(model)
		if len(wanted) > most && !slices.ContainsFunc(wanted, func(word string) bool {
			return !slices.Contains(have, word)
		}) {
			price, most = r[model], len(wanted)
		}
	}
	return price, most >= 0
}

func words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune(" \t-_\"'", r) })
}

// Load reads the file at path or, if that is empty, the usual one. Whatever is wrong with it only gives a warning.
func Load(path string) (Config, []string) {
	site := Config{Thresholds: diagnose.Defaults(), Rates: Rates{}}
	warnings, err := config.File{Usual: File, Set: site.Set}.Read(cmp.Or(path, os.Getenv(Variable), File))
	if err != nil {
		warnings = []string{fmt.Sprintf("using the default thresholds, and no rates: %v", err)}
	}
	return site, warnings
}

// Set parses one value. After an error the setting is unchanged.
func (c *Config) Set(name, value string) error {
	t := &c.Thresholds
	durations := map[string]*time.Duration{
		"min_run": &t.MinRun, "idle_min": &t.IdleMin, "idle_long": &t.IdleLong, "idle_always": &t.IdleAlways,
		"hang_min": &t.HangMin,
	}
	percentages := map[string]*float64{
		"idle_pct": &t.IdlePct, "hang_power_pct": &t.HangPowerPct, "unused_pct": &t.UnusedPct,
		"low_utilization_pct": &t.LowUtilizationPct,
		"stall_pct":           &t.StallPct, "imbalance_pct": &t.ImbalancePct, "throttled_pct": &t.ThrottledPct,
		"memory_pct": &t.MemoryPct, "oversized_pct": &t.OversizedPct,
	}
	switch model, isRate := strings.CutPrefix(name, "rate."); {
	case durations[name] != nil:
		length, err := time.ParseDuration(value)
		if err != nil || length <= 0 {
			return errors.New("want a duration such as 90s, 10m or 2h")
		}
		*durations[name] = length
	case percentages[name] != nil:
		pct, err := number(strings.TrimSpace(strings.TrimSuffix(value, "%")), 100)
		if err != nil {
			return errors.New("want a percentage from 0 to 100")
		}
		*percentages[name] = pct
	case isRate:
		return c.Rates.Set(model, value)
	case name == "currency":
		c.Currency = strings.ToValidUTF8(value, "\uFFFD")
	case name == "co2_g_per_kwh":
		grams, err := number(value, math.MaxFloat32)
		if err != nil {
			return errors.New("want grams of CO2 for each kWh, such as 380")
		}
		c.CO2GramsPerKWh = &grams
	default:
		names := slices.Concat(slices.Sorted(maps.Keys(durations)), slices.Sorted(maps.Keys(percentages)),
			[]string{"rate.MODEL", "currency", "co2_g_per_kwh"})
		if near := cmdline.Nearest(name, names); near != "" {
			return fmt.Errorf("no such setting; did you mean %s?", near)
		}
		return fmt.Errorf("no such setting; there are %s", strings.Join(names, ", "))
	}
	return nil
}

func number(text string, most float64) (float64, error) {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err == nil && !(value >= 0 && value <= most) {
		err = strconv.ErrRange
	}
	return value, err
}
