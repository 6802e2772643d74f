package report

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// Limit is a value of --fail-if.
type Limit struct {
	text, operator string
	figure         int // in ComparedFigures
	bound          float64
	// The bound is on the change in percent, or else on the change, or else on the figure itself.
	onChangePct, onChange bool
}

// Check is one limit on one group.
type Check struct {
	Condition string `json:"condition"`
	Group     string `json:"group"`
	// Value is what the bound is on. A check fails if that is unknown.
	Value   *float64 `json:"value"`
	Failed  bool     `json:"failed"`
	Message string   `json:"message"`
}

var limitFormat = regexp.MustCompile(`^(\w+)\s*([<>]=?)\s*(([+-]?)(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(%?)$`)

// ParseLimit reads energy_j>+5% (a change in percent), duration_s>+60 (a change) or gpu_util_pct<80 (a value).
func ParseLimit(condition string) (Limit, error) {
	parts := limitFormat.FindStringSubmatch(strings.TrimSpace(condition))
	if parts == nil {
		return Limit{}, errors.New(
			"want a figure, < or >, and a bound, in quotes: 'energy_j>+5%', 'duration_s>+60' or 'gpu_util_pct<80'")
	}
	var keys []string
	for _, figure := range ComparedFigures {
		keys = append(keys, figure.Key)
	}
	l := Limit{text: parts[0], operator: parts[2], figure: slices.Index(keys, parts[1]), onChange: parts[4] != ""}
	if l.figure < 0 {
		return l, fmt.Errorf("no figure is called %s; there are %s", parts[1], strings.Join(keys, ", "))
	}
	l.onChangePct = parts[5] != "" && (l.onChange || !strings.HasSuffix(parts[1], "_pct"))
	var err error
	l.bound, err = strconv.ParseFloat(parts[3], 64)
	if err != nil {
		return l, fmt.Errorf("%s is too large a bound", parts[3])
	}
	return l, nil
}

func (l Limit) check(groups []Group) (checks []Check) {
	for _, group := range groups[1:] {
		figure := group.Figures[l.figure]
		check, verb, unit := Check{Condition: l.text, Group: group.Key, Value: figure.Mean}, "is", ""
		if l.onChangePct {
			check.Value, verb, unit = figure.ChangePct, "changed by", "%"
		} else if l.onChange {
			check.Value, verb = figure.Change, "changed by"
		}
		if check.Value == nil {
			check.Failed = true
			check.Message = fmt.Sprintf(
				"%s of %s cannot be checked: it or the baseline's is unknown, or the baseline's is 0",
				figure.Metric, group.Key)
			checks = append(checks, check)
			continue
		}
		value, shown := *check.Value, text.Number(*check.Value)
		if verb != "is" && value > 0 {
			shown = "+" + shown
		}
		check.Failed = l.operator[0] == '>' && value > l.bound || l.operator[0] == '<' && value < l.bound ||
			len(l.operator) == 2 && value == l.bound
		check.Message = fmt.Sprintf("%s of %s %s %s%s", figure.Metric, group.Key, verb, shown, unit)
		if verb != "is" && figure.ExceedsNoise != nil && !*figure.ExceedsNoise {
			check.Message += ", which may be noise"
		}
		checks = append(checks, check)
	}
	return checks
}
