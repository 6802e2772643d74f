package heldout

import (
	"cmp"
	"math"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

// NVML's clock-event reasons.
const (
	reasonIdle       = 0x1
	reasonPowerCap   = 0x4
	reasonHWSlowdown = 0x8
	reasonSWThermal  = 0x20
	reasonHWThermal  = 0x40
	reasonPowerBrake = 0x80
)

// load is what a GPU, and the process that drives it, are doing at one moment.
type load struct {
	util, sm, tensor, dram float64 // percent
	power                  float64 // 0 is the card's awake power, 1 its limit
	mem                    float64 // share of usable memory; 0 means no process
	link                   float64 // share of a busy link's traffic
	cpu, read, write       float64 // percent of a core, MiB/s
	flat                   bool    // one kernel spins, so the readings hardly move

	clock, limit float64 // shares of the default, if not 0
	tempC        float64 // if not what the power would give
	reasons      int
}

// scaled is the same work, done for a share of the time.
func (l load) scaled(share float64) load {
	l.util = min(100, l.util*share)
	return l.diluted(share)
}

// diluted is the same work for a share of the time, with a spinning kernel in between.
func (l load) diluted(share float64) load {
	l.sm, l.tensor, l.dram, l.power, l.link = l.sm*share, l.tensor*share, l.dram*share, l.power*share, l.link*share
	return l
}

// waiting holds the memory and launches nothing.
func (l load) waiting(cpu, read, write float64) load {
	return load{mem: l.mem, cpu: cpu, read: read, write: write}
}

// sensors reads one GPU. Its noise depends on the GPU alone, so wrappers that share the GPU agree.
type sensors struct {
	run           *run
	gpu           int
	dice          dice
	bias, ambient float64
	tempC         float64
	pcieAt        float64
}

func newSensors(r *run, gpu int) *sensors {
	d := newDice(r.seed, uint64(1+gpu))
	s := &sensors{
		run: r, gpu: gpu, dice: d, bias: d.between(.96, 1.04), ambient: d.between(28, 36), pcieAt: math.Inf(-1),
	}
	s.tempC = s.ambient
	return s
}

// noisy adds the GPU's own noise, and a slow drift that the whole job shares.
func (s *sensors) noisy(value, t float64, l load) float64 {
	if l.flat {
		return value * (1 + .01*s.dice.NormFloat64())
	}
	phase := float64(s.run.seed % 1000)
	drift := (math.Sin(t/97+phase) + math.Sin(t/613+2*phase)) / 3
	return max(0, value*(1+s.run.noise*(s.dice.NormFloat64()+drift)))
}

func (s *sensors) percent(value, t float64, l load) float64 {
	if value == 100 {
		return value
	}
	return min(100, s.noisy(value, t, l))
}

func (s *sensors) limitW(l load) float64 { return math.Round(s.run.card.limitW * cmp.Or(l.limit, 1)) }

func (s *sensors) watts(t float64) float64 {
	if s.run.card.twoDies {
		return (s.wattsOf(s.run.loadAt(s.gpu&^1, t), t) + s.wattsOf(s.run.loadAt(s.gpu|1, t), t)) / 2
	}
	return s.wattsOf(s.run.loadAt(s.gpu, t), t)
}

func (s *sensors) wattsOf(l load, t float64) float64 {
	c, limit, ripple := s.run.card, s.limitW(l), 1+.005*s.dice.NormFloat64()
	switch {
	case l.mem == 0:
		return c.idleW * s.bias * ripple
	case l.reasons&reasonPowerCap != 0:
		return limit * s.dice.between(.96, 1.015)
	default:
		return min(limit, (c.awakeW+s.noisy(l.power, t, l)*(limit-c.awakeW))*s.bias) * ripple
	}
}

// mean averages over a row's time what the recorder takes from counters.
func (s *sensors) mean(from, to float64) (m load, watts float64) {
	const parts = 6
	for i := range parts {
		t := from + (to-from)*(float64(i)+.5)/parts
		l := s.run.loadAt(s.gpu, t)
		m.sm = m.sm + l.sm/parts
		m.tensor = m.tensor + l.tensor/parts
		m.dram = m.dram + l.dram/parts
		m.link = m.link + l.link/parts
		m.cpu, m.read, m.write, m.flat = m.cpu+l.cpu/parts, m.read+l.read/parts, m.write+l.write/parts, l.flat
		watts += s.watts(t) / parts
	}
	return m, watts
}

// read makes the row that ends at t, and also returns the mean load in it.
func (s *sensors) read(t float64, duration float64) (record.Row, load) {
	r, c := s.run, s.run.card
	row := record.Row{Duration: seconds(duration)}
	v, l := &row.Values, r.loadAt(s.gpu, t)
	mean, meanWatts := s.mean(t-duration, t)

	if !r.slice {
		v.Set(record.GPUUtil, math.Round(s.percent(l.util, t, l)))
		v.Set(record.MemUtil, math.Round(s.percent(l.dram, t, l)))
	}
	used := math.Round(l.mem * (c.memMiB - c.reservedMiB))
	v.Set(record.MemUsed, max(used, 4))
	v.Set(record.MemTotal, c.memMiB)
	if r.matchesPIDs() {
		v.Set(record.JobGPUMem, used)
		v.Set(record.OtherProcesses, 0)
	}
	if !c.twoDies || s.gpu%2 == 0 {
		v.Set(record.Power, s.watts(t))
		v.Set(record.PowerLimit, s.limitW(l))
		v.Set(record.Energy, meanWatts*duration)
		row.EnergyMethod = record.EnergyFromCounter
		if c.amd {
			row.EnergyMethod = record.EnergyIntegrated
		}
	}
	s.tempC += (cmp.Or(l.tempC, s.ambient+40*meanWatts/c.limitW) - s.tempC) * (1 - math.Exp(-duration/35))
	v.Set(record.Temp, math.Round(s.tempC+.4*s.dice.NormFloat64()))
	if c.hbm {
		v.Set(record.MemTemp, math.Round(s.tempC+2+mean.dram/12))
	}
	s.readClocks(v, l)
	s.readErrors(v, t-duration, t)
	if duration > 0 && !c.amd {
		s.readActivity(v, t, l, mean)
	}
	return row, mean
}

func (s *sensors) readClocks(v *record.Values, l load) {
	c := s.run.card
	clock, reasons := c.boostMHz, l.reasons
	switch {
	case l.mem == 0:
		clock, reasons = c.idleMHz, reasonIdle
	case c.amd && l.util == 0:
		clock = c.idleMHz
	case l.clock != 0:
		clock = 15 * math.Round(min(1, l.clock*s.dice.between(.97, 1.03))*clock/15)
	}
	v.Set(record.SMClock, clock)
	v.Set(record.MemClock, c.memMHz)
	if !c.amd {
		v.Set(record.ClockEvents, float64(reasons))
	}
}

func (s *sensors) readErrors(v *record.Values, from, to float64) {
	c := s.run.card
	for metric, has := range map[record.Metric]bool{record.ECCCorrected: c.ecc, record.ECCUncorrected: c.ecc,
		record.RowsRemapped: c.remapsRows, record.PCIeReplays: true, record.XidErrors: !c.amd} {
		if !has {
			continue
		}
		count := 0.0
		for _, i := range s.run.incidents {
			if i.gpu == s.gpu && i.at > from && i.at <= to {
				count += i.counts[metric]
				if metric == record.XidErrors && i.xid != 0 {
					count++
				}
			}
		}
		v.Set(metric, count)
	}
}

func (s *sensors) readActivity(v *record.Values, t float64, now, mean load) {
	r, c := s.run, s.run.card
	if c.gpm {
		sm := s.percent(mean.sm, t, mean)
		v.Set(record.SMActive, sm)
		v.Set(record.SMOccupancy, sm*.35)
		v.Set(record.TensorActive, s.percent(mean.tensor, t, mean))
		v.Set(record.FP64Active, 0)
		v.Set(record.FP32Active, sm*.12)
		v.Set(record.FP16Active, sm*.02)
		v.Set(record.DRAMActive, s.percent(mean.dram*.8, t, mean))
	}
	if r.slice {
		return
	}
	v.Set(record.EncoderUtil, 0)
	v.Set(record.DecoderUtil, 0)
	if hasNVLink(c) {
		traffic := mean.link * c.nvlinkMiBps * float64(min(1, r.perNode-1))
		v.Set(record.NVLinkTx, s.noisy(traffic, t, mean))
		v.Set(record.NVLinkRx, s.noisy(traffic, t, mean))
	}
	if c.gpm {
		now = mean
	} else if t-s.pcieAt < 30 {
		return
	}
	s.pcieAt = t
	v.Set(record.PCIeTx, s.noisy(400+now.link*3e5, t, now))
	v.Set(record.PCIeRx, s.noisy(500+now.link*9e5, t, now))
}
