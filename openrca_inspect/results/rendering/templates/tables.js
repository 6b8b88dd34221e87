// Tables by keyboard and on a narrow screen. A table is one tab stop, with arrow keys within it.

const STOP = "button, a";
const stopIn = (cell) => (cell && !cell.hidden ? cell.querySelector(STOP) : null);
const stopsOf = (row) => [...row.cells].map(stopIn).filter(Boolean);
const shownRows = (table) => [...table.tBodies[0].rows].filter((row) => !row.hidden);

function makeTabStop(table, stop) {
  table.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  stop?.setAttribute("tabindex", 0);
}

function firstStop(table) {
  const row = shownRows(table).find((shown) => stopsOf(shown).length);
  return row && stopsOf(row)[0];
}

// The edges of the part of a box that scrolls, which is what its first column does not cover.
function scrollingPart(box) {
  const left = box.querySelector("th").getBoundingClientRect().right;
  return { left, right: box.getBoundingClientRect().left + box.clientWidth };
}

// Half of what shows, so that no column is jumped over.
function scrollStep(box) {
  const { left, right } = scrollingPart(box);
  return Math.max(40, (right - left) / 2);
}

// How far to scroll sideways until a cell shows. To the left is negative.
function distanceTo(box, cell) {
  if (cell.cellIndex === 0) return 0;
  const shown = scrollingPart(box);
  const { left, right } = cell.getBoundingClientRect();
  const toItsStart = left - shown.left;
  return Math.min(toItsStart, Math.max(0, right - shown.right));
}

function focusStop(box, stop) {
  const { scrollLeft } = box;
  stop.focus({ preventScroll: true });
  stop.scrollIntoView({ block: "nearest" });
  box.scrollLeft = scrollLeft;
  box.scrollLeft += distanceTo(box, stop.closest("td, th"));
}

// Goes to the row's next link if that is near. Otherwise it scrolls, as a table without links does.
function moveAcross(box, stop, direction) {
  const stops = stopsOf(stop.closest("tr"));
  const next = stops[stops.indexOf(stop) + direction];
  const cell = next?.closest("td, th");
  const step = scrollStep(box);
  let distance = Infinity;
  if (cell) distance = cell.cellIndex ? direction * distanceTo(box, cell) : box.scrollLeft;
  if (distance <= step + 1) {
    if (cell.cellIndex === 0) box.scrollLeft = 0;
    focusStop(box, next);
    return;
  }
  const before = box.scrollLeft;
  box.scrollLeft += direction * step;
  if (next && box.scrollLeft === before) focusStop(box, next);
}

function moveDown(box, stop, steps) {
  const cell = stop.closest("td, th");
  const rows = shownRows(stop.closest("table")).filter((row) => stopsOf(row).length);
  const at = Math.max(0, Math.min(rows.length - 1, rows.indexOf(cell.parentElement) + steps));
  // Past the last link, the page scrolls to the rows that have none.
  if (rows[at] === cell.parentElement && Math.abs(steps) === 1) scrollBy(0, 40 * steps);
  if (rows[at] === cell.parentElement) return;
  const distance = (other) => Math.abs(other.closest("td, th").cellIndex - cell.cellIndex);
  focusStop(box, stopsOf(rows[at]).sort((one, other) => distance(one) - distance(other))[0]);
}

const KEYS = {
  ArrowLeft: [moveAcross, -1],
  ArrowRight: [moveAcross, 1],
  ArrowUp: [moveDown, -1],
  ArrowDown: [moveDown, 1],
  PageUp: [moveDown, -10],
  PageDown: [moveDown, 10],
  Home: [moveDown, -Infinity],
  End: [moveDown, Infinity],
};

function addKeys(box) {
  const table = box.querySelector("table");
  const stops = table.querySelectorAll(STOP);
  // A box that has the focus scrolls by itself.
  box.tabIndex = stops.length ? -1 : 0;
  for (const stop of stops) stop.tabIndex = -1;
  makeTabStop(table, firstStop(table));
  table.addEventListener("focusin", ({ target }) => {
    makeTabStop(table, target.closest(STOP));
    // The browser takes a link behind the first column for one that shows.
    if (target.matches(":focus-visible")) box.scrollLeft += distanceTo(box, target.closest("td, th"));
  });
  table.addEventListener("keydown", (event) => {
    if (event.altKey || event.metaKey || !KEYS[event.key]) return;
    event.preventDefault();
    const [move, amount] = KEYS[event.key];
    move(box, event.target, amount);
  });
}

// A phone draws no scroll bar, so a line above the table names the columns that are out of sight.
function addScrollCue(box) {
  const back = make("button", "back", "Back");
  const more = make("button", "more");
  const cue = make("div", "cue screen", back, more);
  // The keyboard has the arrow keys, and a screen reader reads every column anyway.
  cue.ariaHidden = "true";
  for (const [button, direction] of [[back, -1], [more, 1]]) {
    button.tabIndex = -1;
    button.addEventListener("click", () => box.scrollBy(direction * 1.6 * scrollStep(box), 0));
  }
  box.before(cue);

  function update() {
    const { right } = scrollingPart(box);
    const headings = [...box.querySelector("tr").cells];
    const beyond = headings.filter((heading) => heading.getBoundingClientRect().right > right + 2);
    const last = beyond.at(-1)?.textContent;
    const others = beyond.length > 1 ? `${beyond.length} more columns, to ` : "More: ";
    more.replaceChildren(make("span", "", others + last));
    more.hidden = !beyond.length;
    back.hidden = box.scrollLeft < 1;
    cue.hidden = more.hidden && back.hidden;
    box.classList.toggle("cut", !more.hidden);
  }
  box.addEventListener("scroll", update);
  const sizes = new ResizeObserver(() => requestAnimationFrame(update));
  sizes.observe(box);
  sizes.observe(box.querySelector("table"));
  update();
}

function prepareTables() {
  for (const cell of document.querySelectorAll("main :is(td.words, thead th)")) allowBreaks(cell);
  for (const box of document.querySelectorAll(".scroll:has(table)")) {
    addKeys(box);
    addScrollCue(box);
  }
}
