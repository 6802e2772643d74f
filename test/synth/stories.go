package synth

import (
	"math"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/record"
)

var killed = record.End{ExitCode: new(143), Signal: 15}

var faults = []story{
	{"unused_gpu", "one is never touched", UtilOnly, 2, func(d *draft) {
		one, before, memory := d.culprit(), d.Load, pick(d, 0, 0.01)
		d.Load = func(gpu int, t float64) Load {
			if gpu == one {
				return Load{Memory: memory, Temp: 33, Mask: 1, ClockDrop: 0.8}
			}
			return before(gpu, t)
		}
	}},
	{"unused_gpu", "a CPU job that makes a context", UtilOnly, 1, func(d *draft) {
		d.Load = func(_ int, t float64) Load {
			return Load{Util: 30 * max(0, math.Copysign(1, 4-t)), Memory: 0.01, Temp: 33, CPU: 800}
		}
	}},
	{"low_utilization", "light work", UtilOnly, 1, func(d *draft) { d.during(always, scaled(d.between(0.05, 0.3))) }},
	{"low_utilization", "light work that wavers", UtilOnly, 1, func(d *draft) {
		d.during(always, func(l *Load, t float64) { scaled(0.18+0.16*math.Sin(t/7)*math.Sin(t/31))(l, t) })
	}},
	{"low_utilization", "tiny kernels", WithActivity, 1, func(d *draft) {
		d.work.SM, d.work.MemUtil, d.work.Draw = d.between(2, 9), 4, 0.15
	}},
	{"slow_start", "staging", UtilOnly, 1, func(d *draft) { d.begin = max(170, d.whole*d.between(0.18, 0.7)) }},
	{"slow_start", "a warm-up, then compiling", UtilOnly, 1, func(d *draft) {
		d.begin = max(200, d.whole*d.between(0.2, 0.5))
		before := d.Load
		d.Load = func(gpu int, t float64) Load {
			if t < 5 {
				return d.work
			}
			return before(gpu, t)
		}
	}},
	{"idle_tail", "forgotten", UtilOnly, 1, func(d *draft) {
		d.end, d.End = d.whole-max(170, d.whole*d.between(0.18, 0.75)), killed
	}},
	{"idle_tail", "one worker died", UtilOnly, 4, func(d *draft) {
		d.during(d.only(d.culprit(), d.between(0.3, 0.6)), d.stall(5, 0, 0))
	}},
	{"periodic_stalls", "a data loader", UtilOnly, 1, func(d *draft) {
		d.during(d.every(d.period(6), d.between(0.22, 0.7)), d.stall(1600, 0, 0))
	}},
	{"periodic_stalls", "slow checkpoints", UtilOnly, 1, func(d *draft) {
		d.during(d.every(d.period(5), d.between(0.25, 0.4)), d.stall(90, 0, 900))
	}},
	{"periodic_stalls", "faster than the readings", UtilOnly, 1, func(d *draft) {
		d.during(d.every(d.Interval.Seconds()*0.618, d.between(0.35, 0.6)), d.stall(100, 300, 0))
	}},
	{"hang", "all at once", WithPower, 1, func(d *draft) {
		d.end, d.End = d.whole, killed
		d.during(d.late(d.between(0.25, 0.7)), d.spin())
	}},
	{"hang", "one rank first", WithPower, 4, func(d *draft) {
		from := d.between(0.3, 0.7)
		d.end, d.End = d.whole, killed
		d.during(d.late(from), d.spin())
		d.during(d.only(d.culprit(), from-max(3*d.Interval.Seconds(), d.between(5, 60))/d.whole), d.spin())
	}},
	{"hang", "one rank died", WithPower, 2, func(d *draft) {
		from := d.between(0.3, 0.7)
		d.end, d.End = d.whole, killed
		d.during(d.late(from), d.spin())
		d.during(d.only(d.culprit(), from), d.stall(0, 0, 0))
	}},
	{"imbalance", "one has less to do", UtilOnly, 2, func(d *draft) {
		d.during(d.only(d.culprit(), pick(d, 0, 0, 0.45)), scaled(d.between(0.45, 0.7)))
	}},
	{"imbalance", "the rest spin while one works", WithPower, 4, func(d *draft) {
		one, by := d.culprit(), d.between(0.4, 0.62)
		d.during(always, func(l *Load, _ float64) { l.Util = 100 })
		d.during(func(gpu int, _ float64) bool { return gpu != one }, func(l *Load, t float64) {
			scaled(by)(l, t)
			l.Util = 100
		})
	}},
	{"imbalance", "one has a low clock", WithClocks, 2, func(d *draft) {
		drop := d.between(0.2, 0.45)
		d.during(d.only(d.culprit(), 0), func(l *Load, _ float64) { l.ClockDrop, l.Draw = drop, l.Draw*(1-drop) })
	}},
	{"throttled", "one overheats", WithClocks, 1, func(d *draft) {
		drop := d.between(0.15, 0.6)
		d.during(d.only(d.culprit(), d.between(0.2, 0.6)), func(l *Load, _ float64) {
			l.ClockDrop, l.Draw, l.Temp, l.Mask = drop, l.Draw*(1-drop), 88, 0x20
		})
	}},
	{"throttled", "a power brake comes and goes", WithHost, 1, func(d *draft) {
		d.during(d.every(d.period(5), d.between(0.2, 0.6)), func(l *Load, _ float64) {
			l.ClockDrop, l.Draw, l.Mask = 0.6, l.Draw/3, 0x88
		})
	}},
	{"throttled", "a lowered power limit", WithHost, 1, func(d *draft) {
		d.work.LimitDrop, d.work.ClockDrop, d.work.Mask = d.between(0.3, 0.5), 0.25, 0x4
	}},
	{"memory_pressure", "nearly full", WithMemory, 1, func(d *draft) { d.work.Memory = d.between(0.96, 0.995) }},
	{"memory_pressure", "a leak", WithMemory, 1, func(d *draft) {
		last := d.between(0.91, 0.99)
		d.work.Memory = 0.4
		d.during(always, func(l *Load, t float64) { l.Memory = 0.4 + (last-0.4)*t/d.end })
	}},
	{"oversized", "a small model", WithMemory, 1, func(d *draft) {
		d.work.Memory = d.between(0.02, 0.25)
		d.during(always, scaled(d.between(0.08, 0.35)))
	}},
	{"hardware_error", "uncorrected ECC errors", WithHost, 1, func(d *draft) {
		one, at := d.culprit(), d.between(0.2, 0.8)*d.whole
		d.during(func(gpu int, t float64) bool {
			return gpu == one && t >= at && t < at+2*d.Interval.Seconds()
		}, func(l *Load, _ float64) { l.ECCErrors = 1 })
	}},
	{"hardware_error", "an Xid", WithHost, 1, func(d *draft) {
		d.culprit()
		d.xid(d.Culprit, pick(d, 48, 64, 74, 79, 95, 119))
	}},
	{"incomplete", "a gap", UtilOnly, 1, func(d *draft) {
		one, from, to := d.culprit(), 0.3*d.whole, d.between(0.42, 0.8)*d.whole
		d.during(func(gpu int, t float64) bool { return gpu == one && t > from && t < to }, func(l *Load, _ float64) {
			l.Unread = true
		})
	}},
	{"incomplete", "ranks are missing", WithHost, 1, func(d *draft) { d.WorldSize = len(d.Nodes) + pick(d, 1, 3) }},
}

func (d *draft) xid(uuid string, code int) {
	d.Events = []record.Event{
		{
			At: record.TimeOf(d.Start.Add(d.Length / 2).Truncate(time.Second)), Kind: record.EventXid, UUID: uuid,
			Code: code, Message: "Xid",
		},
	}
}

func memoryBound(draw float64) func(*Load, float64) {
	return func(l *Load, _ float64) { l.Util, l.SM, l.MemUtil, l.Draw = 100, l.SM*0.6, 88, l.Draw*draw }
}

var nearMisses = []story{
	{"", "plain", UtilOnly, 1, func(*draft) {}},
	{"", "checkpoints", UtilOnly, 1, func(d *draft) {
		d.during(d.every(d.period(3), d.between(0.02, 0.08)), d.stall(90, 0, 900))
	}},
	{"", "checkpoints at a barrier", WithPower, 2, func(d *draft) {
		d.during(d.every(min(3600, d.period(4)), d.between(0.02, 0.07)), d.spin())
	}},
	{"", "evaluation phases", UtilOnly, 1, func(d *draft) {
		d.during(d.every(d.period(3), d.between(0.1, 0.25)), scaled(d.between(0.45, 0.7)))
	}},
	{"", "a last evaluation", UtilOnly, 1, func(d *draft) {
		d.during(d.late(d.between(0.7, 0.9)), scaled(d.between(0.4, 0.7)))
	}},
	{"", "memory-bound", UtilOnly, 1, func(d *draft) { d.during(always, memoryBound(d.between(0.25, 0.5))) }},
	{"", "turns memory-bound", WithClocks, 1, func(d *draft) {
		d.End = killed
		d.during(d.late(d.between(0.3, 0.7)), memoryBound(d.between(0.35, 0.6)))
	}},
	{"", "turns memory-bound, with only power to go by", WithPower, 1, func(d *draft) {
		d.during(d.late(d.between(0.3, 0.7)), memoryBound(d.between(0.5, 0.7)))
	}},
	{"", "turns to lighter work, and is cancelled", WithPower, 1, func(d *draft) {
		by := d.between(0.4, 0.65)
		d.end, d.End = d.whole, killed
		d.during(d.late(d.between(0.2, 0.7)), func(l *Load, t float64) { scaled(by)(l, t); l.Util = 99 })
	}},
	{"", "turns compute-bound", WithPower, 1, func(d *draft) {
		d.during(d.late(d.between(0.2, 0.7)), func(l *Load, _ float64) {
			l.Util, l.MemUtil, l.Link, l.Draw = 100,
				5, 0, 0.6*l.Draw
		})
	}},
	{"", "at the default power limit", WithClocks, 1, func(d *draft) {
		d.work.Draw, d.work.Mask, d.work.ClockDrop = 1,
			0x4, 0.12
	}},
	{"", "a moment of heat", WithHost, 1, func(d *draft) {
		d.during(d.every(d.whole/2, 0.015), func(l *Load, _ float64) { l.Mask, l.Temp, l.ClockDrop = 0x20, 85, 0.1 })
	}},
	{"", "busy in little memory", WithMemory, 1, func(d *draft) { d.work.Memory = d.between(0.02, 0.15) }},
	{"", "moderate use of much memory", UtilOnly, 1, func(d *draft) {
		d.work.Util, d.work.Memory = d.between(45, 60),
			d.between(0.8, 0.93)
	}},
	{"", "rank 0 does a little more", UtilOnly, 4, func(d *draft) {
		d.during(func(gpu int, _ float64) bool { return gpu > 0 }, scaled(d.between(0.92, 0.97)))
	}},
	{"", "one pause", UtilOnly, 1, func(d *draft) {
		d.during(func(_ int, t float64) bool { return t > 0.5*d.whole && t < 0.6*d.whole }, d.stall(100, 0, 500))
	}},
	{"", "the program's own Xid", WithHost, 1, func(d *draft) { d.xid(UUID("n1", 0), pick(d, 13, 31, 43)) }},
	{"", "too short to judge", UtilOnly, 1, func(d *draft) {
		d.Length, d.Interval, d.begin = time.Duration(d.between(5, 50))*time.Second, time.Second, 100
	}},
}
