package guard

import (
	"strings"
	"testing"
)

func TestSpansNodes(t *testing.T) {
	for command, want := range map[string]bool{
		"torchrun --nnodes 2 train.py":                  true,
		"torchrun --nnodes=1:4 train.py":                true,
		"bash -c cd x; torchrun --nnodes=$N train.py":   true,
		"accelerate launch --num_machines 2 train.py":   true,
		"python main.py fit --trainer.num_nodes=4":      true,
		"torchrun --nnodes=1 --nproc-per-node 8 t.py":   false,
		"bash -c torchrun --nnodes '1' t.py; echo done": false,
		"torchrun --standalone --nproc-per-node 8 t.py": false,
	} {
		if SpansNodes(strings.Fields(command), "") != want {
			t.Errorf("%s: want %v", command, want)
		}
	}
	if !SpansNodes([]string{"torchrun", "t.py"}, "2") {
		t.Error("PET_NNODES was not read")
	}
}
