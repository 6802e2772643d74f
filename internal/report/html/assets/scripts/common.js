// What the other scripts share. Users' text reaches the page only through textContent and fillText.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId('data').textContent);
const darkScheme = matchMedia('(prefers-color-scheme: dark)');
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
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString('en-US', digits);
}

function quantity(value, unit) {
  if (value == null) return 'no reading';
  return unit === '%' ? Math.round(value) + '%' : number(value) + ' ' + unit;
}

function spread(low, mean, high, unit) {
  const [from, to] = [low, high].map(value => quantity(value, unit));
  return quantity(mean, unit) + (from === to ? '' : ` (${from} to ${to})`);
}

// someOf lists the names that are known of so many things.
function someOf(names, count) {
  return names.join(', ') + (count > names.length ? ` and ${count - names.length} more` : '');
}
