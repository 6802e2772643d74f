// The mouse and fingers on a chart. A drag zooms to its stretch, and two fingers zoom and pan.
const DRAG_PIXELS = { mouse: 4, pen: 8, touch: 12 }, DOUBLE_TAP_MS = 350, DOUBLE_TAP_PIXELS = 30;

class Gestures {
  // The latest event of each pointer that is down.
  down = new Map();
  // The event that began a click or a drag. A second finger ends that, and begins a pinch.
  press = null;
  dragging = false;
  pinch = null;
  lastTap = null;

  constructor(chart) {
    this.chart = chart;
    this.view = chart.view;
    const { over } = chart.plot;
    over.addEventListener('pointerdown', event => this.begin(event));
    over.addEventListener('pointermove', event => this.move(event));
    over.addEventListener('pointerup', event => this.end(event));
    over.addEventListener('pointercancel', event => {
      this.release(event);
      tooltip.hide();
    });
    over.addEventListener('pointerleave', event => {
      if (event.pointerType !== 'touch') tooltip.hide();
    });
    over.addEventListener('dblclick', () => this.view?.reset());
  }

  begin(event) {
    if (event.button !== 0) return;
    this.chart.plot.over.setPointerCapture(event.pointerId);
    this.down.set(event.pointerId, event);
    this.press = this.down.size === 1 ? event : null;
    if (this.down.size === 2 && this.view) {
      const { across, distance } = this.fingers();
      this.pinch = { time: this.view.timeAt(across), span: this.view.span, distance };
      this.select(0, 0);
      tooltip.hide();
    }
  }

  move(event) {
    if (this.down.has(event.pointerId)) this.down.set(event.pointerId, event);
    if (this.pinch) {
      const { across, distance } = this.fingers();
      this.view.zoomAround(this.pinch.time, across, this.pinch.span * this.pinch.distance / distance);
      return;
    }
    if (this.press && this.view) {
      this.dragging ||= Math.abs(event.clientX - this.press.clientX) > (DRAG_PIXELS[event.pointerType] ?? 4);
      if (this.dragging) this.select(...this.dragged(event));
    }
    if (event.pointerType !== 'touch') this.chart.point(this.chart.spotOf(event));
  }

  end(event) {
    const { press, dragging } = this, stretch = dragging && press && this.dragged(event);
    this.release(event);
    if (stretch) {
      this.view.zoom(...stretch.map(across => this.view.timeAt(across)));
    } else if (press) {
      this.tap(event);
    }
  }

  tap(event) {
    const last = this.lastTap, touched = event.pointerType === 'touch', spot = this.chart.spotOf(event);
    this.lastTap = event;
    this.chart.choose?.(spot.depth);
    const again = last && event.timeStamp - last.timeStamp < DOUBLE_TAP_MS && apart(event, last) < DOUBLE_TAP_PIXELS;
    if (touched && again && this.view) this.view.reset();
    else this.chart.point(spot, touched);
  }

  release(event) {
    this.down.delete(event.pointerId);
    this.press = this.pinch = null;
    this.dragging = false;
    this.select(0, 0);
  }

  // dragged is the two ends of the drag, in order, as shares of the chart's width.
  dragged(event) {
    return [this.press, event].map(end => this.chart.spotOf(end).across).sort((a, b) => a - b);
  }

  select(from, to) {
    const { plot } = this.chart, { clientWidth: width, clientHeight: height } = plot.over;
    plot.setSelect({ left: from * width, width: (to - from) * width, top: 0, height }, false);
  }

  fingers() {
    const [a, b] = this.down.values();
    return { across: (this.chart.spotOf(a).across + this.chart.spotOf(b).across) / 2, distance: apart(a, b) || 1 };
  }
}

const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
