package report

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
)

// Grouping is a value of --by.
type Grouping string

// ByNode divides a run among its nodes. Every other grouping keeps a run whole.
const ByNode Grouping = "node"

var groupKeys = map[Grouping]func(*Summary) *string{
	"user":         func(s *Summary) *string { return orNil(s.User) },
	"account":      func(s *Summary) *string { return s.Account },
	"partition":    func(s *Summary) *string { return s.Partition },
	"namespace":    func(s *Summary) *string { return s.Namespace },
	"cluster":      func(s *Summary) *string { return s.Cluster },
	"orchestrator": func(s *Summary) *string { return orNil(string(s.Orchestrator)) },
	"name":         func(s *Summary) *string { return orNil(s.Name()) },
	"card":         func(s *Summary) *string { return orNil(strings.Join(s.GPUModels, ", ")) },
	"array":        func(s *Summary) *string { return s.ArrayJobID },
	"element":      func(s *Summary) *string { return s.ArrayTaskID },
}

// ParseGrouping reads --by.
func ParseGrouping(text string) (Grouping, error) {
	by := Grouping(text)
	if key, isLabel := strings.CutPrefix(text, "label:"); isLabel && key != "" || by == ByNode || groupKeys[by] != nil {
		return by, nil
	}
	return "",
		errors.New("want user, account, partition, namespace, cluster, orchestrator, name, card, array, element, " +
			"node or label:KEY")
}

// keyOf is nil for a run that has no such value.
func (by Grouping) keyOf(s *Summary) *string {
	if get := groupKeys[by]; get != nil {
		return get(s)
	}
	if key, isLabel := strings.CutPrefix(string(by), "label:"); isLabel {
		if value, has := s.Labels[key]; has {
			return &value
		}
	}
	return nil
}

// Name is what the user would call a run.
func (s *Summary) Name() string {
	program := ""
	if len(s.Command) > 0 {
		program = filepath.Base(s.Command[0])
	}
	return *cmp.Or(s.RunName, s.JobName, &program)
}
