// Package share lets one of a run's recorders on a node sample each GPU, and gives the others its readings.
// docs/shared-gpus.md describes it. No member ever waits for another.
package share

import (
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/clock"
	"github.com/gpuwrap/gpuwrap/internal/gpu"
	"github.com/gpuwrap/gpuwrap/internal/record"
	"github.com/gpuwrap/gpuwrap/internal/sampler"
)

const (
	// A GPU is taken from a member that lives once its last row is this many intervals old, and from one that has
	// gone once a row is about due. Either is seen up to a tick later.
	lateIntervals, dueIntervals = 1.8, 0.75
	// By this much of an interval, the member that samples has had its rows.
	followIntervals = 0.1
	// At short intervals, a wait for a core should not move a GPU.
	shortestLate = 75 * time.Millisecond
	// A GPU's first reading takes longer than the rest.
	firstRowPatience = time.Second
	// Ranks end within moments of each other, and should not each add a row for those.
	negligibleEnd = 250 * time.Millisecond
)

// Group names the recorders that may sample for each other: those whose rows a reader will find in one run, and whose
// clocks and PIDs agree. It is empty for a recorder that can have no peer.
func Group(facts *record.Facts, storeDir string) string {
	alone := facts.Orchestrator == record.Standalone && facts.Launcher == "" && facts.RunName == ""
	if alone || facts.Source != record.SourceWrap {
		return ""
	}
	network, _ := os.Readlink("/proc/self/ns/net")
	return fmt.Sprintf("%d %q", facts.Attempt, []string{
		storeDir, facts.User, facts.RunID, facts.Instance, facts.Node, facts.PodName, facts.PodUID, facts.ToolVersion,
		facts.Host.BootID, facts.Host.TimeNamespace, facts.Host.PIDNamespace, network,
	})
}

// Sampler reads those of its GPUs that no other member of its group does. Use it from one goroutine.
type Sampler struct {
	own      *sampler.Sampler
	interval time.Duration
	anchor   clock.Anchor
	group    string // until the first GPU is added
	table    *table
	cards    []*card
	followed member // whose ticks this member's were last set by
	spare    Sample // whose slices are used again
}

// card is a GPU that has a slot.
type card struct {
	position int
	uuid     string
	slot     *slot
	lister   *lister
	sampling bool
	// lastRow is the slot's stamp as this member last saw or set it, and latest the newest reading that it has.
	lastRow stamp
	latest  reading
}

// Sample is a tick with the rows to store, and what other members read meanwhile.
// Borrowed and LeftToPeers are valid until the next.
type Sample struct {
	sampler.Sample
	// Borrowed are rows that another member stores. Each stands for all that was measured since the one before it.
	Borrowed []record.Row
	// LeftToPeers are the positions of the GPUs that this member did not sample.
	LeftToPeers []int
	// Relisted are the positions of the GPUs whose Processes has a new list from another member.
	Relisted []int
	// PeerFaults are the faults of cards that another member has found and stores.
	PeerFaults []record.Event
	// Grid, unless it is 0, is a time from which to count ticks from now on.
	Grid record.Time
}

// New makes a sampler whose Sample will be called about once per interval. With no group, it samples alone.
func New(interval time.Duration, anchor clock.Anchor, group string) *Sampler {
	return &Sampler{own: sampler.New(interval, anchor.Now), interval: interval, anchor: anchor, group: group}
}

// Add takes in a device, whose rows will carry the given position. List its processes through the one returned.
func (s *Sampler) Add(position int, device gpu.Device) gpu.Device {
	s.own.Add(position, device)
	if s.group != "" && s.anchor.MonotonicUS < maxStampUS/2 {
		s.table, s.group = join(s.group), ""
	}
	if s.table == nil {
		return device
	}
	// A card's energy is on one of its slices, so a member that would leave it out is no substitute.
	slot := s.table.slotNamed(fmt.Sprint(device.UUID, s.own.OwnsEnergy(position)))
	if slot == nil {
		return device
	}
	c := &card{position: position, uuid: device.UUID, slot: slot}
	s.own.Pause(position)
	if device.Processes != nil {
		c.lister = newLister(slot, device.Processes)
		device.Processes = c.lister.list
	}
	s.cards = append(s.cards, c)
	return device
}

// Sample reads the GPUs that are this member's to read. After the last one, the others take them.
func (s *Sampler) Sample(last bool) Sample {
	sample := Sample{Borrowed: s.spare.Borrowed[:0], LeftToPeers: s.spare.LeftToPeers[:0]}
	var notices []sampler.Notice
	for _, c := range s.cards {
		notices = append(notices, s.decide(c, last)...)
	}
	sample.Sample = s.own.Sample(last)
	sample.Notices = append(notices, sample.Notices...)
	for _, c := range s.cards {
		if c.sampling {
			s.commit(c, &sample.Sample)
		}
		if !c.sampling {
			sample.LeftToPeers = append(sample.LeftToPeers, c.position)
			s.borrow(c, &sample, last)
		}
		if c.lister != nil && c.lister.hasNews() {
			sample.Relisted = append(sample.Relisted, c.position)
		}
	}
	sample.Grid = s.follow(len(sample.LeftToPeers))
	if last && s.table != nil {
		s.table.leave()
		s.table, s.cards = nil, nil
	}
	s.spare = sample
	return sample
}

// follow puts the ticks of the members that sample nothing just after those of one that does. They then find its rows
// fresh, and wake the node's cores together, which costs less.
func (s *Sampler) follow(leftToPeers int) (grid record.Time) {
	if leftToPeers == 0 || leftToPeers < len(s.cards) {
		return 0
	}
	row := s.cards[0].lastRow
	if row == 0 || row.member() == s.followed {
		return 0
	}
	s.followed = row.member()
	return s.timeOf(row).Add(s.intervals(followIntervals) - s.interval)
}

func (s *Sampler) intervals(count float64) time.Duration {
	return time.Duration(count * float64(s.interval))
}

func (s *Sampler) timeOf(made stamp) record.Time { return s.anchor.At(made.monotonicUS()) }

func (s *Sampler) stampAt(at record.Time) stamp {
	return stampOf(s.table.member, s.anchor.MonotonicUS+int64(at-s.anchor.Wall))
}

// decide starts or stops the sampling of a GPU. A member that gets no reading goes on trying until another gets one.
func (s *Sampler) decide(c *card, last bool) []sampler.Notice {
	row := stamp(c.slot.row.Load())
	if c.sampling && row == c.lastRow {
		return nil
	}
	c.lastRow = row
	if !s.needsSampler(row, last) || !c.sampling && !s.claim(c, row) {
		return s.pause(c)
	}
	c.setSampling(true)
	s.own.Resume(c.position, s.handover(c))
	return nil
}

func (s *Sampler) needsSampler(row stamp, last bool) bool {
	age, due := s.anchor.Now().Sub(s.timeOf(row)), s.intervals(dueIntervals)
	if last {
		due = min(due, negligibleEnd)
	}
	switch {
	case row == 0 || age >= s.late():
		return true
	case age < due && s.timeOf(row) >= s.anchor.Wall:
		return false
	default:
		return !s.table.isAlive(row.member())
	}
}

func (s *Sampler) late() time.Duration { return max(shortestLate, s.intervals(lateIntervals)) }

// claim fails while another member's try at the next row may still succeed.
func (s *Sampler) claim(c *card, row stamp) bool {
	claim, now, patience := stamp(c.slot.claim.Load()), s.anchor.Now(), s.late()
	if row == 0 {
		patience = max(patience, firstRowPatience)
	}
	pending := claim.monotonicUS() > row.monotonicUS() && now.Sub(s.timeOf(claim)) < patience
	if pending && s.table.isAlive(claim.member()) {
		return false
	}
	return c.slot.claim.CompareAndSwap(uint64(claim), uint64(s.stampAt(now)))
}

func (c *card) setSampling(sampling bool) {
	c.sampling = sampling
	if c.lister != nil {
		c.lister.sampling.Store(sampling)
	}
}

func (s *Sampler) pause(c *card) []sampler.Notice {
	if !c.sampling {
		return nil
	}
	c.setSampling(false)
	return s.own.Pause(c.position)
}

// handover lets this member's first row begin where the last one ended, unless that was before its own time.
func (s *Sampler) handover(c *card) sampler.Handover {
	var from sampler.Handover
	var r reading
	if c.slot.getReading(&r) {
		c.latest = r
	}
	if c.lastRow == 0 || s.timeOf(c.lastRow) < s.anchor.Wall {
		return from
	}
	from.At = s.timeOf(c.lastRow)
	if c.latest.row != c.lastRow {
		return from
	}
	if watts, known := c.latest.values.Get(record.Power); known {
		from.Watts = &watts
	}
	if !math.IsNaN(c.latest.counterJ) {
		from.CounterJ = new(c.latest.counterJ)
	}
	return from
}

// commit drops the GPU's row if another member has had one since decide. So no two rows stand for the same time.
func (s *Sampler) commit(c *card, sample *sampler.Sample) {
	tick := sample.Tick
	at := slices.IndexFunc(tick.Rows, func(row record.Row) bool { return row.GPU == c.position })
	if at < 0 {
		return
	}
	own := s.stampAt(tick.At)
	if !c.slot.row.CompareAndSwap(uint64(c.lastRow), uint64(own)) {
		tick.Rows = slices.Delete(tick.Rows, at, at+1)
		sample.Notices = append(sample.Notices, s.pause(c)...)
		return
	}
	row := &tick.Rows[at]
	joules, _ := row.Values.Get(record.Energy)
	c.lastRow, c.latest = own, reading{
		row: own, measuredUS: c.latest.measuredUS + row.Duration.Microseconds(), joules: c.latest.joules + joules,
		counterJ: s.own.CounterJ(c.position), values: row.Values, xid: c.latest.xid,
	}
	for _, notice := range sample.Notices {
		if notice.UUID == c.uuid && notice.Cause == record.CauseXid && record.XidBlamesCard(notice.Code) {
			c.latest.xid = xid{int64(notice.Code), own.monotonicUS()}
		}
	}
	c.slot.putReading(&c.latest)
}

// borrow gives the last tick the time up to its end too, at the last power.
func (s *Sampler) borrow(c *card, sample *Sample, last bool) {
	var r reading
	if !c.slot.getReading(&r) {
		r = c.latest
	}
	if r.row == 0 {
		return
	}
	before, age := c.latest, max(0, sample.Tick.At.Sub(s.timeOf(r.row)))
	if before.row == 0 || r.measuredUS < before.measuredUS {
		before = r
	}
	c.latest = r
	if r.xid != before.xid {
		fault := record.Event{
			At: s.anchor.At(r.xid.monotonicUS), Cause: record.CauseXid, UUID: c.uuid, Code: int(r.xid.code),
		}
		sample.PeerFaults = append(sample.PeerFaults, fault.Worded())
	}
	if r.row == before.row && age > s.late() {
		return
	}
	row := record.Row{
		GPU: c.position, Duration: time.Duration(r.measuredUS-before.measuredUS) * time.Microsecond, Values: r.values,
	}
	joules := r.joules - before.joules
	if last {
		age = min(age, sample.Tick.At.Sub(s.anchor.Wall))
		watts, _ := r.values.Get(record.Power)
		row.Duration, joules = row.Duration+age, joules+watts*age.Seconds()
	}
	if row.Values.Has(record.Energy) {
		row.Values.Set(record.Energy, joules)
	}
	sample.Borrowed = append(sample.Borrowed, row)
}
