// Package hpcjobs passes word of which Slurm job has which GPUs from the hooks to the agent.
package hpcjobs

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
)

// DefaultDir has a file for each job. Root writes it and anyone may read it, so that the agent needs no privilege.
const DefaultDir = "/run/gpuwrap-jobs"

const suffix = ".json"

// Job is what a Prolog knows. It does not touch the driver, so the GPUs are in Slurm's terms.
type Job struct {
	ID        string         `json:"job_id"`
	Variables envdetect.Env  `json:"variables"`
	Gres      envdetect.Gres `json:"gres"`
}

// Devices picks the job's GPUs as its recorder does.
func (j Job) Devices(cards []gpu.Device) []gpu.Device {
	return envdetect.ChooseForHook(j.Variables, j.Gres, cards).Devices
}

// Publish announces a job under a name that is unique on the machine.
func Publish(dir, name string, job Job) error {
	data, err := json.Marshal(job)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, name+suffix)
	// The modes are set apart from slurmd's umask.
	return errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755), os.WriteFile(path, data, 0o644),
		os.Chmod(path, 0o644))
}

// Withdraw undoes Publish.
func Withdraw(dir, name string) { _ = os.Remove(filepath.Join(dir, name+suffix)) }

// Read lists the jobs. One whose file is being written shows the next time.
func Read(dir string) (jobs []Job) {
	entries, _ := os.ReadDir(dir) // a node without the hooks has no such directory
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !strings.HasSuffix(entry.Name(), suffix) {
			continue
		}
		var job Job
		if data, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil &&
			json.Unmarshal(data, &job) == nil && job.ID != "" {
			jobs = append(jobs, job)
		}
	}
	return jobs
}
