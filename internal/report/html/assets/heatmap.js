// The GPU-by-time heat map. heat.go describes the cells.
const LOW = 0, MEAN = 1, HIGH = 2, UNKNOWN_LEVEL = 255, TOP_LEVEL = 250;
const TIME_AXIS_HEIGHT = 26, TALLEST_CANVAS = 8000;

function cellsOf(heat) {
  if (!heat.bytes) {
    const raw = atob(heat.cells);
    heat.bytes = new Uint8Array(raw.length);
    for (let i = 0; i < raw.length; i++) heat.bytes[i] = raw.charCodeAt(i);
  }
  return heat.bytes;
}

// reading gives a GPU's lowest, mean or highest value between two times, or null.
function reading(row, key, statistic, from, to = from) {
  const heat = row.run.heat[key];
  if (!heat || from > row.run.duration_s) return null;
  const cells = cellsOf(heat), last = Math.min(Math.floor(to / heat.step_s), heat.len - 1);
  let result = 0, count = 0;
  for (let bucket = Math.max(0, Math.floor(from / heat.step_s)); bucket <= last; bucket++) {
    const level = cells[(row.position * heat.len + bucket) * 3 + statistic];
    if (level === UNKNOWN_LEVEL) continue;
    if (statistic === MEAN || !count) result += level;
    else result = statistic === LOW ? Math.min(result, level) : Math.max(result, level);
    count++;
  }
  return count ? result / (statistic === MEAN ? count : 1) * heat.unit : null;
}

// rampColours has the red, green, blue and alpha of each level.
function rampColours() {
  const context = new OffscreenCanvas(TOP_LEVEL + 1, 1).getContext('2d');
  context.fillStyle = context.createLinearGradient(0, 0, TOP_LEVEL + 1, 0);
  colour('ramp').split(' ').forEach((stop, i, stops) => context.fillStyle.addColorStop(i / (stops.length - 1), stop));
  context.fillRect(0, 0, TOP_LEVEL + 1, 1);
  return new Uint32Array(context.getImageData(0, 0, TOP_LEVEL + 1, 1).data.buffer);
}

// rowLabel keeps the end of a long label, which is where nodes and GPUs differ.
function rowLabel(context, label, width) {
  if (context.measureText(label).width <= width) return label;
  const backwards = text => [...text].reverse().join('');
  return backwards(fitted(context, backwards(label.replace(' GPU ', ':')), width));
}

// heatMap draws view.rows on the timelines' shared axis.
function heatMap(view) {
  const metrics = data.metrics.filter(metric => metric.mapped);
  if (!metrics.length) {
    byId('heat').hidden = true;
    return;
  }
  const [metricChoice, statisticChoice, orderChoice] = ['metric', 'statistic', 'order'].map(name => byId('heat-' + name));
  metricChoice.append(...metrics.map(metric => new Option(metric.title)));
  const metric = () => metrics[metricChoice.selectedIndex];
  let rows = view.rows;
  const rowHeight = Math.min(clamp(Math.floor(400 / rows.length), 1, 18), TALLEST_CANVAS / rows.length);
  const rowAt = depth => rows[clamp(Math.floor(depth * rows.length), 0, rows.length - 1)];

  function drawCells(plot) {
    const { key, unit } = metric(), statistic = Number(statisticChoice.value), { min, max } = plot.scales.x;
    const top = Math.max(...data.runs.map(run => (run.heat[key]?.unit ?? 0) * TOP_LEVEL));
    const columns = Math.max(1, Math.round(plot.bbox.width / uPlot.pxRatio)), span = (max - min) / columns;
    const image = new ImageData(columns, rows.length), pixels = new Uint32Array(image.data.buffer), colours = rampColours();
    rows.forEach((row, y) => {
      for (let x = 0; x < columns; x++) {
        const value = reading(row, key, statistic, min + x * span, min + (x + 1) * span);
        if (value != null) pixels[y * columns + x] = colours[Math.round(value / top * TOP_LEVEL)];
      }
    });
    const sheet = new OffscreenCanvas(columns, rows.length);
    sheet.getContext('2d').putImageData(image, 0, 0);
    paint(plot, (context, width, height) => {
      context.imageSmoothingEnabled = false;
      context.drawImage(sheet, 0, 0, width, height);
    });
    const gradient = element('i', 'gradient');
    gradient.style.background = `linear-gradient(90deg, ${colour('ramp').replaceAll(' ', ',')})`;
    byId('ramp').replaceChildren(element('span', '', '0'), gradient, element('span', '', quantity(top, unit)), element('span', '', swatch('hatched'), 'no reading'));
  }

  function drawLabels(plot) {
    const [card, muted, ink] = ['card', 'muted', 'ink'].map(colour), every = Math.ceil(13 / rowHeight);
    paint(plot, (context, width) => {
      context.textAlign = 'right';
      rows.forEach((row, i) => {
        const y = i * rowHeight;
        context.fillStyle = card;
        if (rowHeight >= 6) context.fillRect(0, y + rowHeight - 1, width, 1);
        if (data.runs.length > 1) {
          context.fillStyle = colour(seriesName(row.run.colour));
          context.fillRect(-5, y, 3, rowHeight);
        }
        context.fillStyle = row === view.picked ? ink : muted;
        if (i % every === 0) context.fillText(rowLabel(context, row.label, view.gutter() - 10), -8, y + Math.max(rowHeight / 2, 5));
      });
      if (view.picked) {
        context.strokeStyle = colour('series-1');
        context.lineWidth = 2;
        context.strokeRect(0, rows.indexOf(view.picked) * rowHeight - 1, width, rowHeight + 1);
      }
    });
  }

  function describe(time, depth) {
    const row = rowAt(depth), { key, unit, title } = metric();
    const [low, mean, high] = [LOW, MEAN, HIGH].map(statistic => reading(row, key, statistic, time));
    return [data.runs.length > 1 ? row.run.name + ' · ' + row.label : row.label, `${title} at ${view.moment(time)}: ${spread(low, mean, high, unit)}`];
  }

  const plot = view.mount(byId('heat-chart'), {
    height: rows.length * rowHeight + TIME_AXIS_HEIGHT + 4,
    top: 4,
    series: [{}, { paths: () => null, points: { show: false } }],
    yRange: [0, 1],
    yAxis: { values: () => [], grid: { show: false } },
    timeAxis: { grid: { show: false } },
    draw: [drawCells, drawLabels],
  }, [[0, view.duration], [0, 1]], describe);

  let pressedAt;
  plot.over.addEventListener('mousedown', event => { pressedAt = event.clientX; });
  plot.over.addEventListener('click', event => {
    const area = plot.over.getBoundingClientRect(), row = rowAt((event.clientY - area.top) / area.height);
    if (Math.abs(event.clientX - pressedAt) < 4) view.pick(row === view.picked ? null : row);
  });
  byId('heat').addEventListener('change', () => {
    rows = orderChoice.value === 'busy' ? [...view.rows].sort((a, b) => (a.busy ?? -1) - (b.busy ?? -1)) : view.rows;
    plot.redraw(false);
  });
}

function spread(low, mean, high, unit) {
  const [from, to] = [low, high].map(value => quantity(value, unit));
  return quantity(mean, unit) + (from === to ? '' : ` (${from} to ${to})`);
}
