package envdetect

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxIncludeDepth = 16
	maxNodeGPUs     = 1024
)

// Gres is what Slurm's configuration says of a node's GPUs.
type Gres struct {
	// Devices are gres.conf's, in the order in which Slurm reads them.
	Devices []GresDevice `json:"devices,omitempty"`
	// Counts is the node's Gres in slurm.conf. It is nil if that is unknown.
	Counts     []GresCount `json:"counts,omitempty"`
	AutoDetect string      `json:"auto_detect,omitempty"`
	// SetsEnvFlags is true if Flags decide which vendors' variables Slurm sets.
	SetsEnvFlags bool `json:"sets_env_flags,omitempty"`
	// SlurmRelease is 22 for Slurm 22.05, or 0 if unknown.
	SlurmRelease int `json:"slurm_release,omitempty"`
	// Problem says why gres.conf could not be read.
	Problem string `json:"problem,omitempty"`
	// Earlier is what the files said before an edit, which slurmd may not have read.
	Earlier *Gres `json:"earlier,omitempty"`
}

// GresCount is one type's part of a node's Gres.
type GresCount struct {
	Type  string `json:"type,omitempty"`
	Count int    `json:"count"`
}

// ReadGres reads the configuration that a node's slurmd runs with.
func ReadGres(env Env, node string) Gres {
	slurmConf := env["SLURM_CONF"]
	if slurmConf == "" {
		slurmConf = "/etc/slurm/slurm.conf"
		if _, err := os.Stat(slurmConf); err != nil {
			slurmConf = "/run/slurm/conf/slurm.conf" // a configless slurmd's copy
		}
	}
	reader := confReader{dir: filepath.Dir(slurmConf), cluster: env["SLURM_CLUSTER_NAME"]}
	var gres Gres
	if lines, err := reader.read(slurmConf, 0); err == nil {
		gres.Counts = nodeCounts(lines, node)
	}
	lines, err := reader.read(filepath.Join(reader.dir, "gres.conf"), 0)
	if err != nil {
		gres.Problem = err.Error()
	}
	gres.addLines(lines, node, &deviceFiles{hostRoot: cmp.Or(env["GPUWRAP_HOST_ROOT"], "/")})
	return gres
}

// confLine is a line of KEY=VALUE pairs, with the keys in lower case.
type confLine struct {
	firstKey string
	values   map[string]string
}

func (l confLine) names(node string) bool {
	return l.firstKey == "nodename" && slices.Contains(ExpandHostlist(l.values["nodename"]), node)
}

var (
	confComment      = regexp.MustCompile(`(?m)(^|[^\\\n])#.*`)
	confContinuation = regexp.MustCompile(`\\[ \t\r]*\n`)
	confPair         = regexp.MustCompile(`(\w+)\s*=\s*("[^"]*"|\S+)`)
)

type confReader struct{ dir, cluster string }

// read gives a file's lines, with those of the files that it includes in their places.
func (r confReader) read(path string, depth int) (lines []confLine, err error) {
	if depth > maxIncludeDepth {
		return nil, fmt.Errorf("%s includes itself", path)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	contents := confComment.ReplaceAllString(string(data), "$1")
	for text := range strings.Lines(confContinuation.ReplaceAllString(contents, "")) {
		words := strings.Fields(text)
		if len(words) < 2 || !strings.EqualFold(words[0], "include") {
			lines = append(lines, parseConfLine(text))
			continue
		}
		name := strings.ReplaceAll(words[1], "%c", strings.ToLower(r.cluster))
		if strings.Contains(name, "*") {
			continue // Slurm skips a glob
		}
		if !filepath.IsAbs(name) {
			name = filepath.Join(r.dir, name)
		}
		included, err := r.read(name, depth+1)
		if err != nil {
			return nil, err
		}
		lines = append(lines, included...)
	}
	return lines, nil
}

func parseConfLine(text string) confLine {
	line := confLine{values: map[string]string{}}
	for _, pair := range confPair.FindAllStringSubmatch(text, -1) {
		key := strings.ToLower(pair[1])
		line.firstKey = cmp.Or(line.firstKey, key)
		line.values[key] = strings.Trim(pair[2], `"`)
	}
	return line
}

func nodeCounts(slurmConf []confLine, node string) []GresCount {
	byDefault := ""
	for _, line := range slurmConf {
		if line.firstKey == "nodename" && strings.EqualFold(line.values["nodename"], "default") {
			byDefault = cmp.Or(line.values["gres"], byDefault)
		} else if line.names(node) {
			return ParseGresCounts(cmp.Or(line.values["gres"], byDefault))
		}
	}
	return nil
}

var gresSockets = regexp.MustCompile(`\([^)]*\)`)

// ParseGresCounts reads the GPUs in a node's Gres, such as "gpu:a100:2(S:0,1),gpu:h100:2,shard:8".
func ParseGresCounts(gres string) (counts []GresCount) {
	for entry := range strings.SplitSeq(gresSockets.ReplaceAllString(gres, ""), ",") {
		parts := slices.DeleteFunc(strings.Split(entry, ":"), func(part string) bool { return part == "no_consume" })
		if len(parts) == 0 || parts[0] != "gpu" {
			continue
		}
		count, err := strconv.ParseUint(parts[len(parts)-1], 10, 32)
		if err == nil {
			parts = parts[:len(parts)-1]
		} else {
			count = 1
		}
		kind := strings.Join(parts[1:], ":")
		at := slices.IndexFunc(counts, func(c GresCount) bool { return c.Type == kind })
		if at < 0 {
			at, counts = len(counts), append(counts, GresCount{Type: kind})
		}
		counts[at].Count += int(min(count, maxNodeGPUs))
	}
	return counts
}

// addLines takes the lines for every node before the node's own, as Slurm does.
func (g *Gres) addLines(gresConf []confLine, node string, files *deviceFiles) {
	var common, own []confLine
	var commonDetect, ownDetect string
	for _, line := range gresConf {
		switch {
		case line.firstKey == "autodetect":
			common, commonDetect = append(common, line), line.values["autodetect"]
		case line.firstKey == "name":
			common = append(common, line)
		case line.names(node):
			own, ownDetect = append(own, line), cmp.Or(line.values["autodetect"], ownDetect)
		}
	}
	g.AutoDetect = strings.ToLower(cmp.Or(ownDetect, commonDetect))
	if g.AutoDetect == "off" {
		g.AutoDetect = ""
	}
	for _, line := range append(common, own...) {
		if strings.EqualFold(line.values["name"], "gpu") {
			g.Devices = append(g.Devices, lineDevices(line, files)...)
			g.SetsEnvFlags = g.SetsEnvFlags || strings.Contains(strings.ToLower(line.values["flags"]), "_env")
		}
	}
}

func lineDevices(line confLine, files *deviceFiles) (devices []GresDevice) {
	if multiple := line.values["multiplefiles"]; multiple != "" {
		devices = append(devices, files.identify(ExpandHostlist(multiple)))
	}
	paths := ExpandHostlist(cmp.Or(line.values["file"], line.values["files"]))
	for _, path := range paths[:min(len(paths), maxNodeGPUs)] {
		devices = append(devices, files.identify([]string{path}))
	}
	if len(devices) == 0 {
		count, _ := strconv.ParseUint(cmp.Or(line.values["count"], "1"), 10, 32)
		devices = make([]GresDevice, min(count, maxNodeGPUs))
	}
	self := slices.Index(strings.Split(cmp.Or(line.values["links"], line.values["link"]), ","), "-1")
	for i := range devices {
		devices[i].Type = line.values["type"]
		if self >= 0 {
			devices[i].Link = &self
		}
	}
	return devices
}
