package nvml

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// Error is an NVML return code. Its wording is ours, since the library's changes once it is loaded.
type Error nvml.Return

// ErrNotLoaded is a library with no kernel driver behind it.
const ErrNotLoaded = Error(nvml.ERROR_DRIVER_NOT_LOADED)

var (
	errGPMOff       = fmt.Errorf("%w: turned off by the setting gpm", gpu.ErrUnsupported)
	errModuleEnergy = fmt.Errorf("%w: the counter includes the CPU, so energy is integrated", gpu.ErrUnsupported)
)

var meanings = map[nvml.Return]string{
	nvml.ERROR_UNINITIALIZED:           "the library is not initialized",
	nvml.ERROR_INVALID_ARGUMENT:        "invalid argument",
	nvml.ERROR_NOT_SUPPORTED:           "not supported",
	nvml.ERROR_NO_PERMISSION:           "no permission",
	nvml.ERROR_NOT_FOUND:               "not found",
	nvml.ERROR_DRIVER_NOT_LOADED:       "the NVIDIA kernel driver is not loaded",
	nvml.ERROR_TIMEOUT:                 "timed out",
	nvml.ERROR_LIBRARY_NOT_FOUND:       "libnvidia-ml.so.1 was not found",
	nvml.ERROR_FUNCTION_NOT_FOUND:      "this driver lacks the function",
	nvml.ERROR_GPU_IS_LOST:             "the GPU is lost",
	nvml.ERROR_RESET_REQUIRED:          "the GPU needs a reset",
	nvml.ERROR_OPERATING_SYSTEM:        "the operating system blocks access",
	nvml.ERROR_LIB_RM_VERSION_MISMATCH: "driver/library version mismatch; the node needs a reboot or a driver reload",
	nvml.ERROR_UNKNOWN:                 "unknown error",
}

func (e Error) Error() string {
	if meaning, ok := meanings[nvml.Return(e)]; ok {
		return fmt.Sprintf("%s (NVML error %d)", meaning, int(e))
	}
	return fmt.Sprintf("NVML error %d", int(e))
}

// Is maps codes to package gpu's errors.
func (e Error) Is(target error) bool {
	switch nvml.Return(e) {
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return target == gpu.ErrNoDriver
	case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_FUNCTION_NOT_FOUND, nvml.ERROR_NO_PERMISSION, nvml.ERROR_INVALID_ARGUMENT,
		nvml.ERROR_ARGUMENT_VERSION_MISMATCH:
		return target == gpu.ErrUnsupported
	case nvml.ERROR_GPU_IS_LOST:
		return target == gpu.ErrLost
	default:
		return false
	}
}

func check(code nvml.Return) error {
	if code == nvml.SUCCESS {
		return nil
	}
	return Error(code)
}

// lacking reports whether to try another version of a call.
func lacking(code nvml.Return) bool { return Error(code).Is(gpu.ErrUnsupported) }
