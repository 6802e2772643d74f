// The section of charts over time, and its controls.
const MOST_BANDS = 3;

class Timelines {
  view = new View();
  // Every box is placed before any is measured.
  boxes = data.metrics.map((metric, i) => {
    const box = element('div', '');
    const caption = element('figcaption', '', metric.title + ' ', element('small', '', metric.unit));
    const section = i === 0 ? 'first-chart' : metric.host ? 'host-charts' : 'other-charts';
    byId(section).append(element('figure', '', caption, box));
    return box;
  });

  constructor() {
    const { view } = this;
    byId('range').checked = data.runs.length <= MOST_BANDS;
    byId('legend').append(...this.legend());
    byId('heat-metric').append(...mappedMetrics.map(metric => new Option(metric.title)));
    this.offerClocks(data.runs.length > 1 ? null : view.clocks.get(data.runs[0]));
    this.draw();

    byId('timelines').addEventListener('change', () => this.draw());
    byId('zoom-in').onclick = () => view.zoomBy(0.5, 0.5);
    byId('zoom-out').onclick = () => view.zoomBy(2, 0.5);
    byId('earlier').onclick = () => view.pan(-0.5);
    byId('later').onclick = () => view.pan(0.5);
    byId('reset').onclick = () => view.reset();
    byId('unpick').onclick = () => view.pick([]);
    for (const button of document.querySelectorAll('[data-gpus]')) {
      button.onclick = event => this.show(button.dataset, event.pointerType === 'touch');
    }
    pageKeys(view);
  }

  // draw makes the charts afresh, as the controls have them.
  draw() {
    const { view } = this, scrolled = scrollY;
    view.clear();
    view.clock = this.offered[byId('time-axis').selectedIndex];
    data.metrics.forEach((metric, i) => lineChart(view, metric, this.boxes[i], i === 0));
    byId('heat').hidden = !mappedMetrics.length || !view.rows.length;
    if (!byId('heat').hidden) new HeatMap(view);
    view.zoom(view.from, view.to);
    // The page is shorter until uPlot has sized the new charts, which may scroll it.
    queueMicrotask(() => scrollTo(scrollX, scrolled));
  }

  // offerClocks lists what the axes can show. Compared runs each have their own clock.
  offerClocks(chosen) {
    const { view } = this, compared = data.runs.length > 1;
    const clocks = view.runs.map(run => view.clocks.get(run));
    if (!compared && clocks[0].zones !== 'UTC') clocks.push(new Clock(data.runs[0], true));
    this.offered = [null, ...clocks];
    const name = clock => compared ? `clock of ${clock.run.name}` : `clock, ${clock.zones}`;
    byId('time-axis').replaceChildren(new Option('elapsed time'), ...clocks.map(clock => new Option(name(clock))));
    byId('time-axis').selectedIndex = Math.max(0, this.offered.indexOf(chosen));
  }

  legend() {
    if (data.runs.length === 1) {
      const named = phaseNames.slice(0, PHASE_COLOURS.length);
      return named.map(name => element('span', '', swatch('phase ' + phaseColour(name)), name));
    }
    return data.runs.map(run => {
      const button = element('button', '', swatch(seriesName(run.colour)), element('small', '', runTag(run)), run.name);
      button.ariaPressed = true;
      button.onclick = () => {
        const { top } = button.getBoundingClientRect();
        this.toggle(run);
        button.ariaPressed = !this.view.hidden.has(run);
        // What is above has grown or shrunk, and the legend should stay under the pointer.
        queueMicrotask(() => scrollBy(0, button.getBoundingClientRect().top - top));
      };
      return button;
    });
  }

  // toggle hides a run all over the page, or shows it again. The last one stays.
  toggle(run) {
    const { view } = this, { zoomed } = view;
    if (!view.hidden.delete(run) && view.runs.length > 1) view.hidden.add(run);
    hideMentions(view.hidden);
    this.offerClocks(view.clock);
    view.pick(view.picked.filter(row => !view.hidden.has(row.run)));
    this.draw();
    if (!zoomed) view.reset();
  }

  // show marks some GPUs, and opens the tooltip at a moment. findings.go describes a target.
  show({ run, gpus, at }, touched) {
    const { view } = this, rows = view.allRows.filter(row => row.run === data.runs[run]), [first] = view.charts;
    view.pick(gpus ? gpus.split(' ').map(position => rows[position]) : []);
    byId('timelines').scrollIntoView();
    first.plot.over.focus({ preventScroll: true });
    const time = Number(at ?? 0);
    if (!time) return;
    if (time < view.from || time > view.to) view.zoomAround(time, 0.5, view.span);
    first.point({ across: (time - view.from) / view.span, depth: 0.5 }, touched);
  }
}

if (byId('timelines')) new Timelines();
