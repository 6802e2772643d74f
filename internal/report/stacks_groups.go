package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/analysis/query"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

// namedGroups is how many groups a sentence names before the largest.
const namedGroups = 3

// StackGroup is processes of one role that are at the same place, by the same way through the user's code.
type StackGroup struct {
	Role  record.ProcessRole `json:"role"`
	Ranks []int              `json:"ranks"`
	// Function and Location are nil where there are no Python frames.
	Function *string `json:"function"`
	Location *string `json:"location"`
	// Odd is set for workers that are not with the rest.
	Odd           bool           `json:"odd"`
	WaitsForPeers bool           `json:"waits_for_peers"`
	Processes     []ProcessStack `json:"processes"`

	own frame.Stack
	// caller tells it from another group at the same place.
	caller string
	// sharesRank is set if a rank's number does not identify its workers.
	sharesRank bool
}

// groupKey leaves out directories, which may differ between nodes, and the insides of libraries, where a loop polls.
func groupKey(p ProcessStack, own frame.Stack) string {
	key := []string{string(p.Role)}
	if p.Function == nil {
		key = append(key, p.Process, p.State, *cmp.Or(p.WaitChannel, new("")))
	} else {
		key = append(key, *p.Function, *cmp.Or(p.Location, new("")))
	}
	for _, f := range own {
		key = append(key, f.Location())
	}
	return strings.Join(key, "\x00")
}

var roleOrder = []record.ProcessRole{record.RoleWorker, record.RoleHelper, record.RoleLauncher}

// groupStacks puts the smallest group of workers first and, of two alike, the one that is not waiting for the other.
func groupStacks(processes []ProcessStack) []StackGroup {
	groups, positions, workersOfRank := []StackGroup{}, map[string]int{}, map[int]int{}
	for _, p := range processes {
		stack := frame.Parse(p.Frames)
		own := stack.Own()
		key := groupKey(p, own)
		if _, known := positions[key]; !known {
			positions[key] = len(groups)
			groups = append(groups, StackGroup{
				Role: p.Role, Function: p.Function, Location: p.Location,
				WaitsForPeers: stack.WaitsForPeers(), own: own,
			})
		}
		g := &groups[positions[key]]
		g.Processes, g.Ranks = append(g.Processes, p), slices.Compact(append(g.Ranks, p.Rank))
		if p.Role == record.RoleWorker {
			workersOfRank[p.Rank]++
		}
	}
	slices.SortStableFunc(groups, func(a, b StackGroup) int {
		return cmp.Or(cmp.Compare(slices.Index(roleOrder, a.Role), slices.Index(roleOrder, b.Role)),
			cmp.Compare(a.weight(), b.weight()))
	})
	workers := workerGroups(groups)
	for i := range workers {
		g := &workers[i]
		g.Odd = g.weight() < workers[len(workers)-1].weight()
		g.sharesRank = slices.ContainsFunc(g.Ranks, func(rank int) bool { return workersOfRank[rank] > 1 })
		g.caller = g.callerAmong(workers)
	}
	return groups
}

func (g *StackGroup) weight() int {
	if g.WaitsForPeers {
		return 2*len(g.Processes) + 1
	}
	return 2 * len(g.Processes)
}

func workerGroups(groups []StackGroup) []StackGroup {
	end := slices.IndexFunc(groups, func(g StackGroup) bool { return g.Role != record.RoleWorker })
	if end < 0 {
		return groups
	}
	return groups[:end]
}

// callerAmong is the innermost line at which the group's way parts from that of another at the same place.
func (g *StackGroup) callerAmong(groups []StackGroup) string {
	for i := range groups {
		other := &groups[i]
		if other == g || g.Location == nil || other.Location == nil || *other.Location != *g.Location {
			continue
		}
		for depth, f := range g.own {
			if depth >= len(other.own) || other.own[depth].Location() != f.Location() {
				return f.Location()
			}
		}
	}
	return ""
}

// Who names a group's processes: "rank 5", "ranks 0-4,6" or "process 812 of rank 0".
func (g *StackGroup) Who() string {
	ranks := "rank " + text.Ranges(g.Ranks)
	if len(g.Ranks) > 1 {
		ranks = "ranks " + text.Ranges(g.Ranks)
	}
	switch {
	case g.Role == record.RoleWorker && !g.sharesRank:
		return ranks
	case len(g.Processes) == 1:
		return fmt.Sprintf("process %d of %s", g.Processes[0].PID, ranks)
	default:
		return fmt.Sprintf("%d processes of %s", len(g.Processes), ranks)
	}
}

var stateWords = map[string]string{
	"R": "running", "S": "sleeping", "D": "in uninterruptible sleep", "T": "stopped", "t": "stopped by a debugger",
	"Z": "ended",
}

// Activity is a process's state and wait channel, in words.
func (p *ProcessStack) Activity() string {
	words := cmp.Or(stateWords[p.State], "in state "+p.State)
	if p.WaitChannel != nil {
		words += " (" + *p.WaitChannel + ")"
	}
	return words
}

// Where is such as "in `all_reduce`, train.py:90", or for a process with no frames "in `a.out`, running".
func (g *StackGroup) Where() string {
	if g.Function == nil {
		return "in `" + g.Processes[0].Process + "`, " + g.Processes[0].Activity()
	}
	where := describePlace(*g.Function, *cmp.Or(g.Location, new("")))
	if g.caller != "" {
		where += ", called from " + g.caller
	}
	return where
}

func describePlace(function, location string) string {
	switch function {
	case frame.Import:
		return "in an import, " + location
	case "<module>":
		return "at " + location
	default:
		return "in `" + function + "`, " + location
	}
}

func (g *StackGroup) clause(who string) string {
	verbs := [2]string{"is", "are"}
	if g.WaitsForPeers {
		verbs = [2]string{"waits", "wait"}
	}
	return who + " " + verbs[min(len(g.Processes), 2)-1] + " " + g.Where()
}

// describeGroups is such as "rank 5 is in `save`, train.py:88; the other 63 wait in `all_reduce`, train.py:90".
func describeGroups(groups []StackGroup) string {
	workers := workerGroups(groups)
	if len(workers) == 0 {
		return ""
	}
	others, largest := workers[:len(workers)-1], workers[len(workers)-1]
	var clauses []string
	unnamed := 0
	for i := range others {
		if i < namedGroups {
			clauses = append(clauses, others[i].clause(others[i].Who()))
		} else {
			unnamed += len(others[i].Processes)
		}
	}
	who := largest.Who()
	switch size := len(largest.Processes); {
	case size == 1 || unnamed > 0:
	case len(others) > 0:
		who = fmt.Sprint("the other ", size)
	case largest.sharesRank:
	case size == 2:
		who = "both ranks"
	default:
		who = fmt.Sprintf("all %d ranks", size)
	}
	clauses = append(clauses, largest.clause(who))
	if unnamed > 0 {
		clauses = append(clauses, fmt.Sprint(unnamed, " more elsewhere"))
	}
	return strings.Join(clauses, "; ")
}

// DescribeNCCL is a sentence, or "" if NCCL found nothing.
func DescribeNCCL(status *query.NCCL, most int) string {
	if status == nil {
		return ""
	}
	phrases := slices.Concat(status.Dead, status.Lagging)
	if len(phrases) > most {
		phrases = append(phrases[:most], fmt.Sprint("and ", len(phrases)-most, " more"))
	}
	return "NCCL says that " + strings.Join(phrases, "; ") + "."
}
