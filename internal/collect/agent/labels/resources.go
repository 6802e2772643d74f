package labels

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// The ways in which the device plugin offers MIG slices.
const (
	MIGNone   = "none"
	MIGSingle = "single"
	MIGMixed  = "mixed"
)

// wholeGPU is the resource nvidia.com/gpu.
const wholeGPU = "gpu"

func isSplit(card gpu.CardFacts) bool { return card.MIGEnabled }

// addWholeCards describes one model, as the labels have room for no more:
// the commonest, and one without MIG if there is any.
func (n *node) addWholeCards() {
	counts := map[string]int{}
	for _, card := range n.cards {
		counts[card.Name]++
	}
	candidates := slices.DeleteFunc(slices.Clone(n.cards), isSplit)
	if len(candidates) == 0 {
		candidates = n.cards
	}
	card := slices.MaxFunc(candidates, func(a, b gpu.CardFacts) int { return counts[a.Name] - counts[b.Name] })
	if len(counts) > 1 {
		n.warn("this node has %d models of GPU, and the gpu.* labels describe only its %s", len(counts), card.Name)
	}
	if card.MIGEnabled {
		n.addUnusable(value(card.Name, ""), counts[card.Name])
	} else {
		n.addResource(wholeGPU, card.Name, "", counts[card.Name])
	}
	if card.MemoryBytes > 0 {
		n.labels["gpu.memory"] = strconv.FormatUint(card.MemoryBytes>>20, 10)
	}
	if card.ComputeMajor > 0 {
		maps.Copy(n.labels, set{"gpu.family": family(card.ComputeMajor, card.ComputeMinor),
			"gpu.compute.major": strconv.Itoa(card.ComputeMajor), "gpu.compute.minor": strconv.Itoa(card.ComputeMinor)})
	}
}

// addUnusable describes cards that no pod can have whole.
func (n *node) addUnusable(product string, count int) {
	maps.Copy(n.labels, set{
		"gpu.product": product, "gpu.count": strconv.Itoa(count), "gpu.replicas": "0",
		"gpu.sharing-strategy": notShared,
	})
}

func (n *node) addResource(resource, model, suffix string, count int) {
	replicas, strategy := 1, notShared
	if shared := n.Sharing.Replicas[domain+resource]; shared > 1 {
		replicas, strategy = shared, n.Sharing.Strategy
		if !n.Sharing.Renamed {
			suffix += "-SHARED"
		}
	}
	maps.Copy(n.labels, set{resource + ".product": value(model, suffix), resource + ".count": strconv.Itoa(count),
		resource + ".replicas": strconv.Itoa(replicas), resource + ".sharing-strategy": strategy})
}

// families goes by the major part of the compute capability. 7 and 8 each hold two.
var families = map[int]string{
	1: "tesla", 2: "fermi", 3: "kepler", 5: "maxwell", 6: "pascal", 7: "volta", 8: "ampere", 9: "hopper",
	10: "blackwell", 12: "blackwell", 13: "rubin",
}

func family(major, minor int) string {
	switch {
	case major == 7 && minor >= 5:
		return "turing"
	case major == 8 && minor >= 9:
		return "ada-lovelace"
	case families[major] == "":
		return "undefined"
	}
	return families[major]
}

// sliceKind is a node's slices of one profile.
type sliceKind struct {
	gpu.SliceFacts
	model string
	count int
}

func (n *node) addSlices() error {
	if n.MIGStrategy == MIGNone {
		return nil
	}
	n.labels["mig.strategy"] = n.MIGStrategy
	kinds, err := sliceKinds(n.cards)
	if err != nil {
		return fmt.Errorf("%w; in a container, set NVIDIA_MIG_MONITOR_DEVICES=all and add the capability SYS_ADMIN",
			err)
	}
	firstSplit := slices.IndexFunc(n.cards, isSplit)
	if n.MIGStrategy == MIGSingle && firstSplit >= 0 {
		if reason := whyNotSingle(n.cards, kinds); reason != "" {
			n.warn("--mig-strategy single does not fit this node, so it is labelled MIG-INVALID: %s", reason)
			n.addUnusable(value(n.cards[firstSplit].Name, "-MIG-INVALID"), 0)
			maps.Copy(n.labels, set{"gpu.memory": "0", "gpu.sharing-strategy": ""})
			return nil
		}
	}
	for profile, kind := range kinds {
		resource := wholeGPU
		if n.MIGStrategy == MIGMixed {
			resource = "mig-" + profile
		}
		n.addResource(resource, kind.model, "-MIG-"+profile, kind.count)
		n.labels[resource+".memory"] = strconv.FormatUint(kind.MemoryMiB, 10)
		for name, count := range map[string]uint32{
			"multiprocessors": kind.Multiprocessors, "slices.gi": kind.GPUInstanceSlices,
			"slices.ci":    kind.ComputeSlices,
			"engines.copy": kind.Copiers, "engines.decoder": kind.Decoders, "engines.encoder": kind.Encoders,
			"engines.jpeg": kind.JPEG, "engines.ofa": kind.OFA,
		} {
			n.labels[resource+"."+name] = fmt.Sprint(count)
		}
	}
	return nil
}

func sliceKinds(cards []gpu.CardFacts) (map[string]sliceKind, error) {
	kinds := map[string]sliceKind{}
	for _, card := range cards {
		if card.SlicesFault != "" {
			return nil, fmt.Errorf("cannot list the MIG slices of GPU %d: %s", card.Index, card.SlicesFault)
		}
		for _, slice := range card.Slices {
			profile := profileOf(slice, card.MemoryBytes)
			if profile == "" {
				return nil, fmt.Errorf("cannot tell the MIG profiles of GPU %d", card.Index)
			}
			kinds[profile] = sliceKind{slice, card.Name, kinds[profile].count + 1}
		}
	}
	return kinds, nil
}

func whyNotSingle(cards []gpu.CardFacts, kinds map[string]sliceKind) string {
	for _, card := range cards {
		if !card.MIGEnabled {
			return fmt.Sprintf("GPU %d has MIG off", card.Index)
		} else if len(card.Slices) == 0 {
			return fmt.Sprintf("GPU %d has no slices", card.Index)
		}
	}
	if len(kinds) > 1 {
		return "it has the profiles " + strings.Join(slices.Sorted(maps.Keys(kinds)), ", ")
	}
	return ""
}

var profileInName = regexp.MustCompile(`MIG ((?:\d+c\.)?\d+g\.\d+gb(?:[+-][a-z.]*[a-z])?)$`)

// profileOf is a profile as resources are named after it, such as 3g.20gb or 1g.5gb.me. It is empty if unknown.
func profileOf(slice gpu.SliceFacts, cardBytes uint64) string {
	if found := profileInName.FindStringSubmatch(slice.Name); found != nil {
		return strings.ReplaceAll(found[1], "+", ".")
	}
	if cardBytes == 0 {
		return ""
	}
	// A slice has whole eighths of its card's memory, less what the driver keeps.
	eighths, cardGiB := math.Ceil(8*float64(slice.MemoryMiB<<20)/float64(cardBytes)),
		math.Ceil(float64(cardBytes)/(1<<30))
	profile := fmt.Sprintf("%dg.%.0fgb", slice.GPUInstanceSlices, math.Round(cardGiB*eighths/8))
	if slice.ComputeSlices != slice.GPUInstanceSlices {
		return fmt.Sprintf("%dc.%s", slice.ComputeSlices, profile)
	}
	return profile
}
