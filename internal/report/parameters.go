package report

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// labelPrefix sets a label's name apart from an argument's, as in --by.
const labelPrefix = "label:"

// givenFlag is the value of an option that takes none.
const givenFlag = "yes"

var (
	optionWord     = regexp.MustCompile(`^--?\pL`) // not a negative number
	assignmentWord = regexp.MustCompile(`^[-+~\pL_][\pL\d_.@/+-]*=`)
	scriptOption   = regexp.MustCompile(`^-[a-z]*c$`)
	commandBreak   = regexp.MustCompile(`[;&|\n]+`)
	shells         = []string{"sh", "bash", "dash", "zsh", "ksh"}
)

// parameters are a run's arguments and labels by name, so that their order in a command does not matter.
type parameters struct {
	names  []string
	values map[string]string
}

func (p *parameters) add(name, value string) {
	if _, known := p.values[name]; !known {
		p.names = append(p.names, name)
	}
	p.values[name] = strings.TrimSpace(p.values[name] + " " + value)
}

// wordsOf takes a shell's script for the words in it, with a semicolon between its commands.
func wordsOf(command []string) (words []string) {
	inShell := false
	for _, word := range command {
		if !inShell {
			words = append(words, word)
		} else if !scriptOption.MatchString(word) {
			words = append(words, strings.Fields(commandBreak.ReplaceAllString(word, " ; "))...)
		}
		inShell = inShell || slices.Contains(shells, filepath.Base(word))
	}
	return words
}

// parametersOf reads --lr 0.1, --lr=0.1 and lr=0.1. An option has all the plain words that follow it.
func parametersOf(s *Summary) parameters {
	p := parameters{values: map[string]string{}}
	option, positions := "", 0
	for i, word := range wordsOf(s.Command) {
		switch {
		case i == 0:
			p.add("program", word)
		case word == ";":
			option = ""
		case assignmentWord.MatchString(word):
			name, value, _ := strings.Cut(word, "=")
			p.add(name, value)
			option = ""
		case optionWord.MatchString(word):
			p.add(word, "")
			option = word
		case option != "":
			p.add(option, word)
		default:
			positions++
			p.add(fmt.Sprint("argument ", positions), word)
		}
	}
	for name, value := range p.values {
		if value == "" && optionWord.MatchString(name) {
			p.values[name] = givenFlag
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		p.add(labelPrefix+key, s.Labels[key])
	}
	return p
}

// knowsParameter is false for an argument of a run whose command was not recorded, as by the hooks.
func (s *Summary) knowsParameter(name string) bool {
	return len(s.Command) > 0 || strings.HasPrefix(name, labelPrefix)
}

// differingParameters gives the names that do not have one value in all runs, and each run's values of those.
func differingParameters(all []Summary) (names []string, values []map[string]string) {
	var candidates []string
	seen := map[string]bool{}
	for i := range all {
		p := parametersOf(&all[i])
		values = append(values, p.values)
		for _, name := range p.names {
			if !seen[name] {
				seen[name], candidates = true, append(candidates, name)
			}
		}
	}
	for _, name := range candidates {
		distinct := map[string]bool{}
		for i := range all {
			if all[i].knowsParameter(name) {
				distinct[valueOrNone(values[i], name)] = true
			}
		}
		if len(distinct) > 1 {
			names = append(names, name)
			continue
		}
		for i := range values {
			delete(values[i], name)
		}
	}
	return names, values
}

func valueOrNone(values map[string]string, name string) string {
	if value, has := values[name]; has {
		return value
	}
	return NoValue
}

// Parameter gives the values that a group's runs had of one of Comparison.Parameters, for people.
func (c Comparison) Parameter(group Group, parameter Setting) string {
	at := slices.IndexFunc(c.Groups, func(other Group) bool { return other.Runs[0] == group.Runs[0] })
	return cmp.Or(strings.Join(parameter.Values[at], ", "), text.Unknown)
}

// groupParameters gives the arguments and labels that differ, with the values that each group's runs had.
func groupParameters(groups []Group) []Setting {
	var all []Summary
	var groupOf []int
	for i, group := range groups {
		for _, run := range group.Runs {
			all, groupOf = append(all, run.Summary), append(groupOf, i)
		}
	}
	names, values := differingParameters(all)
	differing := []Setting{}
	for _, name := range names {
		s := Setting{Name: name, Values: slices.Repeat([][]string{{}}, len(groups))}
		for i, group := range groupOf {
			if all[i].knowsParameter(name) {
				s.Values[group] = insert(s.Values[group], valueOrNone(values[i], name))
			}
		}
		differing = append(differing, s)
	}
	return differing
}
