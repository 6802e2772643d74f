// Elapsed time and clock time. clock.go describes a run's spans.
const TIME_STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800,
  ...[1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400, 8760].map(hours => hours * 3600)];
const MONTHS = 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split(' ');
const TICK_SPACE = 76;

// elapsed writes seconds as 1d 2h 3m 4s, rounded to a precision and without the parts that are zero.
function elapsed(seconds, precision) {
  let rest = precision < 1 ? Math.round(seconds * 1000) : Math.round(seconds) * 1000;
  const parts = [];
  for (const [unit, size] of [['d', 864e5], ['h', 36e5], ['m', 6e4]]) {
    if (rest >= size) parts.push(Math.floor(rest / size) + unit);
    rest %= size;
  }
  if (rest > 0 || !parts.length) parts.push(+(rest / 1000).toFixed(precision < 0.1 ? 2 : 1) + 's');
  return parts.join(' ');
}

const elapsedAxis = { values: (_, ticks, _axis, _space, step) => ticks.map(tick => elapsed(tick, step)) };

// Clock tells the time at each point of a run, in the report's zone or in UTC. The browser's zone plays no part.
class Clock {
  constructor(run, inUTC) {
    this.run = run;
    this.spans = run.clock.map((span, i) => ({
      from: span.from_s,
      to: run.clock[i + 1]?.from_s ?? run.duration_s,
      // Added to elapsed time, it gives the seconds of a date whose UTC fields are the clock's.
      shift: span.unix_s + (inUTC ? 0 : span.offset_s) - span.from_s,
      zone: inUTC ? 'UTC' : span.zone,
      attempt: span.attempt,
    }));
  }

  get zones() { return [...new Set(this.spans.map(span => span.zone))].join('/'); }

  spanAt(time) { return this.spans.findLast(span => span.from <= time + 1e-4) ?? this.spans[0]; }

  // read gives the parts of a moment. Its time of day has as many fields as a precision, in seconds, calls for.
  read(time, precision) {
    const { shift, zone } = this.spanAt(time), date = new Date(Math.round((time + shift) * 1000));
    const written = date.toISOString(), length = precision < 0.1 ? 11 : precision < 1 ? 10 : precision < 60 ? 8 : 5;
    return {
      date: written.slice(0, 10), day: `${MONTHS[date.getUTCMonth()]} ${date.getUTCDate()}`,
      time: written.slice(11, 11 + length), zone,
    };
  }

  // moment writes a time as a log would, to the second at least.
  moment(time, precision) {
    const at = this.read(time, Math.min(precision, 1));
    return `${at.date} ${at.time} ${at.zone}`;
  }

  // attempt names the attempt at a time, if the run had several.
  attempt(time) {
    return this.spans[0].attempt === this.spans.at(-1).attempt ? '' : `, attempt ${this.spanAt(time).attempt}`;
  }

  // stretch leaves out the second date if it is the first.
  stretch(from, to, precision) {
    const [start, end] = [from, to].map(time => this.moment(Math.min(time, this.run.duration_s), precision));
    return `${start} to ${end.startsWith(start.slice(0, 11)) ? end.slice(11) : end}`;
  }

  // ticks fall on round clock times, or on the start of a span that has none. None is within a gap of the one before.
  ticks(from, to, step, gap) {
    const ticks = [];
    const add = time => {
      if (time >= from && time <= to && !(time - ticks.at(-1) < gap)) ticks.push(time);
    };
    for (const span of this.spans) {
      const first = Math.ceil((Math.max(from, span.from) + span.shift) / step), end = Math.min(to, span.to);
      if (first * step - span.shift >= end) add(span.from);
      for (let n = first; n * step - span.shift < end; n++) add(n * step - span.shift);
    }
    return ticks;
  }

  // axis has the day and the zone under the first tick, and wherever either changes.
  get axis() {
    return {
      splits: (plot, _axis, from, to, step) => {
        const perPixel = (to - from) / plot.bbox.width * uPlot.pxRatio;
        return this.ticks(from, to - 10 * perPixel, step, 0.9 * TICK_SPACE * perPixel);
      },
      values: (_, ticks, _axis, _space, step) => ticks.map(tick => this.read(tick, step)).map((at, i, all) => {
        const unchanged = at.date === all[i - 1]?.date && at.zone === all[i - 1].zone;
        return unchanged ? at.time : `${at.time}\n${at.day} ${at.zone}`;
      }),
    };
  }
}
