// The charts of one run or several, on one axis of elapsed time.
const TIME_STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800,
  ...[1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400, 8760].map(hours => hours * 3600)];
const PHASE_COLOURS = [4, 2, 7, 3, 6, 5, 9, 8];
const LANE_HEIGHT = 16, MOST_LANES = 6, MOST_BANDS = 3, MOST_TIP_LINES = 12;

// View is what the charts share: the stretch of time on show, and the GPU that is picked out.
class View {
  plots = [];
  lines = [];
  picked = null;
  hidden = new Set();
  rows = data.runs.flatMap(run => (run.gpus ?? []).map((gpu, position) => ({ ...gpu, run, position })));
  duration = Math.max(...data.runs.map(run => run.duration_s));
  step = Math.min(...data.runs.map(run => run.step_s));
  from = 0;
  to = this.duration;

  gutter() { return innerWidth < 600 ? 76 : 112; }

  moment(time) { return elapsed(time, this.step); }

  mount(box, { top, yRange, yAxis, timeAxis, draw, compact, ...options }, values, describe) {
    const zoomToSelection = plot => {
      const { left, width } = plot.select;
      if (width > 4) this.zoom(plot.posToVal(left, 'x'), plot.posToVal(left + width, 'x'));
      plot.setSelect({ width: 0, height: 0 }, false);
    };
    const plot = mount(box, {
      ...options,
      padding: [top, 12, 0, 0],
      scales: { x: { time: false, range: () => [this.from, this.to] }, y: { range: yRange } },
      axes: [
        axis({ size: TIME_AXIS_HEIGHT, space: 70, incrs: TIME_STEPS, values: (_, ticks, _axis, _space, step) => ticks.map(tick => elapsed(tick, step)), ...timeAxis }),
        axis({ size: () => compact ? 50 : this.gutter(), space: 26, ...yAxis }),
      ],
      cursor: { y: false, points: { show: false }, drag: { setScale: false }, bind: { dblclick: () => () => this.zoom(0, this.duration) },
        sync: { key: 'time', filters: { pub: type => type === 'mousemove' || type === 'mouseleave' } } },
      hooks: { draw, setSelect: [zoomToSelection] },
    }, values, describe);
    this.plots.push(plot);
    return plot;
  }

  zoom(from, to) {
    const span = Math.min(Math.max(to - from, 4 * this.step), this.duration);
    this.from = clamp((from + to - span) / 2, 0, this.duration - span);
    this.to = this.from + span;
    for (const plot of this.plots) plot.setScale('x', { min: this.from, max: this.to });
    byId('window').textContent = `${this.moment(this.from)} to ${this.moment(this.to)}`;
    for (const id of ['reset', 'zoom-out', 'earlier', 'later']) byId(id).disabled = span >= this.duration;
  }

  pick(row) {
    this.picked = row;
    byId('unpick').hidden = !row;
    byId('unpick').replaceChildren(swatch(''), row?.label ?? '', ' ×');
    byId('unpick').firstChild.style.background = `var(--${pickedColour()})`;
    this.refresh();
  }

  refresh() {
    for (const { plot, metric } of this.lines) plot.setData(valuesOf(this, metric));
    for (const plot of this.plots) plot.redraw(false);
  }
}

const pickedColour = () => data.runs.length > 1 ? 'ink' : 'series-1';

// valuesOf has three series for each run, and then one for the picked GPU. Each run keeps its own buckets.
function valuesOf(view, metric) {
  const banded = byId('range').checked;
  const middles = (length, step, end) => Array.from({ length }, (_, i) => (i * step + Math.min((i + 1) * step, Math.max(end, i * step))) / 2);
  const tables = data.runs.map(run => {
    const line = run.lines[metric.key];
    if (!line || view.hidden.has(run)) return [[0], [undefined], [undefined], [undefined]];
    const bound = values => banded ? values : values.map(() => null);
    return [middles(line.mean.length, run.step_s, run.duration_s), bound(line.high), bound(line.low), line.mean];
  });
  const heat = view.picked?.run.heat[metric.key];
  const times = heat ? middles(heat.len, heat.step_s, view.picked.run.duration_s) : [0];
  return uPlot.join([...tables, [times, times.map(time => heat && reading(view.picked, metric.key, MEAN, time))]]);
}

// A reading with none beside it makes no line, so it gets a dot.
function lonePoints(plot, series) {
  const values = plot.data[series], present = [...values.keys()].filter(i => values[i] !== undefined);
  return present.filter((i, at) => values[i] !== null && values[present[at - 1]] == null && values[present[at + 1]] == null);
}

const phaseNames = [...new Set((data.runs ?? []).flatMap(run => (run.phases ?? []).map(phase => phase.name)))];
const phaseColour = name => seriesName(PHASE_COLOURS[phaseNames.indexOf(name) % PHASE_COLOURS.length]);
const runsWithPhases = () => data.runs.filter(run => run.phases).slice(0, MOST_LANES);

function drawPhases(plot) {
  const colours = new Map(phaseNames.map(name => [name, colour(phaseColour(name))])), ink = colour('ink');
  paint(plot, (context, width) => runsWithPhases().forEach((run, lane, lanes) => {
    const y = (lane - lanes.length) * (LANE_HEIGHT + 2) - 10;
    context.textAlign = 'right';
    context.fillStyle = colour('muted');
    context.fillText(fitted(context, data.runs.length > 1 ? run.name : 'phase', plot.bbox.left / uPlot.pxRatio - 10), -8, y + LANE_HEIGHT / 2);
    context.textAlign = 'left';
    for (const phase of run.phases) {
      const left = Math.max(0, plot.valToPos(phase.from_s, 'x')), right = Math.min(width, plot.valToPos(phase.to_s, 'x'));
      if (right <= left) continue;
      context.fillStyle = colours.get(phase.name) + '66';
      context.fillRect(left, y, Math.max(right - left, 1), LANE_HEIGHT);
      context.fillStyle = ink;
      if (right - left > 30) context.fillText(fitted(context, phase.name, right - left - 8), left + 4, y + LANE_HEIGHT / 2 + 1);
    }
  }));
}

function drawMarks(view, plot) {
  paint(plot, (context, width, height) => {
    for (const mark of data.runs.filter(run => !view.hidden.has(run)).flatMap(run => run.marks ?? [])) {
      const x = plot.valToPos(mark.at_s, 'x');
      if (x < 0 || x > width + 1) continue;
      context.fillStyle = colour(mark.tone);
      context.fill(new Path2D(`M${x} 0l-4 -7h8z`));
      if (mark.tone !== 'muted') for (let y = 0; y < height; y += 6) context.fillRect(x - 0.5, y, 1, 3);
    }
  });
}

// outliers names the GPU behind an extreme that is far from the mean, if the coarser heat map points to just one.
function outliers(view, metric, from, to, values) {
  const heat = data.runs[0].heat[metric.key];
  return [[LOW, 'lowest'], [HIGH, 'highest']].flatMap(([statistic, word]) => {
    if (!heat || view.rows.length < 2 || Math.abs(values[statistic] - values[MEAN]) < heat.unit * TOP_LEVEL / 10) return [];
    const matching = view.rows.filter(row => Math.abs((reading(row, metric.key, statistic, from, to) ?? Infinity) - values[statistic]) <= heat.unit);
    return matching.length === 1 ? [`${word}: ${matching[0].label}`] : [];
  });
}

function describeMoment(view, metric, time, plot) {
  const lines = [`${metric.title} at ${view.moment(time)}`], reach = plot.posToVal(6, 'x') - plot.posToVal(0, 'x'), marks = [];
  for (const run of data.runs.filter(run => !view.hidden.has(run))) {
    // A spike is narrower than a hand is steady, so the extremes are those near the pointer.
    const line = run.lines[metric.key], bucket = seconds => Math.max(0, Math.floor(seconds / run.step_s));
    const near = values => values?.slice(bucket(time - reach / 3), bucket(time + reach / 3) + 1).filter(value => value !== null) ?? [];
    const mean = line?.mean[bucket(time)], [low, high] = mean == null ? [] : [Math.min(...near(line.low)), Math.max(...near(line.high))];
    const phase = run.phases?.find(span => span.from_s <= time && time < span.to_s);
    const value = time > run.duration_s ? 'ended' : spread(low, mean, high, metric.unit);
    lines.push([swatch(seriesName(run.colour)), (data.runs.length > 1 ? run.name + ': ' : '') + value + (phase ? ' in ' + phase.name : '')]);
    if (data.runs.length === 1 && mean != null) lines.push(...outliers(view, metric, time - reach / 3, time + reach / 3, [low, mean, high]));
    marks.push(...(run.marks ?? []).filter(mark => Math.abs(mark.at_s - time) <= reach).map(mark => '▼ ' + mark.text));
  }
  if (view.picked && metric.mapped) lines.splice(1, 0, `${view.picked.label}: ${quantity(reading(view.picked, metric.key, MEAN, time), metric.unit)}`);
  return [...lines.slice(0, MOST_TIP_LINES), ...marks.slice(0, 4)];
}

function timeline(view, metric, box, first) {
  const stroke = (name, alpha, width) => ({ stroke: () => colour(name) + alpha, width, points: { show: false } });
  const dotted = (name, width) => ({ ...stroke(name, '', width), points: { show: false, filter: lonePoints, size: 4, fill: () => colour(name) } });
  const names = data.runs.map(run => seriesName(run.colour)), top = 10 + (first ? runsWithPhases().length * (LANE_HEIGHT + 2) + 2 : 0);
  const plot = view.mount(box, {
    height: top + (first ? 170 : 125),
    top,
    compact: !first,
    series: [{}, ...names.flatMap(name => [stroke(name, '77', 1), stroke(name, '77', 1), dotted(name, 1.5)]), dotted(pickedColour(), 1.5)],
    bands: names.map((name, i) => ({ series: [3 * i + 1, 3 * i + 2], fill: () => colour(name) + (names.length > 1 ? '18' : '28') })),
    yRange: (_, _low, high) => [0, metric.unit === '%' ? Math.max(100, high) : high > 0 ? high * 1.08 : 1],
    yAxis: { values: (_, ticks) => ticks.map(number) },
    draw: [...first ? [drawPhases] : [], drawn => drawMarks(view, drawn)],
  }, valuesOf(view, metric), (time, _, hovered) => describeMoment(view, metric, time, hovered));
  view.lines.push({ plot, metric });
}

function legend(view) {
  if (data.runs.length === 1) return phaseNames.slice(0, PHASE_COLOURS.length).map(name => element('span', '', swatch('phase ' + phaseColour(name)), name));
  return data.runs.map(run => {
    const button = element('button', '', swatch(seriesName(run.colour)), run.name);
    button.ariaPressed = true;
    button.onclick = () => {
      if (!view.hidden.delete(run)) view.hidden.add(run);
      button.ariaPressed = !view.hidden.has(run);
      view.refresh();
    };
    return button;
  });
}

function timelines() {
  const view = new View();
  byId('range').checked = data.runs.length <= MOST_BANDS;
  byId('legend').append(...legend(view));
  // Every box is placed before any is measured.
  const boxes = data.metrics.map((metric, i) => {
    const box = element('div', '');
    byId(i ? 'other-charts' : 'first-chart').append(element('figure', '', element('figcaption', '', metric.title + ' ', element('small', '', metric.unit)), box));
    return box;
  });
  data.metrics.forEach((metric, i) => timeline(view, metric, boxes[i], i === 0));
  heatMap(view);
  view.zoom(0, view.duration);

  // Each button moves the two ends by shares of what is on show.
  for (const [id, from, to] of [['zoom-in', 0.25, -0.25], ['zoom-out', -0.5, 0.5], ['earlier', -0.5, -0.5], ['later', 0.5, 0.5]]) {
    byId(id).onclick = () => view.zoom(view.from + from * (view.to - view.from), view.to + to * (view.to - view.from));
  }
  byId('reset').onclick = () => view.zoom(0, view.duration);
  byId('range').onchange = () => view.refresh();
  byId('unpick').onclick = () => view.pick(null);
  for (const button of document.querySelectorAll('[data-gpu]')) {
    button.onclick = () => {
      view.pick(view.rows.find(row => row.uuid === button.dataset.gpu));
      byId('timelines').scrollIntoView();
    };
  }
}

if (byId('timelines')) timelines();
