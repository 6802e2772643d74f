// The GPU-by-time heat map.
const TALLEST_CANVAS = 8000, LABEL_HEIGHT = 13;
const mappedMetrics = (data.metrics ?? []).filter(metric => metric.mapped);

// rampColours has the red, green, blue and alpha of each level.
function rampColours() {
  const context = new OffscreenCanvas(TOP_LEVEL + 1, 1).getContext('2d');
  const gradient = context.createLinearGradient(0, 0, TOP_LEVEL + 1, 0);
  colour('ramp').split(' ').forEach((stop, i, stops) => gradient.addColorStop(i / (stops.length - 1), stop));
  context.fillStyle = gradient;
  context.fillRect(0, 0, TOP_LEVEL + 1, 1);
  return new Uint32Array(context.getImageData(0, 0, TOP_LEVEL + 1, 1).data.buffer);
}

// rowLabels shortens labels to a width. It keeps their ends, where nodes and GPUs mostly differ. If that makes two
// alike it keeps their starts, and failing that it numbers the rows.
function rowLabels(context, rows, width) {
  const backwards = text => [...text].reverse().join('');
  const room = text => width - context.measureText(text).width;
  const end = (tag, label) => tag + backwards(fitted(context, backwards(label), room(tag)));
  const start = (tag, label) => {
    const at = label.lastIndexOf(':'), gpu = fitted(context, label.slice(at), width / 2);
    return tag + fitted(context, label.slice(0, at), room(tag + gpu)) + gpu;
  };
  const shortened = shorten => rows.map((row, i) => {
    const tag = runTag(row.run);
    return room(tag + row.label) >= 0 ? tag + row.label : shorten(tag, row.label.replace(' GPU ', ':'), i);
  });
  for (const shorten of [end, start]) {
    const labels = shortened(shorten);
    if (new Set(labels).size === labels.length) return labels;
  }
  return shortened((tag, label, i) => end(`${tag}${i + 1}. `, label));
}

class HeatMap {
  metric = mappedMetrics[byId('heat-metric').selectedIndex];
  statistic = Number(byId('heat-statistic').value);

  constructor(view) {
    const { rows } = view;
    if (byId('heat-order').value === 'busy') rows.sort((a, b) => (a.busy ?? -1) - (b.busy ?? -1));
    this.view = view;
    this.rows = rows;
    this.rowHeight = Math.min(clamp(Math.floor(400 / rows.length), 1, 18), TALLEST_CANVAS / rows.length);
    this.scale = Math.max(...view.runs.map(run => scaleOf(run, this.metric.key)));
    view.add(byId('heat-chart'), {
      label: `${this.metric.title} of each GPU over time`,
      describe: (time, depth) => this.describe(time, this.rowAt(depth)),
      rowCount: rows.length,
      choose: depth => this.toggle(this.rowAt(depth)),
      height: rows.length * this.rowHeight + TIME_AXIS_HEIGHT + 4,
      top: 4,
      series: [{}, { paths: () => null, points: { show: false } }],
      yRange: [0, 1],
      yAxis: { values: () => [], grid: { show: false } },
      timeAxis: { grid: { show: false } },
      draw: [plot => this.draw(plot)],
    }, [[0, view.duration], [0, 1]]);
  }

  rowAt(depth) { return this.rows[Math.min(Math.floor(depth * this.rows.length), this.rows.length - 1)]; }

  toggle(row) {
    const { picked } = this.view;
    this.view.pick(picked.length === 1 && picked[0] === row ? [] : [row]);
  }

  draw(plot) {
    const picked = new Set(this.view.picked);
    paint(plot, (context, width, height) => {
      context.imageSmoothingEnabled = false;
      context.drawImage(this.cells(Math.max(1, Math.round(width))), 0, 0, width, height);
      this.drawRows(context, width);
      this.drawLabels(context, picked);
      this.outline(context, width, picked);
    });
    const gradient = element('i', 'gradient');
    gradient.style.background = `linear-gradient(90deg, ${colour('ramp').replaceAll(' ', ',')})`;
    const [least, most] = ['0', quantity(this.scale, this.metric.unit)].map(text => element('span', '', text));
    byId('ramp').replaceChildren(least, gradient, most, element('span', '', swatch('hatched'), 'no reading'));
  }

  // cells is an image with a pixel for each row and column.
  cells(columns) {
    const { from } = this.view, span = this.view.span / columns, colours = rampColours();
    const image = new ImageData(columns, this.rows.length), pixels = new Uint32Array(image.data.buffer);
    this.rows.forEach((row, y) => {
      for (let x = 0; x < columns; x++) {
        const value = reading(row, this.metric.key, this.statistic, from + x * span, from + (x + 1) * span);
        if (value != null) pixels[y * columns + x] = colours[Math.round(value / this.scale * TOP_LEVEL)];
      }
    });
    const sheet = new OffscreenCanvas(columns, this.rows.length);
    sheet.getContext('2d').putImageData(image, 0, 0);
    return sheet;
  }

  // drawRows parts the rows, and gives each its run's colour.
  drawRows(context, width) {
    const { rowHeight } = this, card = colour('card');
    const colours = new Map(data.runs.map(run => [run, colour(seriesName(run.colour))]));
    this.rows.forEach((row, i) => {
      context.fillStyle = card;
      if (rowHeight >= 6) context.fillRect(0, (i + 1) * rowHeight - 1, width, 1);
      context.fillStyle = colours.get(row.run);
      if (data.runs.length > 1) context.fillRect(-5, i * rowHeight, 3, rowHeight);
    });
  }

  // drawLabels names as many rows as fit, the marked ones first.
  drawLabels(context, picked) {
    const { rows, rowHeight } = this, every = Math.ceil(LABEL_HEIGHT / rowHeight), named = [];
    const all = [...rows.keys()];
    for (const i of [...all.filter(i => picked.has(rows[i])), ...all.filter(i => i % every === 0)]) {
      if (named.every(other => Math.abs(other - i) >= every)) named.push(i);
    }
    const [muted, marked] = ['muted', pickedColour()].map(colour);
    context.textAlign = 'right';
    rowLabels(context, named.map(i => rows[i]), this.view.gutter() - 10).forEach((label, at) => {
      context.fillStyle = picked.has(rows[named[at]]) ? marked : muted;
      context.fillText(label, -8, Math.max((named[at] + 0.5) * rowHeight, 3));
    });
  }

  // outline draws one frame round marked rows that lie together.
  outline(context, width, picked) {
    const { rows, rowHeight } = this;
    context.strokeStyle = colour('series-1');
    context.lineWidth = 2;
    let first = 0;
    rows.forEach((row, i) => {
      if (!picked.has(row)) first = i + 1;
      else if (!picked.has(rows[i + 1])) {
        context.strokeRect(0, first * rowHeight - 1, width, (i + 1 - first) * rowHeight + 1);
      }
    });
  }

  describe(time, row) {
    const { key, unit, title } = this.metric;
    const [low, mean, high] = [LOW, MEAN, HIGH].map(statistic => reading(row, key, statistic, time));
    return [
      (data.runs.length > 1 ? row.run.name + ' · ' : '') + row.label,
      `${title} at ${this.view.moment(time)}: ${spread(low, mean, high, unit)}`,
      time > row.run.duration_s ? 'ended' : this.view.clockTime(row.run, time),
    ];
  }
}
