package config

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
)

// Hook is the site's settings for the Slurm hooks. Each is hook_NAME in its file.
type Hook struct {
	User, Group string // the service account that writes, and the admin group that reads
	Interval    time.Duration
	// CheckPeriod is how often a recorder makes sure that its job still exists.
	CheckPeriod time.Duration
	Summary     bool
	Spool       string
	SlurmBin    string
	// Guard is apart from the wrappers', so that a default for those never cancels a job that is not wrapped.
	Guard policy.Policy
}

func defaultHook() Hook {
	return Hook{User: "gpuwrap", Interval: 5 * time.Second, CheckPeriod: 2 * time.Minute, Spool: "/var/spool/gpuwrap"}
}

// set parses a value as the wrapper's setting of the same kind is parsed.
func (h *Hook) set(name, value string) (err error) {
	var like Settings
	switch strings.TrimPrefix(name, "hook_") {
	case "user":
		h.User = value
	case "group":
		h.Group = value
	case "interval":
		err = like.Set("interval", value)
		if err == nil {
			h.Interval = like.Interval
		}
	case "check_period":
		err = like.Set("interval", value)
		if err == nil {
			h.CheckPeriod = like.Interval
		}
	case "summary":
		err = like.Set("quiet", value)
		if err == nil {
			h.Summary = like.Quiet
		}
	case "on_idle", "on_hang", "guard_dry_run", "notify":
		err = h.setGuard(strings.TrimPrefix(name, "hook_"), value)
	case "spool":
		err = setPath(&h.Spool, value)
	case "slurm_bin":
		err = setPath(&h.SlurmBin, value)
	default:
		err = errors.New("no such setting; there are hook_user, hook_group, hook_interval, hook_check_period, " +
			"hook_summary, hook_spool, hook_slurm_bin, hook_on_idle, hook_on_hang, hook_guard_dry_run and hook_notify")
	}
	return err
}

// setGuard refuses checkpoint signals: Slurm would send one to every task, and those with no handler would die.
func (h *Hook) setGuard(name, value string) error {
	like := Settings{Guard: h.Guard}
	err := like.Set(name, value)
	for _, step := range slices.Concat(like.Guard.OnIdle, like.Guard.OnHang) {
		if step.Action != policy.Warn && step.Action != policy.Term {
			return errors.New("the hooks can only warn and term; " + string(step.Action) + " needs gpuwrap in the job")
		}
	}
	h.Guard = like.Guard
	return err
}
