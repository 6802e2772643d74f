// Package config resolves settings: a flag beats a variable, which beats the site's file.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
)

const (
	siteFile = "/etc/gpuwrap/gpuwrap.conf"
	// ShortestInterval is the fastest sampling on offer.
	ShortestInterval = 20 * time.Millisecond
	longestInterval  = time.Hour
)

// Settings are what the commands can be told.
type Settings struct {
	Dir      string
	Run      string
	Interval time.Duration
	Env      string // empty to detect
	Labels   map[string]string
	Quiet    bool
	Spool    string
	NoGPM    bool
	NoStacks bool
	Trace    Trace
	// SiteDir is where the site's hooks record. Reports search it beside Dir.
	SiteDir string
	Guard   policy.Policy
	Hook    Hook
}

// Names lists the settings. Each is a key in the site's file, and with Variable a variable.
var Names = []string{"dir", "run", "interval", "env", "label", "quiet", "spool", "site_dir", "gpm", "stacks",
	"trace", "on_idle", "on_hang", "on_no_progress", "guard_dry_run", "guard_grace", "notify"}

// Variable is a setting's name in the environment.
func Variable(name string) string { return "GPUWRAP_" + strings.ToUpper(name) }

// Set parses one value. After an error the setting is unchanged, except that a garbled dry run is one,
// and a garbled gpm, stacks or trace is off.
func (s *Settings) Set(name, value string) error {
	switch name {
	case "dir":
		return setPath(&s.Dir, value)
	case "spool":
		return setPath(&s.Spool, value)
	case "site_dir":
		return setPath(&s.SiteDir, value)
	case "run":
		s.Run = strings.ToValidUTF8(value, "\uFFFD")
	case "interval":
		interval, err := time.ParseDuration(value)
		if err != nil || interval < ShortestInterval || interval > longestInterval {
			return errors.New("want a duration from 20ms to 1h, such as 1s or 100ms")
		}
		s.Interval = interval
	case "env":
		orchestrator, err := ParseOrchestrator(value)
		if err != nil {
			return err
		}
		s.Env = orchestrator
	case "label":
		key, text, err := ParseLabel(value)
		if err != nil {
			return err
		}
		if s.Labels == nil {
			s.Labels = map[string]string{}
		}
		s.Labels[key] = text
	case "quiet":
		quiet, err := strconv.ParseBool(value)
		if err != nil {
			return errors.New("want 1, 0, true or false")
		}
		s.Quiet = quiet
	case "gpm":
		return setOff(&s.NoGPM, value, "GPM is")
	case "stacks":
		return setOff(&s.NoStacks, value, "stacks are")
	case "trace":
		return s.Trace.set(value)
	case "on_idle":
		return setSteps(&s.Guard.OnIdle, value)
	case "on_hang":
		return setSteps(&s.Guard.OnHang, value)
	case "on_no_progress":
		return setSteps(&s.Guard.OnNoProgress, value)
	case "guard_dry_run":
		dryRun, err := strconv.ParseBool(value)
		s.Guard.DryRun = dryRun || err != nil
		if err != nil {
			return errors.New("want 1, 0, true or false; to be safe, this is a dry run")
		}
	case "guard_grace":
		grace, err := time.ParseDuration(value)
		if err != nil || grace < 0 {
			return errors.New("want a duration such as 30s or 5m")
		}
		s.Guard.Grace = grace
	case "notify":
		if strings.TrimSpace(value) == "" {
			return errors.New("want a shell command, or off")
		}
		s.Guard.Notify = value
		if value == "off" {
			s.Guard.Notify = ""
		}
	default:
		if strings.HasPrefix(name, "hook_") {
			return s.Hook.set(name, value)
		}
		return fmt.Errorf("no such setting; there are %s", strings.Join(Names, ", "))
	}
	return nil
}

func setOff(off *bool, value, subject string) error {
	value = strings.ToLower(value)
	*off = !slices.Contains([]string{"on", "1", "true"}, value)
	if *off && !slices.Contains([]string{"off", "0", "false"}, value) {
		return fmt.Errorf("want on or off; to be safe, %s off", subject)
	}
	return nil
}

func setSteps(steps *[]policy.Step, value string) error {
	parsed, err := policy.ParseSteps(value)
	if err == nil {
		*steps = parsed
	}
	return err
}

func setPath(path *string, value string) error {
	if value == "" {
		return errors.New("want a directory")
	}
	*path = value
	return nil
}

// ParseOrchestrator reads --env. It gives "" for auto.
func ParseOrchestrator(value string) (string, error) {
	switch orchestrator := strings.ToLower(value); {
	case orchestrator == "auto":
		return "", nil
	case orchestrator == "kubernetes":
		return "k8s", nil
	case slices.Contains([]string{"slurm", "flux", "k8s", "standalone"}, orchestrator):
		return orchestrator, nil
	default:
		return "", errors.New("want auto, slurm, flux, k8s or standalone")
	}
}

// ParseLabel reads KEY=VALUE.
func ParseLabel(label string) (key, value string, err error) {
	key, value, ok := strings.Cut(strings.ToValidUTF8(label, "\uFFFD"), "=")
	if !ok || key == "" {
		return "", "", errors.New("want KEY=VALUE")
	}
	return key, value, nil
}

// Load reads the site's file and the variables. A bad value there must not fail a job, so it only gives a warning.
func Load() (settings Settings, warnings []string) {
	settings = Settings{Guard: policy.Policy{Grace: policy.DefaultGrace}, Interval: time.Second, Hook: defaultHook()}
	warnings, err := settings.file().Read(cmp.Or(os.Getenv("GPUWRAP_CONFIG"), siteFile))
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("ignoring the site's settings: %v", err))
	}
	for _, name := range Names {
		values := []string{os.Getenv(Variable(name))}
		if name == "label" {
			values = strings.Split(values[0], ",")
		}
		for _, value := range values {
			if value == "" {
				continue
			}
			if err := settings.Set(name, value); err != nil {
				warnings = append(warnings, fmt.Sprintf("ignoring %s=%s: %v", Variable(name), value, err))
			}
		}
	}
	if settings.Dir == "" {
		settings.Dir = defaultDir()
	}
	if absolute, err := filepath.Abs(settings.Dir); err == nil {
		settings.Dir = absolute
	}
	return settings, warnings
}

func (s *Settings) file() File {
	// In a path, a label or a command, # may be meant.
	verbatim := func(name string) bool {
		name = strings.TrimPrefix(name, "hook_")
		isSwitch := name == "gpm" || name == "stacks" || name == "trace"
		return !isSwitch && !strings.HasPrefix(name, "on_") && !strings.HasPrefix(name, "guard_")
	}
	return File{Usual: siteFile, Set: s.Set, Verbatim: verbatim}
}

// AddLabels adds labels from flags, which replace those with the same key.
func (s *Settings) AddLabels(labels map[string]string) {
	if s.Labels == nil {
		s.Labels = map[string]string{}
	}
	maps.Copy(s.Labels, labels)
}

// defaultDir also works with no HOME, as under srun --export=NONE.
func defaultDir() string {
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "gpuwrap")
	}
	home := os.Getenv("HOME")
	if home == "" {
		home = "/"
		if current, err := user.Current(); err == nil {
			home = current.HomeDir
		}
	}
	return filepath.Join(home, ".local", "share", "gpuwrap")
}

// Stores lists the directories that reports search.
func (s *Settings) Stores() []string {
	if s.SiteDir == "" || filepath.Clean(s.SiteDir) == filepath.Clean(s.Dir) {
		return []string{s.Dir}
	}
	return []string{s.Dir, s.SiteDir}
}

// IsDefaultDir reports whether gpureport finds Dir with no flag or variable.
func (s *Settings) IsDefaultDir() bool { return s.Dir == defaultDir() }

// SpoolParents lists node-local directories for a spool, best first.
// A TMPDIR named after the job is passed over, since the scheduler will delete it.
func (s *Settings) SpoolParents(jobID string) []string {
	temp := os.Getenv("TMPDIR")
	words := strings.FieldsFunc(temp, func(r rune) bool { return strings.ContainsRune("/._-", r) })
	if temp == os.Getenv("FLUX_JOB_TMPDIR") || slices.Contains(words, jobID) {
		temp = ""
	}
	var parents []string
	for _, parent := range []string{s.Spool, temp, "/var/tmp", "/tmp", "/dev/shm"} {
		if absolute, err := filepath.Abs(parent); parent != "" && err == nil && !slices.Contains(parents, absolute) {
			parents = append(parents, absolute)
		}
	}
	return parents
}
