package frame

import (
	"cmp"
	"slices"
	"strings"
)

// Import is the function of a stack that is importing a module.
const Import = "import"

// Place says where a stack is, as its author would: the innermost line of their own code, and the function that it
// is in or, if it has called an installed package, the function by which the innermost package was entered.
func (s Stack) Place() (function, location string) {
	s = s.sinceFork()
	if len(s) == 0 {
		return "", ""
	}
	// Libraries make code with exec, so <string> is the user's only if nothing else is, as with python -c.
	own := slices.IndexFunc(s, func(f Frame) bool { return f.IsOwn() && f.File != "<string>" })
	if own < 0 {
		own = slices.IndexFunc(s, Frame.IsOwn)
	}
	// With no code of the user's, a package's line says more than the standard library's.
	called, caller := s, s[max(0, slices.IndexFunc(s, func(f Frame) bool { return f.library() != "" }))]
	if own >= 0 {
		called, caller = s[:own], s[own]
	}
	if slices.ContainsFunc(called, func(f Frame) bool { return strings.HasPrefix(f.File, "<frozen importlib") }) {
		return Import, caller.Location()
	}
	function = cmp.Or(called.entryPoint(), caller.Function)
	if function == "<module>" && len(called) > 0 {
		function = called[len(called)-1].Function
	}
	return function, caller.Location()
}

// entryPoint is "" unless some frame is in an installed package.
func (s Stack) entryPoint() (function string) {
	var library string
	for _, f := range s {
		library = cmp.Or(library, f.library())
		switch {
		case f.library() == "":
		case f.library() != library:
			return function
		case function == "" || !f.isGlue():
			function = f.publicName()
		}
	}
	return function
}

// glue passes a call on. Python 3.10 has no qualified names, so decorators are listed too.
var glue = []string{
	"wrapper", "wrapped", "inner", "decorate_context", "decorate_autocast", "_fn", "_call_impl", "_wrapped_call_impl",
}

func (f Frame) isGlue() bool {
	return strings.Contains(f.Function, "<locals>") || slices.Contains(glue, baseName(f.Function))
}

func baseName(function string) string { return function[strings.LastIndexByte(function, '.')+1:] }

// publicName gives PyTorch's private iterator the name that its users know.
func (f Frame) publicName() string {
	method := baseName(f.Function)
	if strings.HasSuffix(f.File, "torch/utils/data/dataloader.py") && method == "__next__" {
		return "DataLoader.__next__"
	}
	return f.Function
}

// Own has the frames of the user's code.
func (s Stack) Own() Stack {
	return slices.DeleteFunc(slices.Clone(s.sinceFork()), func(f Frame) bool { return !f.IsOwn() })
}

// call matches frames by the end of their file's path, and by their function unless that is "".
type call struct{ file, function string }

func (s Stack) has(calls []call) bool {
	return slices.ContainsFunc(s, func(f Frame) bool {
		return slices.ContainsFunc(calls, func(c call) bool {
			return strings.HasSuffix(f.File, c.file) && (c.function == "" || c.function == baseName(f.Function))
		})
	})
}

func (s Stack) innermost(frames int) Stack { return s[:min(len(s), frames)] }

var (
	collectives = []call{
		{"torch/distributed/distributed_c10d.py", ""}, {"torch/distributed/_functional_collectives.py", ""},
		{"torch/distributed/rendezvous.py", ""}, {"torch/nn/parallel/distributed.py", ""},
		{"torch/distributed/utils.py", ""}, {"torch/cuda/__init__.py", "synchronize"}, {"torch/cuda/streams.py", ""},
		{"torch/autograd/graph.py", "_engine_run_backward"}, {"torch/autograd/__init__.py", "backward"},
	}
	launchers = []call{
		{"torch/distributed/launcher/api.py", "launch_agent"}, {"torch/multiprocessing/spawn.py", "join"},
		{"deepspeed/launcher/launch.py", "main"}, {"deepspeed/launcher/runner.py", "main"},
		{"accelerate/commands/launch.py", "launch_command"},
	}
	// A forked process keeps its parent's frames, with one of these inside them.
	childEntries = []call{{"multiprocessing/process.py", "_bootstrap"}}
	childWaits   = []call{
		{"subprocess.py", "wait"}, {"subprocess.py", "communicate"}, {"multiprocessing/process.py", "join"},
	}
	services = []call{
		{"torch/utils/data/_utils/worker.py", "_worker_loop"}, {"multiprocessing/resource_tracker.py", "main"},
		{"torch/_inductor/compile_worker/__main__.py", ""}, {"tensorboard/main.py", ""},
	}
)

// WaitsForPeers reports whether the stack is in a collective, or in a call that waits for the GPU to finish one.
func (s Stack) WaitsForPeers() bool { return s.innermost(1).has(collectives) }

// Activity is what a process does for its job, as far as its main thread shows.
type Activity int

// The activities.
const (
	Other Activity = iota
	Launching
	WaitingForChild
	Serving
)

// sinceFork leaves out the frames that a process has from its parent.
func (s Stack) sinceFork() Stack {
	for i := range s {
		if s[i : i+1].has(childEntries) {
			return s[:i+1]
		}
	}
	return s
}

// Activity goes by the well-known functions in the stack.
func (s Stack) Activity() Activity {
	s = s.sinceFork()
	switch {
	case s.has(services):
		return Serving
	case s.has(launchers):
		return Launching
	case s.innermost(4).has(childWaits):
		return WaitingForChild
	default:
		return Other
	}
}
