// The keyboard. Each function that handles a key returns whether it used it.
const SIDEWAYS = { ArrowLeft: -1, ArrowRight: 1 }, UPRIGHT = { ArrowUp: -1, ArrowDown: 1 };
// = and _ share their keys with + and -.
const ZOOM_FACTORS = { '+': 0.5, '=': 0.5, '-': 2, '_': 2, '−': 2 };

// onKeys leaves the browser its own shortcuts, such as Ctrl and +.
function onKeys(target, handle) {
  target.addEventListener('keydown', event => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (handle(event)) event.preventDefault();
  });
}

// moveView zooms about a point, pans or resets.
function moveView(view, key, across) {
  if (key in ZOOM_FACTORS) view.zoomBy(ZOOM_FACTORS[key], across);
  else if (key in SIDEWAYS) view.pan(SIDEWAYS[key] / 4);
  else if (key === '0') view.reset();
  else return false;
  return true;
}

// chartKey is for the chart that has the focus. Where there is nothing to pan, the arrows move the tooltip.
function chartKey(chart, { key, shiftKey }) {
  const { view, rowCount } = chart;
  let { across, depth } = chart.spot;
  if (key in SIDEWAYS && (shiftKey || !view?.zoomed)) {
    across += SIDEWAYS[key] * Math.max(chart.stride(), shiftKey ? 0 : 0.02);
  } else if (key in UPRIGHT && rowCount) {
    depth = (clamp(Math.floor(depth * rowCount) + UPRIGHT[key], 0, rowCount - 1) + 0.5) / rowCount;
  } else if ((key === 'Enter' || key === ' ') && chart.choose) {
    chart.choose(depth);
  } else if (!view || !moveView(view, key, across)) {
    return false;
  }
  chart.point({ across: clamp(across, 0, 1), depth });
  return true;
}

// pageKeys move the view from anywhere but a list or a table, which have their own use for keys.
function pageKeys(view) {
  onKeys(document, event => !event.target.closest('select, .scroll') && moveView(view, event.key, 0.5));
}
