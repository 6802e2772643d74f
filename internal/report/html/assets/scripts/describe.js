// What the tooltip says of a moment on the lines.
const MOST_TIP_RUNS = 8, MOST_TIP_GPUS = 4, MOST_TIP_MARKS = 4, MARK_REACH_PIXELS = 6;

// usualOf is the median of a line's means.
function usualOf(line) {
  if (line.usual === undefined) {
    const means = line.mean.filter(value => value !== null).sort((a, b) => a - b);
    line.usual = means[means.length >> 1];
  }
  return line.usual;
}

// extremeOf finds the lowest or highest value in some buckets, and the GPUs that had it, if it stands out.
function extremeOf(buckets, values, sources, choose) {
  const value = choose(...buckets.map(bucket => values[bucket]));
  const lists = buckets.filter(bucket => values[bucket] === value).map(bucket => sources?.[bucket] ?? []);
  const gpus = [...new Set(lists.flatMap(list => list.slice(1)))].sort((a, b) => a - b);
  return { value, gpus, count: Math.max(gpus.length, ...lists.map(list => list[0] ?? 0)) };
}

// outliers names the GPUs behind a dip or a spike. A dip drags the mean away from the healthy GPUs too, as a spike
// does, so an extreme is passed over if it is the usual level and the other extreme explains the gap.
function outliers(run, metric, mean, low, high) {
  const gap = extreme => Math.abs(extreme.value - mean), usual = usualOf(run.lines[metric.key]);
  const healthy = (extreme, other) =>
    Math.abs(extreme.value - usual) < scaleOf(run, metric.key) / 10 && gap(other) >= 0.8 * gap(extreme);
  const names = ({ gpus, count }) => count === run.gpus.length && count > 2
    ? `all ${count} GPUs`
    : someOf(gpus.slice(0, MOST_TIP_GPUS).map(position => run.gpus[position].label), count);
  const lines = [];
  if (low.count && !healthy(low, high)) lines.push('lowest: ' + names(low));
  if (high.count && !healthy(high, low) && gap(low) < 1.5 * gap(high)) lines.push('highest: ' + names(high));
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
  return [summary, ...outliers(run, metric, mean, low, high)];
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
