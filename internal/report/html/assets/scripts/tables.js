// Tables. A click on a heading sorts by its column. Unknown comes last either way.
const naturally = new Intl.Collator('en', { numeric: true }).compare;

function sortBy(heading) {
  const body = heading.closest('table').tBodies[0], numeric = heading.classList.contains('numeric');
  const direction = heading.ariaSort === 'ascending' ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? 'ascending' : 'descending';
  const keyed = [...body.rows].map(row => {
    const cell = row.cells[heading.cellIndex];
    return { row, unknown: cell.textContent === '-', key: numeric ? Number(cell.dataset.key) : cell.textContent };
  });
  const compare = numeric ? (a, b) => a - b : naturally;
  keyed.sort((a, b) => a.unknown || b.unknown ? a.unknown - b.unknown : direction * compare(a.key, b.key));
  body.append(...keyed.map(({ row }) => row));
}

for (const heading of document.querySelectorAll('th')) {
  heading.addEventListener('click', () => sortBy(heading));
  if (!heading.classList.contains('numeric')) continue;
  for (const row of heading.closest('table').tBodies[0].rows) row.cells[heading.cellIndex].classList.add('numeric');
}

for (const box of document.querySelectorAll('.scroll')) {
  box.addEventListener('scroll', () => box.classList.toggle('scrolled', box.scrollLeft > 0));
}

// A link from a table opens the details that it leads to.
for (const link of document.querySelectorAll('td a')) {
  link.addEventListener('click', () => { byId(link.hash.slice(1)).open = true; });
}
