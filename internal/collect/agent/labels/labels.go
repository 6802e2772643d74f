// Package labels gives a node the labels of NVIDIA's GPU Feature Discovery, in a file for Node Feature Discovery.
package labels

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

const (
	domain = "nvidia.com/"
	// longestValue is Kubernetes' limit.
	longestValue = 63
	// unknown is GPU Feature Discovery's own value for a machine or mode that cannot be told.
	unknown = "unknown"
)

// set maps names, without their domain, to values.
type set map[string]string

// file is the form that Node Feature Discovery reads.
func (s set) file() []byte {
	var lines []byte
	for _, name := range slices.Sorted(maps.Keys(s)) {
		lines = fmt.Appendf(lines, "%s%s=%s\n", domain, name, s[name])
	}
	return lines
}

// node works out one set of labels.
type node struct {
	Settings
	cards    []gpu.CardFacts
	labels   set
	warnings []string
}

func (n *node) warn(format string, args ...any) {
	n.warnings = append(n.warnings, fmt.Sprintf(format, args...))
}

func describe(inventory gpu.Inventory, settings Settings) (labels set, warnings []string, err error) {
	n := &node{Settings: settings, labels: set{}}
	for _, card := range inventory.Cards {
		switch {
		case card.Fault != "":
			n.warn("GPU %d is left out: %s", card.Index, card.Fault)
		case !strings.HasSuffix(card.Name, "DGX Display"): // the device plugin does not offer it
			n.cards = append(n.cards, card)
		}
	}
	if len(n.cards) == 0 && len(n.warnings) > 0 {
		return nil, nil, fmt.Errorf("no GPU answers; %s", n.warnings[0])
	} else if len(n.cards) == 0 {
		return n.labels, []string{"the driver lists no GPU; in a container, set NVIDIA_VISIBLE_DEVICES=all"}, nil
	}
	n.addVersions(inventory)
	n.addMachine()
	n.addMode()
	n.addClique()
	n.addIfAny("mig.capable", func(card gpu.CardFacts) *bool { return card.MIGCapable })
	n.addIfAny("vgpu.present", func(card gpu.CardFacts) *bool { return card.Virtual })
	n.labels["mps.capable"] = strconv.FormatBool(
		n.Sharing.Strategy == shareByMPS && !slices.ContainsFunc(n.cards, isSplit))
	n.addWholeCards()
	err = n.addSlices()
	return n.labels, n.warnings, err
}

var driverVersion = regexp.MustCompile(`^(\d+)\.(\d+)(?:\.(\d+))?$`)

// addVersions gives each part under its present name, and under the deprecated one.
func (n *node) addVersions(inventory gpu.Inventory) {
	if parts := driverVersion.FindStringSubmatch(inventory.DriverVersion); parts != nil {
		maps.Copy(n.labels, set{"cuda.driver-version.full": parts[0],
			"cuda.driver-version.major": parts[1], "cuda.driver-version.minor": parts[2],
			"cuda.driver-version.revision": parts[3],
			"cuda.driver.major":            parts[1], "cuda.driver.minor": parts[2], "cuda.driver.rev": parts[3]})
	} else {
		n.warn("the driver's version is left out: %q is not X.Y or X.Y.Z", inventory.DriverVersion)
	}
	if version := inventory.CUDAVersion; version > 0 {
		major, minor := strconv.Itoa(version/1000), strconv.Itoa(version%1000/10)
		maps.Copy(n.labels, set{"cuda.runtime-version.full": major + "." + minor,
			"cuda.runtime-version.major": major, "cuda.runtime-version.minor": minor, "cuda.runtime.major": major,
			"cuda.runtime.minor": minor})
	}
}

func (n *node) addMachine() {
	name, err := os.ReadFile(n.MachineTypeFile)
	if err != nil && n.MachineTypeFile != "" {
		n.warn("gpu.machine is unknown: %v (see --machine-type-file)", err)
	}
	n.labels["gpu.machine"] = value(string(name), "")
	if n.labels["gpu.machine"] == "" {
		n.labels["gpu.machine"] = unknown
	}
}

var modeOfPCIClass = map[string]string{"0x030000": "graphics", "0x030200": "compute"}

func (n *node) addMode() {
	modes := map[string]bool{}
	for _, card := range n.cards {
		class, _ := os.ReadFile(filepath.Join(n.HostRoot, "sys/bus/pci/devices", card.PCIBusID, "class"))
		modes[modeOfPCIClass[strings.TrimSpace(string(class))]] = true
	}
	n.labels["gpu.mode"] = unknown
	if len(modes) == 1 && !modes[""] {
		n.labels["gpu.mode"] = slices.Collect(maps.Keys(modes))[0]
	}
}

func (n *node) addClique() {
	var cliques []string
	for _, card := range n.cards {
		if card.Clique != "" && !slices.Contains(cliques, card.Clique) {
			cliques = append(cliques, card.Clique)
		}
	}
	if len(cliques) == 1 {
		n.labels["gpu.clique"] = cliques[0]
	} else if len(cliques) > 1 {
		n.warn("gpu.clique is left out: the GPUs are in %s", strings.Join(cliques, " and "))
	}
}

// addIfAny says true if one card has a property, and false only if all are known to lack it.
func (n *node) addIfAny(name string, property func(gpu.CardFacts) *bool) {
	if slices.ContainsFunc(n.cards, func(card gpu.CardFacts) bool { return property(card) != nil && *property(card) }) {
		n.labels[name] = "true"
	} else if !slices.ContainsFunc(n.cards, func(card gpu.CardFacts) bool { return property(card) == nil }) {
		n.labels[name] = "false"
	}
}

var forbidden = regexp.MustCompile(`[^A-Za-z0-9_. -]`)

// value makes a label's value of some text, which is cut if need be to leave room for the suffix.
func value(text, suffix string) string {
	const punctuation = "-_." // which may not come first or last
	text = strings.TrimLeft(strings.Join(strings.Fields(forbidden.ReplaceAllString(text, "")), "-"), punctuation)
	text = text[:min(len(text), max(0, longestValue-len(suffix)))]
	return strings.Trim(strings.TrimRight(text, punctuation)+suffix, punctuation)
}
