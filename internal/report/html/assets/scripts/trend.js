// The fleet's GPU-hours in each period. The lost ones are drawn over the foot of those held.
function trend(bins) {
  const bars = name => ({
    fill: () => colour(name), width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.8, 72] }),
  });
  const describe = position => {
    const bin = bins[clamp(Math.round(position), 0, bins.length - 1)];
    return [bin.label, number(bin.held) + ' GPU-hours held', number(bin.lost) + ' lost', bin.part].filter(Boolean);
  };
  const chart = new Chart(byId('trend-chart'), {
    label: 'GPU-hours over time',
    describe,
    stride: () => 1 / bins.length,
    height: 230,
    padding: [10, 32, 0, 0],
    series: [{}, bars('series-0'), bars('series-1')],
    scales: {
      x: { time: false, range: () => [-0.5, bins.length - 0.5] },
      y: { range: (_, _low, high) => [0, high * 1.05 || 1] },
    },
    axes: [
      axis({
        size: TIME_AXIS_HEIGHT, space: 90, incrs: [1, 2, 3, 4, 7, 14, 28, 56, 112, 365, 3650], grid: { show: false },
        values: (_, ticks) => ticks.map(tick => bins[tick]?.tick ?? ''),
      }),
      axis({ size: 56, values: (_, ticks) => ticks.map(number) }),
    ],
  }, [[...bins.keys()], bins.map(bin => bin.held), bins.map(bin => bin.lost)]);
  // The keys start from the middle of the latest bar.
  chart.spot.across = 1 - 0.5 / bins.length;
}

if (byId('trend')) trend(data.trend);
