package labels

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/child"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/nvml"
)

// ProbeArgument makes gpuagent a probe: a process that asks the driver once, and so takes its hangs and crashes.
const ProbeArgument = "take-inventory"

const (
	// answerFD is not stdout, to which the driver may print.
	answerFD = 3
	// closingTimeout is how long a probe that is no longer wanted gets to close the driver.
	closingTimeout = time.Second
)

type answer struct {
	Inventory gpu.Inventory
	Fault     string
}

// Probe is the probe's main. It gives up soon after its stdin ends.
func Probe() error {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	ended := make(chan error, 2)
	go func() {
		inventory, err := nvml.TakeInventory()
		reply := answer{Inventory: inventory}
		if err != nil {
			reply.Fault = err.Error()
		}
		ended <- json.NewEncoder(os.NewFile(answerFD, "the labeller")).Encode(reply)
	}()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		time.Sleep(closingTimeout)
		ended <- errors.New("the labeller has gone")
	}()
	return <-ended
}

// prober runs one probe at a time.
type prober struct {
	gone chan struct{} // closed when the last probe has ended
}

func (p *prober) ask(ctx context.Context, timeout time.Duration) (gpu.Inventory, error) {
	if p.gone != nil {
		select {
		case <-p.gone:
		default: // a second one would stick too
			return gpu.Inventory{}, errors.New("the last query is still stuck in the GPU driver")
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout,
		fmt.Errorf("the GPU driver did not answer within %s (see --timeout)", timeout))
	defer cancel()
	command, stdin, from, err := child.Start("gpuagent", ProbeArgument)
	if err != nil {
		return gpu.Inventory{}, fmt.Errorf("cannot start the process that asks the GPU driver: %w", err)
	}
	var said bytes.Buffer
	gone := make(chan struct{})
	p.gone = gone
	go func() {
		defer close(gone)
		_, _ = said.ReadFrom(from)
		_, _ = from.Close(), command.Wait()
	}()
	select {
	case <-gone:
	case <-ctx.Done():
		_ = stdin.Close()
		select {
		case <-gone:
		case <-time.After(2 * closingTimeout):
			_ = command.Process.Kill()
		}
		return gpu.Inventory{}, context.Cause(ctx)
	}
	var reply answer
	if json.Unmarshal(said.Bytes(), &reply) != nil {
		return gpu.Inventory{},
			fmt.Errorf("the GPU driver crashed the process that asked it (%s)", command.ProcessState)
	} else if reply.Fault != "" {
		return gpu.Inventory{}, errors.New(reply.Fault)
	}
	return reply.Inventory, nil
}
