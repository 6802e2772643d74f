package guard

import (
	"regexp"
	"strings"
)

// nodeCount finds the options by which torchrun, DeepSpeed, Accelerate, Lightning and vLLM are told of their nodes,
// also inside a shell's script.
var nodeCount = regexp.MustCompile(`(?:^|\s)--(?:\w+\.)?(?:nnodes|num[-_]nodes|num[-_]machines)[=\s]+["']?([^\s"';]+)`)

// SpansNodes reports whether a command is, or may be, one node's part of a job on several.
// petNodes is the value of PET_NNODES, which torchrun takes for --nnodes.
func SpansNodes(command []string, petNodes string) bool {
	count := petNodes
	if found := nodeCount.FindStringSubmatch(strings.Join(command, " ")); found != nil {
		count = found[1]
	}
	return count != "" && count != "1" && count != "1:1"
}
