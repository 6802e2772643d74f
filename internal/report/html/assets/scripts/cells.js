// Each GPU's readings. heat.go describes the cells.
const LOW = 0, MEAN = 1, HIGH = 2, UNKNOWN_LEVEL = 255, TOP_LEVEL = 250;

// scaleOf is the highest value that a run's cells can hold.
const scaleOf = (run, key) => (run.heat[key]?.unit ?? 0) * TOP_LEVEL;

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
