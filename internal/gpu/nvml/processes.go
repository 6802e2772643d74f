package nvml

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
)

func listProcesses(handle nvml.Device) ([]gpu.Process, error) {
	compute, code := handle.GetComputeRunningProcesses()
	if err := check(code); err != nil {
		return nil, err
	}
	var clients []nvml.ProcessInfo
	if len(compute) > 0 { // an MPS server would be among them
		clients = known(handle.GetMPSComputeRunningProcesses())
	}
	graphics := known(handle.GetGraphicsRunningProcesses())
	// A process may be in several lists, each time with all of its memory.
	var processes []gpu.Process
	for i, list := range [][]nvml.ProcessInfo{clients, compute, graphics} {
		earlier := processes
		for _, info := range list {
			pid := int(info.Pid)
			if !slices.ContainsFunc(earlier, func(p gpu.Process) bool { return p.PID == pid }) {
				processes = append(processes, gpu.Process{PID: pid, MPSClient: i == 0, MPSServer: isMPSServer(pid),
					MemoryMiB: record.JobGPUMem.IfPossible(gpu.MiB(info.UsedGpuMemory))})
			}
		}
	}
	return processes, nil
}

func isMPSServer(pid int) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return strings.HasPrefix(string(name), "nvidia-cuda-mps")
}
