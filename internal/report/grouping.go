package report

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Grouping is a value of --by: one key, or several with commas between them.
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

// NoValue stands for a key that a run does not have.
const NoValue = "(none)"

// ParseGrouping reads each use of --by.
func ParseGrouping(texts ...string) (Grouping, error) {
	var parts []string
	for part := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		name, key, hasKey := strings.Cut(strings.TrimSpace(part), ":")
		name = strings.ToLower(name)
		switch {
		case name == "label" && key != "":
			name += ":" + key
		case hasKey, Grouping(name) != ByNode && groupKeys[Grouping(name)] == nil:
			return "", fmt.Errorf("cannot group by %q; want one or more of user, account, partition, namespace, "+
				"cluster, orchestrator, name, card, array, element, node and label:KEY", part)
		}
		if !slices.Contains(parts, name) {
			parts = append(parts, name)
		}
	}
	return Grouping(strings.Join(parts, ",")), nil
}

// Parts has a grouping for each key.
func (by Grouping) Parts() (parts []Grouping) {
	for part := range strings.SplitSeq(string(by), ",") {
		parts = append(parts, Grouping(part))
	}
	return parts
}

// joinKeys names a group. It is nil if no key has a value.
func joinKeys(values []*string) *string {
	texts, known := make([]string, len(values)), false
	for i, value := range values {
		texts[i], known = *cmp.Or(value, new(NoValue)), known || value != nil
	}
	if !known {
		return nil
	}
	return new(strings.Join(texts, ","))
}

// keyOf is nil for a run that has no such value.
func (by Grouping) keyOf(s *Summary) *string {
	var values []*string
	for _, part := range by.Parts() {
		values = append(values, part.valueOf(s))
	}
	return joinKeys(values)
}

func (by Grouping) valueOf(s *Summary) *string {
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
