"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Text enters the page only through append, which never parses it.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const isUnscored = (attempt) => ["error", "missing"].includes(attempt.outcome);
const isSolved = (attempt) => attempt.score === 1;
const isUnpaired = (attempt) => attempt.given.every((value) => value === null);

function shade(attempt) {
  if (isUnscored(attempt)) return "error";
  return isSolved(attempt) ? "full" : attempt.score > 0 ? "part" : "none";
}

const square = (attempt) => make("i", `key ${shade(attempt)}`);
const generatedMark = (item) => (item.generated ? [" ", make("span", "mark", "generated")] : []);

// One case's answers

function answerTable(item, attempt) {
  const { readings } = attempt;
  const columns = readings
    ? [
        ["Official reading", readings.official, attempt.met],
        ["Tolerant reading", readings.tolerant, readings.tolerant_met],
      ]
    : [["Answer", attempt.given, attempt.met]];
  const blank = attempt.text && !readings && isUnpaired(attempt) ? "not compared" : "nothing";
  const names = ["Element", "Label", ...columns.map(([name]) => name)];
  const rows = (attempt.disguised ?? item).labels.map(([element, label], at) =>
    make("tr", "",
      make("td", "", element),
      make("td", "", label),
      ...columns.map(([, given, met]) =>
        make("td", met[at] ? "met" : "unmet", given[at] ?? make("em", "", blank)))));
  const head = make("tr", "", ...names.map((name) => make("th", "", name)));
  return make("table", "answer", make("thead", "", head), make("tbody", "", ...rows));
}

function transcriptLink(attempt) {
  const [number, sample, epoch] = attempt.transcript;
  const log = data.logs[number];
  // A browser does not let the bundled viewer read logs from a folder on disk.
  const isHosted = data.hosted && (location.protocol !== "file:" || URL.canParse(data.hosted));
  const [file, id] = [log.file, sample].map(encodeURIComponent);
  const link = make("a", "", "Open the transcript");
  link.href = `${isHosted ? data.hosted : data.local}#/logs/${file}/samples/sample/${id}/${epoch}/`;
  link.target = "_blank";
  const running = data.hosted ? " is running in this page's folder" : " is running";
  const first = isHosted ? [] : [make("small", "", " once ", make("code", "", log.command), running)];
  return make("p", "transcript", link, ...first);
}

function describe(item, run, attempt, at, attempts) {
  const which = attempts.length > 1 ? `, attempt ${at + 1}` : "";
  const tolerant = attempt.readings ? `, tolerant score ${attempt.tolerant_score}` : "";
  const score = isUnscored(attempt) ? "" : `, official score ${attempt.score}${tolerant}`;
  const title = make("h4", "",
    square(attempt), data.runs[run] + which,
    make("small", "", ` ${data.outcomes[attempt.outcome]}${score}`));
  const readAs = isUnpaired(attempt) && attempt.text && `Read as: ${attempt.text}`;
  const remarks = [
    attempt.disguised && `Asked in disguise: ${attempt.disguised.question}`,
    attempt.readings?.why,
    isUnscored(attempt) ? attempt.text : readAs,
    isUnpaired(attempt) && data.explanations[attempt.outcome],
  ];
  return make("article", "",
    title,
    ...(isUnscored(attempt) ? [] : [answerTable(item, attempt)]),
    ...remarks.filter(Boolean).map((remark) => make("p", "note", remark)),
    ...(attempt.transcript ? [transcriptLink(attempt)] : []));
}

function openCase(item, first) {
  const order = [first, ...data.runs.keys()].filter((run, at) => at === 0 || run !== first);
  byId("case-title").replaceChildren(
    `${item.id} · ${item.system} · ${item.difficulty}`, ...generatedMark(item));
  byId("case-question").textContent = item.question;
  byId("case-answers").replaceChildren(...order.flatMap((run) =>
    item.attempts[run].map((...attempt) => describe(item, run, ...attempt))));
  byId("case").showModal();
  byId("case").scrollTop = 0;
  const outcome = byId("outcome").value;
  const sought = item.attempts[first].findIndex((attempt) =>
    outcome ? attempt.outcome === outcome : !isSolved(attempt));
  byId("case-answers").children[Math.max(0, sought)].querySelector("a")?.focus();
}

// The keyboard: a table is one tab stop, and the arrow keys move within it.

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

function stopAfter(table, stop, event) {
  const cell = stop.closest("td, th");
  const across = stopsOf(cell.parentElement);
  const distance = (other) => Math.abs(other.closest("td, th").cellIndex - cell.cellIndex);
  const down = (steps) => {
    const rows = shownRows(table).filter((row) => stopsOf(row).length);
    const at = Math.max(0, Math.min(rows.length - 1, rows.indexOf(cell.parentElement) + steps));
    return stopsOf(rows[at]).sort((one, other) => distance(one) - distance(other))[0];
  };
  const moves = {
    ArrowLeft: () => across[across.indexOf(stop) - 1] ?? stop,
    ArrowRight: () => across[across.indexOf(stop) + 1] ?? stop,
    ArrowUp: () => down(-1),
    ArrowDown: () => down(1),
    PageUp: () => down(-10),
    PageDown: () => down(10),
    Home: () => down(-Infinity),
    End: () => down(Infinity),
  };
  return event.altKey || event.metaKey ? undefined : moves[event.key]?.();
}

function addArrowKeys(table) {
  for (const stop of table.querySelectorAll(STOP)) stop.tabIndex = -1;
  makeTabStop(table, firstStop(table));
  table.addEventListener("focusin", (event) => makeTabStop(table, event.target.closest(STOP)));
  table.addEventListener("keydown", (event) => {
    const next = stopAfter(table, event.target, event);
    if (!next) return;
    event.preventDefault();
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

// The grid

const SHOW = {
  "": () => true,
  lost: (attempts) => !attempts.every(isSolved),
  split: (attempts) => attempts.some(isSolved) && !attempts.every(isSolved),
  unsolved: (attempts) => !attempts.some(isSolved),
  solved: (attempts) => attempts.every(isSolved),
};
const FILTERS = ["run", "show", "outcome", "system", "difficulty"];
let listed = null;

function cell(item, run) {
  const attempts = item.attempts[run];
  if (!attempts.length) return make("td", "");
  const button = make("button", "", ...attempts.map(square));
  const outcomes = attempts.map((attempt) => data.outcomes[attempt.outcome]).join(", ");
  button.title = `${item.id}, ${data.runs[run]}: ${outcomes}`;
  button.addEventListener("click", () => openCase(item, run));
  return make("td", "", button);
}

const rows = data.cases.map((item) =>
  make("tr", "",
    make("th", "", item.id, ...generatedMark(item)),
    make("td", "note", item.difficulty),
    ...data.runs.map((_, run) => cell(item, run))));

function filterCases() {
  const [run, show, outcome] = FILTERS.map((id) => byId(id).value);
  data.cases.forEach((item, at) => {
    const attempts = run ? item.attempts[run] : item.attempts.flat();
    rows[at].hidden = !(
      attempts.length &&
      ["system", "difficulty"].every((key) => ["", item[key]].includes(byId(key).value)) &&
      SHOW[show](attempts) &&
      (!outcome || attempts.some((attempt) => attempt.outcome === outcome)) &&
      (!listed || listed.ids.has(item.id)));
  });
  for (const row of [heading, ...rows]) {
    [...row.children].slice(2).forEach((column, at) => {
      column.hidden = Boolean(run) && at !== Number(run);
    });
  }
  const isFiltered = Boolean(listed) || FILTERS.some((id) => byId(id).value);
  const count = `${rows.filter((row) => !row.hidden).length} of ${rows.length} cases`;
  byId("shown").textContent = listed?.title ? `${count}: ${listed.title}` : count;
  byId("clear").hidden = !isFiltered;
  byId("grid").classList.toggle("wide", !run && data.runs.length > 6);
  byId("cases").classList.toggle("filtered", isFiltered);
  makeTabStop(byId("grid"), firstStop(byId("grid")));
  byId("grid").parentElement.scrollTo(0, 0);
}

// Filters the grid and goes there. `run` is a position in the leaderboard, or null for all.
function showCases(run, caseIds, title, filters = {}) {
  for (const id of FILTERS) byId(id).value = { run, ...filters }[id] ?? "";
  listed = caseIds ? { ids: new Set(caseIds), title } : null;
  filterCases();
  (firstStop(byId("grid")) ?? byId("run")).focus({ preventScroll: true });
  byId("cases").scrollIntoView();
}

function showConfusion() {
  for (const matrices of document.querySelectorAll(".matrices")) {
    matrices.classList.toggle("unchosen", matrices.dataset.run !== byId("confusion-run").value);
  }
}

const heading = make("tr", "", ...["Case", "Difficulty", ...data.runs].map((name) => make("th", "", name)));
const body = make("tbody", "");
rows.forEach((row) => body.append(row));
byId("grid").append(make("thead", "", heading), body);
for (const key of ["system", "difficulty"]) {
  for (const value of new Set(data.cases.map((item) => item[key]))) byId(key).add(new Option(value));
}
for (const id of FILTERS) byId(id).addEventListener("change", filterCases);
byId("clear").addEventListener("click", () => showCases(null, null, ""));
byId("confusion-run")?.addEventListener("change", showConfusion);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-cases]");
  if (!link) return;
  // The link's own jump would take the focus from the grid, so the history is kept by hand.
  event.preventDefault();
  history.pushState(null, "", "#cases");
  showCases(...JSON.parse(link.dataset.cases));
});
for (const table of document.querySelectorAll("main table")) {
  if (table.querySelector(STOP)) addArrowKeys(table);
}
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
filterCases();
showConfusion();
