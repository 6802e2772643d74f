// View is what the charts of time share: the runs and the stretch on show, the clock, and the GPUs that are marked.
class View {
  charts = [];
  hidden = new Set();
  // Rows of the heat map, in the order in which they were given.
  picked = [];
  // The clock on the axes, or null for elapsed time.
  clock = null;
  clocks = new Map(data.runs.map(run => [run, new Clock(run, false)]));
  allRows = data.runs.flatMap(run => (run.gpus ?? []).map((gpu, position) => ({ ...gpu, run, position })));
  step = Math.min(...data.runs.map(run => run.step_s));
  from = 0;
  to = this.duration;

  get runs() { return data.runs.filter(run => !this.hidden.has(run)); }

  get rows() { return this.allRows.filter(row => !this.hidden.has(row.run)); }

  get duration() { return Math.max(...this.runs.map(run => run.duration_s)); }

  get span() { return this.to - this.from; }

  get zoomed() { return this.span < this.duration * (1 - 1e-9); }

  // A phone's innerWidth follows whatever overflows, as charts do until they are resized.
  gutter() { return byId('timelines').clientWidth < 600 ? 76 : data.runs.length > 1 ? 132 : 112; }

  timeAt(across) { return this.from + across * this.span; }

  moment(time) { return elapsed(time, this.step); }

  clockTime(run, time) {
    const clock = this.clock?.run === run ? this.clock : this.clocks.get(run);
    return clock.moment(time, this.step) + clock.attempt(time);
  }

  // add makes a Chart on the shared axis.
  add(box, { top, yRange, yAxis, timeAxis, draw, compact, ...options }, values) {
    const labels = this.clock?.axis ?? elapsedAxis;
    const chart = new Chart(box, {
      ...options,
      view: this,
      stride: () => Math.max(this.step / this.span, 4 / chart.plot.over.clientWidth),
      padding: [top, 24, 0, 0],
      scales: { x: { time: false, range: () => [this.from, this.to] }, y: { range: yRange } },
      axes: [
        axis({ size: TIME_AXIS_HEIGHT, space: TICK_SPACE, incrs: TIME_STEPS, ...labels, ...timeAxis }),
        axis({ size: () => compact ? 50 : this.gutter(), space: 26, ...yAxis }),
      ],
      hooks: { draw },
    }, values);
    this.charts.push(chart);
  }

  clear() {
    tooltip.hide();
    for (const chart of this.charts.splice(0)) chart.remove();
  }

  // zoomAround shows so many seconds, with a time some share of the way across.
  zoomAround(time, across, seconds) {
    const span = Math.min(Math.max(seconds, 4 * this.step), this.duration);
    this.from = clamp(time - across * span, 0, this.duration - span);
    this.to = this.from + span;
    tooltip.hide();
    for (const { plot } of this.charts) plot.setScale('x', { min: this.from, max: this.to });
    byId('window').textContent = `${this.moment(this.from)} to ${this.moment(this.to)}`;
    byId('clock-window').textContent = this.clock?.stretch(this.from, this.to, this.step) ?? '';
    for (const id of ['reset', 'zoom-out', 'earlier', 'later']) byId(id).disabled = !this.zoomed;
  }

  zoom(from, to) { this.zoomAround((from + to) / 2, 0.5, to - from); }

  zoomBy(factor, across) { this.zoomAround(this.timeAt(across), across, this.span * factor); }

  pan(share) { this.zoomAround(this.timeAt(share), 0, this.span); }

  reset() { this.zoom(0, this.duration); }

  pick(rows) {
    this.picked = rows;
    const mark = swatch(''), button = byId('unpick');
    mark.style.background = `var(--${pickedColour()})`;
    button.hidden = !rows.length;
    button.replaceChildren(mark, rows.length === 1 ? rows[0].label : `${rows.length} GPUs`, ' ×');
    button.title = someOf(rows.slice(0, 16).map(row => row.label), rows.length);
    // Setting the data again has uPlot work out the range of y again.
    for (const { plot } of this.charts) plot.setData(plot.data);
  }
}

const pickedColour = () => data.runs.length > 1 ? 'ink' : 'series-1';
// runTag stands for a compared run where its name does not fit.
const runTag = run => data.runs.length > 1 ? `#${data.runs.indexOf(run) + 1} ` : '';
// middleOf is the time at which a bucket is drawn. The run may end within the last.
const middleOf = (bucket, step, run) => bucket * step + clamp(run.duration_s - bucket * step, 0, step) / 2;
