// What the other scripts share. Users' text reaches the page only through textContent and fillText.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const darkScheme = matchMedia('(prefers-color-scheme: dark)');
const FONT = '11px system-ui, sans-serif';
const PALETTE_SIZE = 10;

const colour = name => getComputedStyle(document.documentElement).getPropertyValue('--' + name).trim();
const seriesName = position => 'series-' + position % PALETTE_SIZE;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

const swatch = className => element('i', 'swatch ' + className);

function number(value) {
  return value.toLocaleString('en-US', Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

function quantity(value, unit) {
  if (value == null) return 'no reading';
  return unit === '%' ? Math.round(value) + '%' : number(value) + ' ' + unit;
}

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

function axis(options) {
  return { font: FONT, stroke: () => colour('muted'), grid: { stroke: () => colour('rule'), width: 1 }, ticks: { show: false }, gap: 4, ...options };
}

// fitted shortens a label to a width on a canvas.
function fitted(context, label, width) {
  if (context.measureText(label).width <= width) return label;
  const letters = [...label].slice(0, 80);
  while (letters.length && context.measureText(letters.join('') + '…').width > width) letters.pop();
  return letters.length > 1 ? letters.join('') + '…' : '';
}

// paint calls draw with a canvas in CSS pixels, whose origin is the corner of the plotting area.
function paint(plot, draw) {
  const { ctx, bbox } = plot, ratio = uPlot.pxRatio;
  ctx.save();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(ratio, ratio);
  ctx.font = FONT;
  ctx.textBaseline = 'middle';
  draw(ctx, bbox.width / ratio, bbox.height / ratio);
  ctx.restore();
}

// mount makes a plot that follows its box and the colour scheme. describe gives the tooltip's lines for a point.
function mount(box, options, values, describe) {
  const plot = new uPlot({ width: box.clientWidth, legend: { show: false }, ...options }, values, box);
  const tip = byId('tip');
  new ResizeObserver(() => requestAnimationFrame(() => {
    if (box.clientWidth !== plot.width) plot.setSize({ width: box.clientWidth, height: plot.height });
  })).observe(box);
  darkScheme.addEventListener('change', () => plot.redraw(false));
  plot.over.addEventListener('mouseleave', () => { tip.hidden = true; });
  plot.over.addEventListener('mousemove', event => {
    const area = plot.over.getBoundingClientRect();
    const lines = describe(plot.posToVal(event.clientX - area.left, 'x'), (event.clientY - area.top) / area.height, plot);
    tip.replaceChildren(...lines.map(line => element('div', '', ...[line].flat())));
    tip.hidden = !lines.length;
    const left = event.clientX + 16 + tip.offsetWidth < innerWidth - 16 ? event.clientX + 16 : event.clientX - 16 - tip.offsetWidth;
    tip.style.left = Math.max(0, left) + 'px';
    tip.style.top = Math.max(0, Math.min(event.clientY + 12, innerHeight - tip.offsetHeight - 4)) + 'px';
  });
  return plot;
}
