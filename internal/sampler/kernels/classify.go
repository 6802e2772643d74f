// Package kernels sums the kernels and copies that ran on a GPU into rows of the kernels stream.
package kernels

import (
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// communicationWords are in the names, mangled or not, of the kernels of NCCL, RCCL, MSCCL, NVSHMEM and DeepEP,
// and of the all-reduces of vLLM and PyTorch's symmetric memory.
var communicationWords = []string{
	"nccl", "rccl", "msccl", "nvshmem", "rocshmem", "deep_ep", "cross_device_reduce",
	"allreduce_", "all_reduce_kernel", "allreducekernel", "multimem_all_",
}

// copyPrefixes begin the names of copies: PyTorch's, and those that ROCm before 7.2 reports as kernels.
var copyPrefixes = []string{"Memcpy", "Memset", "MEMORY_COPY_", "__amd_rocclr_copyBuffer", "__amd_rocclr_fillBuffer"}

// Classify tells a kernel's class from its name. Copies are named as PyTorch names them: "Memcpy HtoD", "Memset".
func Classify(name string) record.KernelClass {
	if slices.ContainsFunc(copyPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return record.ClassCopy
	}
	// A compute kernel may take a communication library's type as an argument.
	function, _, _ := strings.Cut(strings.ReplaceAll(name, "(anonymous namespace)", ""), "(")
	function = strings.ToLower(function)
	if slices.ContainsFunc(communicationWords, func(word string) bool { return strings.Contains(function, word) }) {
		return record.ClassCommunication
	}
	return record.ClassCompute
}
