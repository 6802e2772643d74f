// The fleet's GPU-hours in each hour, day or week. The lost ones are drawn over the foot of those held.
function trend(bins) {
  const bars = name => ({ fill: () => colour(name), width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.8, 72] }) });
  mount(byId('trend-chart'), {
    height: 220,
    padding: [10, 24, 0, 0],
    series: [{}, bars('series-0'), bars('series-1')],
    scales: { x: { time: false, range: (_, from, to) => [Math.round(from) - 0.5, Math.round(to) + 0.5] }, y: { range: (_, _low, high) => [0, high * 1.05 || 1] } },
    axes: [
      axis({ size: 26, space: 90, incrs: [1, 2, 3, 4, 7, 14, 28, 56, 112, 365, 3650], grid: { show: false }, values: (_, ticks) => ticks.map(tick => bins[tick]?.label ?? '') }),
      axis({ size: 56, values: (_, ticks) => ticks.map(number) }),
    ],
    cursor: { y: false, points: { show: false } },
  }, [[...bins.keys()], bins.map(bin => bin.held), bins.map(bin => bin.lost)], position => {
    const bin = bins[Math.round(position)];
    return bin ? [bin.label, number(bin.held) + ' GPU-hours held', number(bin.lost) + ' lost'] : [];
  });
}

if (byId('trend')) trend(data.trend);
