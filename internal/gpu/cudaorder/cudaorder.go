// Package cudaorder asks CUDA which GPUs a process would see. By default it numbers the fastest first,
// by a rule that NVIDIA does not publish.
package cudaorder

// #cgo LDFLAGS: -ldl
import "C"

import (
	"context"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const timeout = 10 * time.Second

// Visible gives the UUIDs, without "GPU-" or "MIG-", that CUDA shows under an environment, or else nil.
// A child asks, since CUDA cannot be unloaded and may hang. It makes no context, so it takes no GPU from the job.
func Visible(environment []string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	child := exec.CommandContext(ctx, "/proc/self/exe", "__cuda-devices")
	child.Env = environment
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // a short job may end first
	// The last line stands for the status, which a process that ignores SIGCHLD never gets.
	output, _ := child.Output()
	list, complete := strings.CutSuffix(string(output), "end\n")
	if !complete {
		return nil
	}
	return strings.Fields(list)
}
