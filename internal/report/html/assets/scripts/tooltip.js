// The page's one tooltip. A finger cannot hover, so one that a tap opened stays until a tap on it or elsewhere.
const tooltip = {
  box: byId('tip'),
  onHide: null,

  // show takes a point of the window, and lines that are each a string or a list of nodes.
  show(lines, x, y, touched, onHide) {
    const { box } = this, { clientWidth } = document.documentElement;
    box.replaceChildren(...lines.map(line => element('div', '', ...[line].flat())));
    if (touched) box.append(Object.assign(element('button', '', '×'), { ariaLabel: 'Close' }));
    box.classList.toggle('touched', touched);
    box.hidden = !lines.length;
    this.onHide = onHide;

    const { offsetWidth: width, offsetHeight: height } = box;
    const left = x + 32 + width < clientWidth ? x + 16 : x - 16 - width;
    // A hand hides what is below the finger.
    const above = touched ? y - 24 - height > 0 : y + 24 + height > innerHeight;
    box.style.left = scrollX + Math.max(4, left) + 'px';
    box.style.top = Math.max(0, scrollY + (above ? y - 24 - height : y + 20)) + 'px';
  },

  hide() {
    this.box.hidden = true;
    this.onHide?.();
    this.onHide = null;
  },
};

tooltip.box.addEventListener('click', () => tooltip.hide());
document.addEventListener('pointerdown', event => {
  if (!event.target.closest('#tip, .u-over')) tooltip.hide();
});
document.addEventListener('keydown', event => {
  if (event.key === 'Escape') tooltip.hide();
});
