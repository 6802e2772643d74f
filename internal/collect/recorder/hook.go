package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const summaryTopic = "summary"

// HookPlan makes a recorder work for a Slurm hook: outside the job, and as a service account.
type HookPlan struct {
	UID, GID int
	Groups   []int
	Access   store.Access
	Spool    string
	Gres     envdetect.Gres
	// Summarize is set on the one node that sums up the job.
	Summarize bool
	// Guard is set on the one node that guards the job, if the site has a guard.
	Guard *HookGuard
}

// becomeServiceAccount comes before any touch of the driver or the store.
func (h *HookPlan) becomeServiceAccount() error {
	syscall.Umask(0o022) // the user's directory is the gate
	if err := errors.Join(syscall.Setgroups(h.Groups), syscall.Setgid(h.GID), syscall.Setuid(h.UID)); err != nil {
		return fmt.Errorf("cannot become the service account: %w", err)
	}
	return nil
}

func (h *HookPlan) adjust(facts *record.Facts, env envdetect.Env) {
	facts.Source, facts.OwnerUID = record.SourceHook, &h.Access.OwnerUID
	facts.GPUsOnNode = strings.Count(envdetect.HookGPUs(env), ",") + 1
}

// moveLeftovers brings in what earlier jobs left in the spool, as after an outage or a reboot.
func (s *session) moveLeftovers() {
	if _, err := store.Unspool(s.plan.Hook.Spool, s.settings.Dir, &s.plan.Hook.Access.AdminGID); err != nil {
		s.warn("leftovers", err.Error())
	}
}

// summarizeJob reads every node's file. Those that are not sealed yet are as good as complete.
func (s *session) summarizeJob() {
	if !s.plan.Hook.Summarize {
		return
	}
	var sums record.Sums
	gpus := 0
	runDir := filepath.Join(s.settings.Dir, store.SafeName(s.facts.User), store.SafeName(s.facts.RunID))
	recordings := store.Scan([]string{runDir}, time.Now()).Recordings
	for _, r := range recordings {
		if r.Attempt == s.facts.Attempt && r.EndedAt() >= s.facts.StartedAt {
			gpus += len(r.GPUs)
			for _, totals := range r.Totals.GPUs {
				sums.Add(totals.Sums)
			}
		}
	}
	if gpus == 0 {
		return
	}
	failed, whose := "", "the"
	if f := s.failureAmong(recordings); f != nil {
		failed = f.Summary
	}
	if gpus > len(s.facts.GPUs) {
		whose = s.facts.Node + "'s"
	}
	figures := describeSums(gpus, s.facts.End.At.Sub(s.facts.StartedAt), sums)
	command := text.ShellJoin("gpureport", "show", cmp.Or(s.facts.JobID, s.facts.RunID))
	s.sayLast(figures+"; "+command, failed, s.mainWaste(whose))
}
