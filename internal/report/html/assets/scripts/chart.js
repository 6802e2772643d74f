// Chart is a plot that follows its box and the colour scheme, and answers the mouse, fingers and keys.
// Besides uPlot's options it takes:
//   label                  its name, for a screen reader
//   describe(x, depth)     the tooltip's lines at a value of x, some share of the way down
//   stride()               the share of its width by which a key moves the tooltip
//   view                   the View that it zooms, if any
//   rowCount, choose(depth)  for a chart of rows
class Chart {
  constructor(box, { label, describe, stride, view, rowCount, choose, ...options }, values) {
    Object.assign(this, { describe, stride, view, rowCount, choose });
    // Where the tooltip is, or was last, as shares of the width and height.
    this.spot = { across: 0.5, depth: rowCount ? 0.5 / rowCount : 0.5 };
    // uPlot knows only the mouse, so Gestures takes its place.
    const events = ['mousedown', 'mouseup', 'mousemove', 'mouseenter', 'mouseleave', 'click', 'dblclick'];
    const cursor = { y: false, points: { show: false }, bind: Object.fromEntries(events.map(e => [e, () => null])) };
    const plot = new uPlot({ width: box.clientWidth, legend: { show: false }, cursor, ...options }, values, box);
    this.plot = plot;

    this.resizes = new ResizeObserver(() => requestAnimationFrame(() => {
      if (box.clientWidth === plot.width || !plot.root.isConnected) return;
      tooltip.hide();
      plot.setSize({ width: box.clientWidth, height: plot.height });
    }));
    this.resizes.observe(box);
    darkScheme.addEventListener('change', this.redraw);

    Object.assign(plot.over, { tabIndex: 0, role: 'application', ariaLabel: label });
    if (view) plot.over.setAttribute('aria-describedby', 'help');
    plot.over.addEventListener('focus', () => {
      if (plot.over.matches(':focus-visible')) this.point(this.spot);
    });
    plot.over.addEventListener('blur', () => {
      // A tap on another chart has opened its tooltip by now.
      if (tooltip.onHide === this.hideCursor && !tooltip.box.classList.contains('touched')) tooltip.hide();
    });
    onKeys(plot.over, event => chartKey(this, event));
    new Gestures(this);
  }

  redraw = () => this.plot.redraw(false);

  hideCursor = () => this.moveCursor(null);

  // moveCursor draws a line at a value of x, in every chart of the view.
  moveCursor(x) {
    for (const { plot } of this.view?.charts ?? [this]) {
      plot.setCursor({ left: x === null ? -10 : plot.valToPos(x, 'x'), top: 0 });
    }
  }

  spotOf({ clientX, clientY }) {
    const { left, top, width, height } = this.plot.over.getBoundingClientRect();
    return { across: clamp((clientX - left) / width, 0, 1), depth: clamp((clientY - top) / height, 0, 1) };
  }

  // point opens the tooltip. It waits for uPlot, which applies a zoom in a microtask.
  point(spot, touched = false) {
    this.spot = spot;
    queueMicrotask(() => {
      const { left, top, width, height } = this.plot.over.getBoundingClientRect(), { min, max } = this.plot.scales.x;
      const x = min + spot.across * (max - min), lines = this.describe(x, spot.depth, this.plot);
      tooltip.show(lines, left + spot.across * width, top + spot.depth * height, touched, this.hideCursor);
      this.moveCursor(x);
    });
  }

  remove() {
    this.resizes.disconnect();
    darkScheme.removeEventListener('change', this.redraw);
    this.plot.destroy();
  }
}
