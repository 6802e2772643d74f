// hideMentions takes a set of runs out of a comparison's tables, findings, verdict and caveats.
function hideMentions(hidden) {
  const gone = numbers => numbers !== '' && numbers.split(' ').every(i => hidden.has(data.runs[i]));
  const shown = clauses => clauses.filter(clause => !gone(clause.runs)).map(clause => clause.text);
  for (const part of document.querySelectorAll('[data-runs]')) part.hidden = gone(part.dataset.runs);
  const verdict = document.querySelector('#verdict h2');
  if (data.clauses) verdict.textContent = data.opening + (shown(data.clauses).join('; ') || 'no run is shown');
  if (data.times) verdict.textContent = rangeOfTimes(shown(data.times));
  document.querySelectorAll('#verdict .caveat').forEach((paragraph, i) => {
    paragraph.textContent = caveatText(data.caveats[i], gone);
    paragraph.hidden = !paragraph.textContent;
  });
}

function rangeOfTimes(times) {
  if (!times.length) return "No shown run's time is known";
  return times.length === 1 ? `The time was ${times[0]}` : `Times range from ${times[0]} to ${times.at(-1)}`;
}

// caveatText is empty if the caveat does not hold of the runs that are shown.
function caveatText(caveat, gone) {
  const lists = caveat.lists.flatMap(list => {
    const names = list.names.filter(name => name.baseline || !gone(name.runs))
      .map(name => gone(name.runs) ? 'the baseline' : name.text);
    return names.length ? [list.before + someOf(names.slice(0, caveat.max_names), names.length)] : [];
  });
  return lists.length < (caveat.contrast ? 2 : 1) ? '' : caveat.before + lists.join('; ') + caveat.after;
}
