package failure

import (
	"regexp"
	"strings"
	"sync"
)

// anyOf compiles on first use, since every wrapper links this and few need it.
func anyOf(phrases ...string) func(exception string) bool {
	pattern := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?i)" + strings.Join(phrases, "|")) })
	return func(exception string) bool { return exception != "" && pattern().MatchString(exception) }
}

// What frameworks say in an exception's last line.
var (
	saysPeerGone = anyOf(`connection (closed|reset) by (remote )?peer`, `gloo.*(read error|timed out|broken pipe)`,
		`remote process exited`, `ncclRemoteError`, `collective operation timeout`, `NCCL communicator was aborted`,
		`DistNetworkError`, `Rendezvous(Connection|Closed)Error`, `another task (died|has failed)`)
	saysInterrupted = anyOf(`^KeyboardInterrupt`, `SignalException`)
	saysGPUMemory   = anyOf(`(CUDA|HIP|GPU)( error:| failure \d* ?'?)? ?out of memory`,
		`^torch\.(cuda\.)?OutOfMemoryError`,
		`CUDA_ERROR_OUT_OF_MEMORY`, `(cuda|hip)Error(MemoryAllocation|OutOfMemory)`, `CU(BLAS|DNN)_STATUS_ALLOC_FAILED`,
		`RESOURCE_EXHAUSTED: out of memory`, `OOM when allocating tensor.*GPU`, `cupy\.cuda\.memory\.OutOfMemoryError`)
	saysHostMemory = anyOf(`^(\S+\._Array)?MemoryError`, `std::bad_alloc`, `DefaultCPUAllocator: (can't|not enough)`,
		`Cannot allocate memory`)
	saysHardware = anyOf(`uncorrectable (ECC|NVLink) error`, `fallen off the bus`, `GPU is lost`)
	namesDevice  = anyOf(`\b(CUDA|HIP|NCCL|CUBLAS|CUDNN)`, `AcceleratorError`)
	saysKilled   = anyOf(`killed`, `SIGKILL`, `exited unexpectedly`, `terminated abruptly`)
)

// BlamesPeer reports whether an exception says no more than that another rank has gone or fallen silent.
func BlamesPeer(exception string) bool { return saysPeerGone(exception) }
