package envdetect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

// maxHosts bounds the expansion of a host list.
const maxHosts = 1 << 18

// Gres is how gres.conf numbers a node's GPUs.
type Gres struct {
	Minors []int // of the device files, in the order listed; empty if it names none
	// AutoDetect makes Slurm number them in the driver's order instead.
	AutoDetect bool
}

// ParseGres reads the lines of gres.conf that apply to a node.
func ParseGres(contents, node string) (gres Gres) {
	seen := map[int]bool{}
	for line := range strings.Lines(strings.ReplaceAll(contents, "\\\n", " ")) {
		line, _, _ = strings.Cut(line, "#")
		fields := map[string]string{}
		for _, field := range strings.Fields(line) {
			key, value, _ := strings.Cut(field, "=")
			fields[strings.ToLower(key)] = strings.Trim(value, `"`)
		}
		if nodes := fields["nodename"]; nodes != "" && !slices.Contains(ExpandHostlist(nodes), node) {
			continue
		}
		if detect := fields["autodetect"]; detect != "" {
			gres.AutoDetect = !strings.EqualFold(detect, "off")
		}
		if !strings.EqualFold(fields["name"], "gpu") {
			continue
		}
		for _, file := range ExpandHostlist(cmp.Or(fields["file"], fields["files"])) {
			// /dev/nvidia3 and /dev/dri/renderD131 both end in their minor.
			if minor, err := strconv.Atoi(file[len(strings.TrimRight(file, "0123456789")):]); err == nil && !seen[minor] {
				seen[minor] = true
				gres.Minors = append(gres.Minors, minor)
			}
		}
	}
	return gres
}

// ExpandHostlist expands Slurm's "a[01-03,7],b".
func ExpandHostlist(list string) (names []string) {
	start, inBrackets := 0, false
	for i, r := range list + "," {
		if inBrackets = r == '[' || inBrackets && r != ']'; r == ',' && !inBrackets {
			if start < i {
				names = expandHost(names, "", list[start:i])
			}
			start = i + 1
		}
	}
	return names
}

func expandHost(names []string, done, rest string) []string {
	prefix, rest, bracketed := strings.Cut(rest, "[")
	if !bracketed {
		return append(names, done+prefix)
	}
	ranges, rest, _ := strings.Cut(rest, "]")
	for span := range strings.SplitSeq(ranges, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, firstErr := strconv.ParseUint(from, 10, 24)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 24)
		for n := first; firstErr == nil && lastErr == nil && n <= last && len(names) < maxHosts; n++ {
			before := len(names)
			if names = expandHost(names, fmt.Sprintf("%s%s%0*d", done, prefix, len(from), n), rest); len(names) == before {
				return names // a later range is malformed
			}
		}
	}
	return names
}

// HookGPUs is what a Prolog says of the job's GPUs on this node: UUIDs if it has them, or else Slurm's numbers.
func HookGPUs(env Env) string {
	if visible := env.first(cudaVisible, "ROCR_VISIBLE_DEVICES"); strings.HasPrefix(visible, "GPU-") || strings.HasPrefix(visible, "MIG-") {
		return visible
	}
	if list := env.first("SLURM_JOB_GPUS", cudaVisible, "ROCR_VISIBLE_DEVICES"); list != "NoDevFiles" {
		return list
	}
	return ""
}

// ChooseForHook picks a job's GPUs from outside its cgroup, where numbers are positions in gres.conf.
func ChooseForHook(env Env, gres Gres, cards []gpu.Device) Chosen {
	list, numbered, order := HookGPUs(env), cards, "in the driver's order"
	if len(gres.Minors) > 0 && len(plainNumbers(list)) > 0 {
		numbered, order = gresOrder(gres, cards), "as gres.conf numbers them"
	}
	r := resolveCUDA(list, numbered)
	chosen := Chosen{Devices: expandSlices(r.devices), Problem: r.problem,
		Choice: record.Choice{Settled: true, Variables: Evidence(env), Reason: fmt.Sprintf("Slurm's Prolog gave %.1024s, %s", list, order)}}
	if r.problem != "" {
		chosen.Reason += " (" + r.problem + ")"
	}
	for i := range chosen.Devices {
		chosen.Devices[i].Allocated = true
		chosen.Devices[i].Sharing = cmp.Or(chosen.Devices[i].Sharing, sharing(env))
	}
	return chosen
}

func gresOrder(gres Gres, cards []gpu.Device) (ordered []gpu.Device) {
	for _, minor := range gres.Minors {
		at := slices.IndexFunc(cards, func(card gpu.Device) bool { return card.Minor != nil && *card.Minor == minor })
		if at >= 0 {
			ordered = append(ordered, cards[at])
		} else { // it keeps its place
			ordered = append(ordered, gpu.Device{GPU: record.GPU{Index: minor}, Err: fmt.Errorf("the driver lists no GPU with minor %d", minor)})
		}
	}
	if gres.AutoDetect {
		slices.SortStableFunc(ordered, func(a, b gpu.Device) int { return cmp.Compare(a.Index, b.Index) })
	}
	return ordered
}
