// Drawing on a plot's canvas.
const FONT = '11px system-ui, sans-serif';
// An axis of time has two lines of text.
const TIME_AXIS_HEIGHT = 38;

function axis(options) {
  return {
    font: FONT, stroke: () => colour('muted'), grid: { stroke: () => colour('rule'), width: 1 }, ticks: { show: false },
    gap: 4, lineGap: 1.25, ...options,
  };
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
