// What is drawn over the lines: phases, events and the GPUs that are marked.
const PHASE_COLOURS = [4, 2, 7, 3, 6, 5, 9, 8];
const LANE_HEIGHT = 16, MOST_LANES = 6, MOST_BOLD_LINES = 8;

const phaseNames = [...new Set((data.runs ?? []).flatMap(run => (run.phases ?? []).map(phase => phase.name)))];
const phaseColour = name => seriesName(PHASE_COLOURS[phaseNames.indexOf(name) % PHASE_COLOURS.length]);
const runsWithPhases = view => view.runs.filter(run => run.phases).slice(0, MOST_LANES);

function drawPhases(view, plot) {
  const colours = new Map(phaseNames.map(name => [name, colour(phaseColour(name))])), ink = colour('ink');
  paint(plot, (context, width) => runsWithPhases(view).forEach((run, lane, lanes) => {
    const y = (lane - lanes.length) * (LANE_HEIGHT + 2) - 10, middle = y + LANE_HEIGHT / 2;
    const name = data.runs.length > 1 ? runTag(run) + run.name : 'phase';
    context.textAlign = 'right';
    context.fillStyle = colour('muted');
    context.fillText(fitted(context, name, view.gutter() - 10), -8, middle);
    context.textAlign = 'left';
    for (const phase of run.phases) {
      const left = Math.max(0, plot.valToPos(phase.from_s, 'x'));
      const length = Math.min(width, plot.valToPos(phase.to_s, 'x')) - left;
      if (length <= 0) continue;
      context.fillStyle = colours.get(phase.name) + '66';
      context.fillRect(left, y, Math.max(length, 1), LANE_HEIGHT);
      context.fillStyle = ink;
      if (length > 30) context.fillText(fitted(context, phase.name, length - 8), left + 4, middle + 1);
    }
  }));
}

function drawMarks(view, plot) {
  paint(plot, (context, width, height) => {
    for (const mark of view.runs.flatMap(run => run.marks ?? [])) {
      const x = plot.valToPos(mark.at_s, 'x');
      if (x < 0 || x > width + 1) continue;
      context.fillStyle = colour(mark.tone);
      context.fill(new Path2D(`M${x} 0l-4 -7h8z`));
      if (mark.tone !== 'muted') for (let y = 0; y < height; y += 6) context.fillRect(x - 0.5, y, 1, 3);
    }
  });
}

// drawPicked draws a line for each marked GPU, fainter if they are many.
function drawPicked(view, metric, plot) {
  paint(plot, (context, width, height) => {
    context.clip(new Path2D(`M0 -1h${width}v${height + 2}h${-width}z`));
    context.strokeStyle = colour(pickedColour());
    context.globalAlpha = Math.max(0.15, Math.min(1, MOST_BOLD_LINES / view.picked.length));
    context.lineWidth = view.picked.length > MOST_BOLD_LINES ? 1 : 1.5;
    context.lineCap = context.lineJoin = 'round';
    context.setLineDash([]);
    for (const row of view.picked.filter(row => row.run.heat[metric.key])) {
      const { len, step_s: step } = row.run.heat[metric.key], last = Math.min(len - 1, Math.ceil(view.to / step));
      let joined = false;
      context.beginPath();
      for (let bucket = Math.max(0, Math.floor(view.from / step) - 1); bucket <= last; bucket++) {
        const time = middleOf(bucket, step, row.run), value = reading(row, metric.key, MEAN, time);
        if (value !== null) {
          const x = plot.valToPos(time, 'x'), y = plot.valToPos(value, 'y');
          // The small step makes a dot of a lone reading.
          if (!joined) context.moveTo(x - 0.5, y);
          context.lineTo(x, y);
        }
        joined = value !== null;
      }
      context.stroke();
    }
  });
}
