package stacks

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler/stacks/frame"
)

const (
	maxThreadsRead  = 512
	maxThreadStates = 32
	maxThreadStacks = 16
	maxThreadFrames = 32
)

// waitChannel is "" for a thread that runs, and where the kernel does not tell.
func waitChannel(pid int, task string) string {
	name, _ := os.ReadFile(procPath(pid, task+"wchan"))
	if string(name) == "0" {
		return ""
	}
	return string(name)
}

// threadStates counts a process's threads by name, state and wait channel, with the rarest first.
func threadStates(pid int) (states []string) {
	tasks, _ := os.ReadDir(procPath(pid, "task"))
	counts := map[string]int{}
	for _, task := range tasks[:min(len(tasks), maxThreadsRead)] {
		directory := "task/" + task.Name() + "/"
		stat, _ := os.ReadFile(procPath(pid, directory+"stat"))
		_, rest, _ := strings.Cut(string(stat), "(")
		end := strings.LastIndex(rest, ") ")
		if end < 0 || len(rest) < end+3 {
			continue
		}
		name, state := record.MaskText(rest[:end]), rest[end+2:end+3]
		counts[strings.TrimSpace(name+" "+state+" "+waitChannel(pid, directory))]++
	}
	kinds := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[a], counts[b]), cmp.Compare(a, b))
	})
	for _, kind := range kinds[:min(len(kinds), maxThreadStates)] {
		states = append(states, fmt.Sprintf("%d × %s", counts[kind], kind))
	}
	return states
}

// distinctStacks has a text for each.
func distinctStacks(stacks []frame.Stack) (texts []string) {
	for _, stack := range stacks {
		text := strings.Join(stack[:min(len(stack), maxThreadFrames)].Texts(), "\n")
		if len(texts) < maxThreadStacks && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}
