// Package vendors opens whichever GPU driver a machine has.
package vendors

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/gpu/amd"
	"github.com/gpuwrap/gpuwrap/internal/gpu/nvml"
)

// Open prefers NVIDIA, since an AMD GPU beside one is usually the CPU's own graphics.
// It may block for ever. When neither vendor works, the error is NVML's.
func Open() (gpu.Driver, error) { return OpenWith(nil) }

// OpenWith is Open with something around NVML's calls, which alone can crash their caller.
func OpenWith(around nvml.Around) (gpu.Driver, error) {
	settings, _ := config.Load() // read here, so that no command can forget the site's choice
	nvidia, err := nvml.Open(nvml.Options{Around: around, NoGPM: settings.NoGPM})
	if err == nil {
		return nvidia, nil
	}
	// A sick NVIDIA driver is worth reporting. A library with no kernel driver is just part of a shared image.
	if errors.Is(err, gpu.ErrNoDriver) || errors.Is(err, nvml.ErrNotLoaded) {
		if driver, amdErr := amd.Open(cmp.Or(os.Getenv("GPUWRAP_HOST_ROOT"), "/")); amdErr == nil {
			return driver, nil
		}
	}
	return nil, fmt.Errorf("nvml init failed: %w", err)
}
