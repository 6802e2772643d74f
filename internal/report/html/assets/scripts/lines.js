// The chart of one metric: a line and a band for each run.

// valuesOf has three series for each run. Each run keeps its own buckets.
function valuesOf(view, metric) {
  const banded = byId('range').checked;
  return uPlot.join(view.runs.map(run => {
    const line = run.lines[metric.key];
    if (!line) return [[0], [undefined], [undefined], [undefined]];
    const bound = values => banded ? values : values.map(() => null);
    const times = line.mean.map((_, bucket) => middleOf(bucket, run.step_s, run));
    return [times, bound(line.high), bound(line.low), line.mean];
  }));
}

// A reading with none beside it makes no line, so it gets a dot.
function lonePoints(plot, series) {
  const values = plot.data[series], present = [...values.keys()].filter(i => values[i] !== undefined);
  const known = at => values[present[at]] != null;
  return present.filter((_, at) => known(at) && !known(at - 1) && !known(at + 1));
}

function seriesOf(name) {
  const edge = () => ({ stroke: () => colour(name) + '77', width: 1, points: { show: false } });
  const points = { show: false, filter: lonePoints, size: 4, fill: () => colour(name) };
  return [edge(), edge(), { stroke: () => colour(name), width: 1.5, points }];
}

// lineChart has the phases above it, if it is the first.
function lineChart(view, metric, box, first) {
  const names = view.runs.map(run => seriesName(run.colour)), alpha = names.length > 1 ? '18' : '28';
  const top = 10 + (first ? runsWithPhases(view).length * (LANE_HEIGHT + 2) + 2 : 0);
  const yRange = (_, _low, shown) => {
    const high = Math.max(shown, ...view.picked.map(row => scaleOf(row.run, metric.key)));
    return [0, metric.unit === '%' ? Math.max(100, high) : high * 1.08 || 1];
  };
  view.add(box, {
    label: `${metric.title} over time`,
    describe: (time, _, plot) => describeMoment(view, metric, time, plot),
    height: top + TIME_AXIS_HEIGHT + (first ? 144 : 100),
    top,
    compact: !first && box.parentNode !== byId('host-charts').firstChild,
    series: [{}, ...names.flatMap(seriesOf)],
    bands: names.map((name, i) => ({ series: [3 * i + 1, 3 * i + 2], fill: () => colour(name) + alpha })),
    yRange,
    yAxis: { values: (_, ticks) => ticks.map(number) },
    draw: [plot => {
      if (first) drawPhases(view, plot);
      drawPicked(view, metric, plot);
      drawMarks(view, plot);
    }],
  }, valuesOf(view, metric));
}
