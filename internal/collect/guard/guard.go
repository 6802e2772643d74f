// Package guard warns of a job whose GPUs are all idle or hung, and stops it if told to. docs/guard.md describes it.
// Wherever it is in doubt, it does nothing.
package guard

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/diagnose"
	"github.com/gpuwrap/gpuwrap/internal/base/config/policy"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

const (
	// listensPerPeriod is how often a rank looks for orders between two decisions.
	listensPerPeriod = 6
	// A scheduler kills the notify command with the job, so a stop waits this long.
	longestHeadStart = 5 * time.Second
	// captureAllowance is for another rank to read its stacks.
	captureAllowance = 2 * time.Second
	// The guard says that it cannot judge only after so many tries in a row, since ranks start at their own pace.
	doubtsBeforeWarning = 10
	// An order that takes longer than this to write is dropped, and the job is judged afresh.
	publishTimeout = 10 * time.Second
)

// Order tells ranks to signal their jobs.
type Order struct {
	ID         string         `json:"id"`
	Recordings []string       `json:"recording_ids,omitempty"`
	Signal     syscall.Signal `json:"signal"`
	Reason     string         `json:"reason"`
	Message    string         `json:"message"`
	Delay      time.Duration  `json:"delay_ns"`
	Grace      time.Duration  `json:"grace_ns"`
}

// Stops is false of a checkpoint signal.
func (o Order) Stops() bool { return o.Signal == syscall.SIGTERM }

// Guard is one rank's part. Every rank obeys orders, and the lowest one that is running gives them.
type Guard struct {
	policy.Policy
	Dir    string
	Self   record.Facts
	Limits diagnose.Thresholds
	Now    func() record.Time
	// Suspended reports whether the job is stopped, as by Ctrl-Z.
	Suspended func() bool
	// Announce gets each decision, Warn each fault of the guard's own, and Obey each order to this rank.
	// They are called from several goroutines.
	Announce func(step record.Event, signals bool)
	Warn     func(message string)
	Obey     func(Order)
	// Capture, unless it is nil, keeps this rank's stacks before each signal.
	Capture func()

	issued   int
	orders   []Order
	stopping atomic.Bool
}

// Run returns once the job is being stopped. It waits for the store, so give it a goroutine that nothing waits for.
func (g *Guard) Run() {
	if g.Self.WorldSize == 0 && g.Self.TaskRank > 0 {
		g.Warn("the guard is off: " + errUnknownSize.Error())
		return
	}
	if g.Self.WorldSize > 1 && !g.DryRun {
		go g.listen()
	}
	var d *decider
	for doubts := 0; !g.stopping.Load(); time.Sleep(g.Period()) {
		if !g.mayDecide() {
			d = nil
			continue
		}
		if d == nil {
			d = newDecider(g.Policy, g.Dir, &g.Self, g.Limits, g.Now())
		}
		if (g.Self.Source != record.SourceHook || d.troubled) && g.Suspended() {
			d.pausedAt = g.Now()
		}
		due, err := d.decide(g.Now)
		if due != nil && !g.stopping.Load() {
			err = g.act(due)
		}
		doubts++
		if err == nil || errors.Is(err, errNotMine) {
			doubts = 0
		} else if doubts == doubtsBeforeWarning {
			g.Warn(fmt.Sprintf("the guard does nothing while %v", err))
		}
	}
}

// mayDecide spares all ranks but one the reading of their peers. A rank that has ended has no journal.
func (g *Guard) mayDecide() bool {
	if g.Self.TaskRank == 0 {
		return true
	}
	found, err := store.HasJournalBelow(store.RunDirOf(g.Dir, g.Self.Task), g.Self.TaskRank,
		func(other *record.Facts) bool { return sameLaunch(&g.Self, other) })
	return err == nil && !found
}

func (g *Guard) act(d *decision) error {
	g.issued++
	step := d.event(g.DryRun)
	order := Order{ID: fmt.Sprintf("%s-%d-%d", g.Self.RecordingID, g.Now(), g.issued), Signal: d.Action.Signal(),
		Reason: d.escalation.reason, Message: step.Message, Grace: g.Grace}
	if order.Stops() && g.Notify != "" {
		order.Delay = min(max(g.Period(), time.Second), longestHeadStart)
	}
	signalling, shared := order.Signal != 0 && !g.DryRun, g.Self.WorldSize > 1
	if signalling && shared {
		// Unless the order reaches the store, no rank gets it, not even this one.
		if err := g.publish(order, d); err != nil {
			return fmt.Errorf("it cannot write to the store: %w", err)
		}
	}
	d.escalation.advance(g.Now())
	g.Announce(step, signalling)
	if g.Notify != "" {
		g.notify(d, order.Message)
	}
	if signalling && order.Stops() {
		g.stopping.Store(true)
	}
	if signalling && !shared {
		g.obey(order)
	}
	return nil
}

func (g *Guard) publish(order Order, d *decision) error {
	for _, rank := range d.ranks {
		order.Recordings = append(order.Recordings, rank.RecordingID)
	}
	// The order before it stays, for a rank that has not looked yet.
	orders := append(slices.Clone(g.orders[max(0, len(g.orders)-1):]), order)
	encoded, err := json.Marshal(orders)
	if err == nil {
		err = store.PublishOrders(g.Dir, g.Self.Task, encoded, time.Now().Add(publishTimeout))
	}
	if err == nil {
		g.orders = orders
	}
	return err
}

// listen looks for orders at round times of the clock, so that all ranks get a signal at about the same moment.
func (g *Guard) listen() {
	pause, obeyed := g.listenPause(), map[string]bool{}
	for {
		time.Sleep(time.Until(time.Now().Truncate(pause).Add(pause)))
		var orders []Order
		if encoded, err := store.ReadOrders(g.Dir, g.Self.Task); err != nil || json.Unmarshal(encoded, &orders) != nil {
			continue
		}
		for _, order := range orders {
			if obeyed[order.ID] || !slices.Contains(order.Recordings, g.Self.RecordingID) {
				continue
			}
			obeyed[order.ID] = true
			g.obey(order)
			if order.Stops() {
				return
			}
		}
	}
}

func (g *Guard) listenPause() time.Duration {
	return max(g.Period()/listensPerPeriod, policy.ShortestPeriod)
}

func (g *Guard) obey(order Order) {
	if order.Stops() {
		g.stopping.Store(true)
	}
	delay := min(order.Delay, longestHeadStart)
	if g.Capture != nil {
		g.Capture()
		// A rank may find the order one look later, and by then must not have lost a peer to it.
		if pause := g.listenPause(); g.Self.WorldSize > 1 {
			delay = max(delay, pause+min(2*pause, captureAllowance))
		}
	}
	time.Sleep(delay)
	order.Recordings = nil
	g.Obey(order)
}
