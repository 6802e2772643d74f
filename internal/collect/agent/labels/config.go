package labels

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	notShared   = "none"
	shareByTime = "time-slicing"
	shareByMPS  = "mps"
)

// Sharing is how the device plugin offers one GPU to several pods. The driver knows nothing of it.
type Sharing struct {
	Strategy string
	Renamed  bool           // to nvidia.com/gpu.shared
	Replicas map[string]int // by resource
}

// Config is what the labels need of the device plugin's configuration file.
type Config struct {
	Flags   map[string]string // by their names on the command line
	Sharing Sharing
}

type configFile struct {
	Version string
	Flags   pluginFlags
	Sharing sharingSection
}

type pluginFlags struct {
	MIGStrategy     *string `yaml:"migStrategy"`
	FailOnInitError *string `yaml:"failOnInitError"`
	GFD             labellerFlags
}

type labellerFlags struct {
	Oneshot         *string
	NoTimestamp     *string `yaml:"noTimestamp"`
	SleepInterval   *string `yaml:"sleepInterval"`
	OutputFile      *string `yaml:"outputFile"`
	MachineTypeFile *string `yaml:"machineTypeFile"`
}

type sharingSection struct {
	TimeSlicing sharedResources `yaml:"timeSlicing"`
	MPS         sharedResources
}

type sharedResources struct {
	RenameByDefault bool `yaml:"renameByDefault"`
	Resources       []sharedResource
}

type sharedResource struct {
	Name     string
	Replicas int
}

// ReadConfig reads YAML or JSON, and passes over what only the device plugin uses.
func ReadConfig(path string) (config Config, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	var file configFile
	if err := yaml.Unmarshal(data, &file); err != nil {
		return config, fmt.Errorf("%s is not the device plugin's configuration: %w", path, err)
	}
	if cmp.Or(file.Version, "v1") != "v1" {
		return config, fmt.Errorf("%s has version %q; want v1", path, file.Version)
	}
	config.Flags = map[string]string{}
	gfd := file.Flags.GFD
	for name, given := range map[string]*string{
		"mig-strategy": file.Flags.MIGStrategy, "fail-on-init-error": file.Flags.FailOnInitError,
		"oneshot":      gfd.Oneshot,
		"no-timestamp": gfd.NoTimestamp, "sleep-interval": gfd.SleepInterval, "output-file": gfd.OutputFile,
		"machine-type-file": gfd.MachineTypeFile,
	} {
		if given != nil {
			config.Flags[name] = *given
		}
	}
	strategy, shared := shareByTime, file.Sharing.TimeSlicing
	if len(file.Sharing.MPS.Resources) > 0 {
		strategy, shared = shareByMPS, file.Sharing.MPS
	}
	config.Sharing = Sharing{strategy, shared.RenameByDefault, map[string]int{}}
	for _, resource := range shared.Resources {
		if resource.Name == "" || resource.Replicas < 2 {
			return config, fmt.Errorf("%s: each shared resource needs a name, and 2 or more replicas", path)
		}
		config.Sharing.Replicas[domain+strings.TrimPrefix(resource.Name, domain)] = resource.Replicas
	}
	return config, nil
}
