// What the tooltip says of a moment on the lines.
const MOST_TIP_RUNS = 8, MOST_TIP_GPUS = 4, MOST_TIP_MARKS = 4, MARK_REACH_PIXELS = 6;

// usualOf is the median of a line, or of a GPU's row. It is worked out once.
const usuals = new Map();
function usualOf(owner, key, values) {
  if (!usuals.has(owner)) usuals.set(owner, {});
  const median = known => known.sort((a, b) => a - b)[known.length >> 1];
  return usuals.get(owner)[key] ??= median(values().filter(value => value !== null));
}

// extremeOf finds the lowest or highest value in some buckets, and the GPUs that had it, if it stands out.
function extremeOf(buckets, values, sources, choose) {
  const value = choose(...buckets.map(bucket => values[bucket]));
  const lists = buckets.filter(bucket => values[bucket] === value).map(bucket => sources?.[bucket] ?? []);
  const gpus = [...new Set(lists.flatMap(list => list.slice(1)))].sort((a, b) => a - b);
  return { value, gpus, count: Math.max(gpus.length, ...lists.map(list => list[0] ?? 0)) };
}

function nameGPUs(run, { gpus, count }) {
  if (count === run.gpus.length && count > 2) return `all ${count} GPUs`;
  return someOf(gpus.slice(0, MOST_TIP_GPUS).map(position => run.gpus[position].label), count);
}

// dipped names the few GPUs that are far below their own usual level, where a GPU that is always idle would hide
// them among the lowest. It is silent if the heat map's cells are too wide to tell the moment.
function dipped(view, run, { key }, from, to, low) {
  const heat = run.heat[key];
  if (!heat || !low.count || heat.step_s > Math.max(to - from, 1.01 * run.step_s)) return [];
  const rows = view.allRows.filter(row => row.run === run);
  const means = row => Array.from({ length: heat.len }, (_, i) => reading(row, key, MEAN, (i + 0.5) * heat.step_s));
  const fall = row => usualOf(row, key, () => means(row)) - (reading(row, key, LOW, from, to) ?? NaN);
  const gpus = rows.filter(row => fall(row) > scaleOf(run, key) / 4).map(row => row.position);
  const named = gpus.length >= low.count && gpus.every(position => low.gpus.includes(position));
  if (!gpus.length || gpus.length > rows.length / 2 || named) return [];
  return ['dipped: ' + nameGPUs(run, { gpus, count: gpus.length })];
}

// outliers names the GPUs behind a dip or a spike. A dip drags the mean away from the healthy GPUs too, as a spike
// does, so an extreme is passed over if it is the usual level and the other extreme explains the gap.
function outliers(run, metric, mean, low, high) {
  const gap = extreme => Math.abs(extreme.value - mean);
  const usual = usualOf(run, metric.key, () => run.lines[metric.key].mean);
  const healthy = (extreme, other) =>
    Math.abs(extreme.value - usual) < scaleOf(run, metric.key) / 10 && gap(other) >= 0.8 * gap(extreme);
  const lines = [];
  if (low.count && !healthy(low, high)) lines.push('lowest: ' + nameGPUs(run, low));
  if (high.count && !healthy(high, low) && gap(low) < 1.5 * gap(high)) lines.push('highest: ' + nameGPUs(run, high));
  return lines;
}

// describeRun has the extremes within some reach of a time, since a spike is narrower than a hand is steady.
function describeRun(view, run, metric, time, reach) {
  const compared = data.runs.length > 1, name = [swatch(seriesName(run.colour)), compared ? run.name + ': ' : ''];
  if (time > run.duration_s) return [[...name, 'ended']];
  const line = run.lines[metric.key] ?? { mean: [] };
  const bucketAt = seconds => clamp(Math.floor(seconds / run.step_s), 0, line.mean.length - 1);
  const mean = line.mean[bucketAt(time)], phase = run.phases?.find(span => span.from_s <= time && time < span.to_s);
  const context = [phase ? ' in ' + phase.name : ''];
  if (compared) context.push(' ', element('small', '', view.clockTime(run, time)));
  if (mean == null) return [[...name, 'no reading', ...context]];

  const first = bucketAt(time - reach), length = bucketAt(time + reach) - first + 1;
  const buckets = Array.from({ length }, (_, i) => first + i).filter(bucket => line.mean[bucket] !== null);
  const low = extremeOf(buckets, line.low, line.lowest, Math.min);
  const high = extremeOf(buckets, line.high, line.highest, Math.max);
  const summary = [...name, spread(low.value, mean, high.value, metric.unit), ...context];
  const fallen = dipped(view, run, metric, time - reach, time + reach, low);
  return [summary, ...fallen, ...outliers(run, metric, mean, low, high)];
}

function describePicked(view, metric, time) {
  const rows = metric.mapped ? view.picked : [];
  const lines = rows.slice(0, MOST_TIP_GPUS).map(row =>
    `${runTag(row.run)}${row.label}: ${quantity(reading(row, metric.key, MEAN, time), metric.unit)}`);
  return rows.length > lines.length ? [...lines, `and ${rows.length - lines.length} more marked GPUs`] : lines;
}

function describeMoment(view, metric, time, plot) {
  const reach = MARK_REACH_PIXELS * view.span / plot.over.clientWidth, { runs } = view;
  const marks = runs.flatMap(run => (run.marks ?? [])
    .filter(mark => Math.abs(mark.at_s - time) <= reach)
    .map(mark => [`▼ ${runTag(run)}${mark.text} `, element('small', '', mark.clock)]));
  return [
    `${metric.title} at ${view.moment(time)}`,
    ...data.runs.length > 1 ? [] : [view.clockTime(runs[0], time)],
    ...runs.slice(0, MOST_TIP_RUNS).flatMap(run => describeRun(view, run, metric, time, reach / 3)),
    ...runs.length > MOST_TIP_RUNS ? [`and ${runs.length - MOST_TIP_RUNS} more runs`] : [],
    ...describePicked(view, metric, time),
    ...marks.slice(0, MOST_TIP_MARKS),
  ];
}
