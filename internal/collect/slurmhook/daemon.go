package slurmhook

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/base/config"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/collect/agent/hpcjobs"
	"github.com/gpuwrap/gpuwrap/internal/collect/recorder"
	"github.com/gpuwrap/gpuwrap/internal/collect/slurmctl"
	"github.com/gpuwrap/gpuwrap/internal/envdetect"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// maxUnanswered is how many checks in a row may find neither a step nor a controller before the job counts as gone.
const maxUnanswered = 30

// Daemon records one job on this node until it ends. warn is told of bad settings.
func Daemon(warn func(string)) error {
	anchor := clock.Start()
	j, err := thisJob()
	if err != nil {
		return err
	}
	inherited := os.NewFile(listenerFD, "socket")
	listener, err := net.FileListener(inherited)
	if err := errors.Join(err, inherited.Close()); err != nil {
		return fmt.Errorf("only the Prolog may start this: %w", err)
	}
	settings, warnings := config.Load()
	for _, warning := range warnings {
		warn(warning)
	}
	slurm := controller{bin: settings.Hook.SlurmBin, job: j.id}
	gres := j.gres(slurm)
	if err := j.announce(gres); err != nil {
		warn(err.Error())
	}
	plan, err := j.plan(settings.Hook, gres)
	if err != nil {
		return err
	}
	guard := &jobGuard{job: j, slurm: slurm, warn: warn}
	plan.Guard = guard.plan(settings.Hook.Guard)
	overrides := []string{
		"GPUWRAP_DIR=" + settings.SiteDir, "GPUWRAP_INTERVAL=" + settings.Hook.Interval.String(), "GPUWRAP_ENV=slurm",
		"GPUWRAP_QUIET=0",
		// The tasks of a heterogeneous job all carry its leader's id.
		"SLURM_JOB_ID=" + cmp.Or(j.env["SLURM_HET_JOB_ID"], j.id),
	}
	if j.isFirstNode() {
		overrides = append(overrides, slurm.missingVariables()...)
	}
	client := recorder.Launch(recorder.Plan{
		RecordingID: strings.ToLower(rand.Text()[:16]), Anchor: anchor, WrapperPID: os.Getpid(), Hook: plan,
	}, overrides, nil)

	end, epilog := awaitEnd(listener, slurm, settings.Hook.CheckPeriod)
	end.At = anchor.Now()
	var final slurmctl.Job
	if epilog == nil {
		hpcjobs.Withdraw(hpcjobs.DefaultDir, j.name())
	} else {
		defer func() { _ = epilog.Close() }()
		// One node's word settles the run's state, which spares the controller a question from each.
		if j.isFirstNode() && end.ExitCode != nil {
			end, final = j.explain(end, slurm)
		}
	}
	client.Finish(guard.explain(end))
	if summary := client.Summary(); summary != "" && final["StdOut"] != "" {
		return j.appendAsOwner(final["StdOut"], text.PrintableLines(summary))
	}
	return nil
}

// nodes is empty if Slurm does not say.
func (j job) nodes() []string {
	return envdetect.ExpandHostlist(cmp.Or(j.env["SLURM_JOB_NODELIST"], j.env["SLURM_NODELIST"]))
}

func (j job) isFirstNode() bool {
	nodes := j.nodes()
	return len(nodes) == 0 || nodes[0] == j.node
}

func (j job) plan(settings config.Hook, gres envdetect.Gres) (*recorder.HookPlan, error) {
	account, err := user.Lookup(settings.User)
	if err != nil {
		return nil, fmt.Errorf("hook_user: %w; create that account, or name another", err)
	}
	groups, _ := account.GroupIds()
	adminGID := account.Gid
	if settings.Group != "" {
		group, err := user.LookupGroup(settings.Group)
		if err != nil {
			return nil, fmt.Errorf("hook_group: %w", err)
		}
		adminGID = group.Gid
	}
	var ids []int
	for _, text := range append([]string{account.Uid, account.Gid, j.env["SLURM_JOB_UID"], adminGID}, groups...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("cannot read the user and group ids: %w", err)
		}
		ids = append(ids, id)
	}
	plan := &recorder.HookPlan{
		UID: ids[0], GID: ids[1], Access: store.Access{OwnerUID: ids[2], AdminGID: ids[3]}, Groups: ids[3:],
		Spool: settings.Spool, Gres: gres, Summarize: settings.Summary && j.isFirstNode(),
	}
	if os.MkdirAll(filepath.Dir(plan.Spool), 0o755) == nil && os.Mkdir(plan.Spool, 0o700) == nil {
		_ = os.Lchown(plan.Spool, plan.UID, plan.GID) // without a spool there is still the store
	}
	return plan, nil
}

// awaitEnd returns the connection too if a hook brought the news.
func awaitEnd(listener net.Listener, slurm controller, checkPeriod time.Duration) (record.End, net.Conn) {
	type call struct {
		request
		connection net.Conn
	}
	calls, shutdown := make(chan call), make(chan os.Signal, 1)
	signal.Notify(shutdown, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			c := call{connection: connection}
			_ = connection.SetReadDeadline(time.Now().Add(time.Second))
			_ = json.NewDecoder(connection).Decode(&c.request)
			calls <- c
		}
	}()
	poke, gone := make(chan struct{}, 1), make(chan struct{})
	go watchJob(slurm, checkPeriod, poke, gone)
	for {
		select {
		case c := <-calls:
			if c.End != nil {
				return *c.End, c.connection
			}
			_ = c.connection.Close()
			if len(poke) == 0 {
				poke <- struct{}{}
			}
		case <-gone:
			return record.End{}, nil
		case <-shutdown:
			return record.End{}, nil
		}
	}
}

// watchJob closes gone if the job ends with no Epilog. It asks the controller only while no step runs here.
func watchJob(slurm controller, period time.Duration, poke <-chan struct{}, gone chan<- struct{}) {
	defer close(gone)
	for unanswered := 0; unanswered < maxUnanswered; {
		select {
		case <-time.After(period):
		case <-poke:
		}
		if hasStepHere(slurm.job) {
			unanswered = 0
		} else if exists, err := slurm.jobExists(); err != nil {
			unanswered++
		} else if unanswered = 0; !exists {
			return
		}
	}
}
