// The grid of cases and its filters, which the page's address records.

const SHOW = {
  "": () => true,
  lost: (attempts) => attempts.some(isLost),
  split: (attempts) => attempts.some(isSolved) && attempts.some(isLost),
  unsolved: (attempts) => attempts.some(isLost) && !attempts.some(isSolved),
  solved: (attempts) => attempts.some(isSolved) && !attempts.some(isLost),
};
const FILTERS = ["run", "show", "outcome", "finding", "system", "difficulty"];
const valueOf = (id) => byId(id).value;
// The cases of a figure that the filters cannot describe, and the case in the dialog.
let listed = null;
let opened = null;

const isAboutAttempts = () => Boolean(valueOf("outcome") || valueOf("finding"));

function fitsFilters(attempt) {
  const outcome = valueOf("outcome");
  const finding = valueOf("finding");
  if (outcome && attempt.outcome !== outcome) return false;
  if (finding && !findingsOf(attempt).some(({ title }) => title === finding)) return false;
  // "Lost" with a finding means one attempt that is both.
  return valueOf("show") !== "lost" || !finding || isLost(attempt);
}

function showCase(item, run) {
  opened = { case: item.id, of: data.runs[run] };
  openCase(item, run, isAboutAttempts() ? fitsFilters : isLost, valueOf("finding"));
}

const squares = new Map();

function cell(item, run) {
  const attempts = item.attempts[run];
  if (!attempts.length) return make("td", "");
  for (const attempt of attempts) squares.set(attempt, square(attempt));
  const button = make("button", "", ...attempts.map((attempt) => squares.get(attempt)));
  const outcomes = attempts.map((attempt) => data.outcomes[attempt.outcome]).join(", ");
  button.title = `${item.id}, ${data.runs[run]}: ${outcomes}`;
  button.addEventListener("click", () => {
    showCase(item, run);
    history.replaceState(true, "", address("cases"));
  });
  return make("td", "", button);
}

const heading = make("tr", "", ...["Case", "Difficulty", ...data.headings].map((name) => make("th", "", name)));
const rows = data.cases.map((item) =>
  make("tr", "",
    make("th", "", item.id, ...generatedMark(item)),
    make("td", "note", item.difficulty),
    ...data.runs.map((_, run) => cell(item, run))));

function isShown(item, attempts) {
  return (
    ["system", "difficulty"].every((key) => ["", item[key]].includes(valueOf(key))) &&
    SHOW[valueOf("show")](attempts) &&
    attempts.some(fitsFilters) &&
    (!listed || listed.caseIds.includes(item.id))
  );
}

function caption(cases, attempts) {
  const ofAttempts = isAboutAttempts() ? `, ${counted(attempts, "attempt")}` : "";
  const title = listed?.title || valueOf("finding");
  return `${cases} of ${counted(rows.length, "case")}${ofAttempts}${title && `: ${title}`}`;
}

function filterCases() {
  const run = valueOf("run");
  let fitting = 0;
  data.cases.forEach((item, at) => {
    const attempts = run ? item.attempts[run] : item.attempts.flat();
    rows[at].hidden = !isShown(item, attempts);
    if (rows[at].hidden) return;
    for (const attempt of attempts) {
      const fits = fitsFilters(attempt);
      squares.get(attempt).classList.toggle("aside", !fits);
      if (fits) fitting += 1;
    }
  });
  for (const row of [heading, ...rows]) {
    [...row.children].slice(2).forEach((column, at) => {
      column.hidden = Boolean(run) && at !== Number(run);
    });
  }
  const isFiltered = Boolean(listed) || FILTERS.some(valueOf);
  byId("shown").textContent = caption(rows.filter((row) => !row.hidden).length, fitting);
  byId("aside-key").hidden = !isAboutAttempts();
  byId("clear").hidden = !isFiltered;
  byId("grid").classList.toggle("wide", !run && data.runs.length > 6);
  byId("cases").classList.toggle("filtered", isFiltered);
  makeTabStop(byId("grid"), entryToGrid());
  byId("grid").parentElement.scrollTo(0, 0);
}

// With several runs shown, the first of them need not have what the filters ask for.
function entryToGrid() {
  const first = rows.find((row) => !row.hidden);
  return first && stopsOf(first).find((stop) => stop.querySelector(".key:not(.aside)"));
}

// A value that this page lacks, as from the address of an older report, sets no filter.
function choose(id, value) {
  // There are too many confusions to offer, so only the one that was followed is.
  const isKnownFinding = id === "finding" && data.findings.some(({ title }) => title === value);
  if (isKnownFinding && ![...byId(id).options].some((option) => option.value === value)) {
    byId(id).add(new Option(value, value));
  }
  byId(id).value = value ?? "";
  if (byId(id).selectedIndex < 0) byId(id).selectedIndex = 0;
}

function selectionOf(link) {
  const [run, caseIds, title, filters] = JSON.parse(link.dataset.cases);
  return { caseIds, title, filters: { run, ...filters } };
}

function goToCases({ caseIds, title, filters }) {
  for (const id of FILTERS) choose(id, filters[id]);
  listed = caseIds ? { caseIds, title } : null;
  filterCases();
  history.pushState(true, "", address("cases"));
  (entryToGrid() ?? byId("run")).focus({ preventScroll: true });
  byId("cases").scrollIntoView();
  document.activeElement.scrollIntoView({ block: "nearest" });
}

function showConfusion() {
  for (const matrices of document.querySelectorAll(".matrices")) {
    matrices.classList.toggle("unchosen", matrices.dataset.run !== valueOf("confusion-run"));
  }
}

// The address is "#SECTION?run=NAME&…". Runs go by name, since a new report can rank them anew.

const sectionInAddress = () => location.hash.slice(1).split("?")[0];

function address(section) {
  const state = Object.fromEntries(FILTERS.map((id) => [id, valueOf(id)]));
  state.run = data.runs[state.run];
  state.list = listed?.title;
  if (byId("confusion-run")?.selectedIndex) state.confusion = data.runs[valueOf("confusion-run")];
  const query = new URLSearchParams(Object.entries({ ...state, ...opened }).filter(([, value]) => value));
  return query.size ? `#${section}?${query}` : `#${section}`;
}

function listNamed(title) {
  const selections = [...document.querySelectorAll("a[data-cases]")].map(selectionOf);
  return selections.find((one) => one.caseIds && one.title === title && String(one.filters.run) === valueOf("run"));
}

function restoreFromAddress() {
  const query = new URLSearchParams(location.hash.slice(1 + sectionInAddress().length));
  const runNamed = (key) => data.runs.indexOf(query.get(key));
  for (const id of FILTERS) choose(id, id === "run" ? runNamed(id) : query.get(id));
  listed = query.has("list") ? listNamed(query.get("list")) : null;
  filterCases();
  if (byId("confusion-run")) choose("confusion-run", runNamed("confusion"));
  showConfusion();
  opened = null;
  byId("case").close();
  const run = runNamed("of");
  const at = data.cases.findIndex((item) => item.id === query.get("case") && item.attempts[run]?.length);
  if (at >= 0) {
    // Closing the dialog gives the focus back to what had it.
    stopIn(rows[at].cells[2 + run])?.focus();
    showCase(data.cases[at], run);
  }
}

function followAddress() {
  // An entry of the history without our mark is a new one, and not a reload or a step back.
  const isNew = !history.state;
  const hasFilters = location.hash.includes("?");
  if (hasFilters || !isNew) restoreFromAddress();
  if (hasFilters && isNew) byId(sectionInAddress())?.scrollIntoView();
  // A link to a section keeps the filters.
  history.replaceState(true, "", location.hash ? address(sectionInAddress()) : undefined);
}

const body = make("tbody", "");
rows.forEach((row) => body.append(row));
byId("grid").append(make("thead", "", heading), body);
for (const key of ["system", "difficulty"]) {
  for (const value of new Set(data.cases.map((item) => item[key]))) byId(key).add(new Option(value, value));
}
for (const { title } of data.findings.filter((finding) => finding.listed)) {
  byId("finding").add(new Option(title, title));
}
for (const id of FILTERS) {
  byId(id).addEventListener("change", () => {
    // A list of cases holds only for the run and the finding that it came with.
    if (["run", "finding"].includes(id)) listed = null;
    filterCases();
    history.replaceState(true, "", address("cases"));
  });
}
byId("clear").addEventListener("click", () => goToCases({ filters: {} }));
byId("confusion-run")?.addEventListener("change", () => {
  showConfusion();
  history.replaceState(true, "", address("confusion"));
});
byId("case").addEventListener("close", () => {
  if (byId("case").open) return;
  opened = null;
  history.replaceState(true, "", address(sectionInAddress()));
});
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-cases]");
  if (!link) return;
  // The link's own jump would take the focus from the grid.
  event.preventDefault();
  goToCases(selectionOf(link));
});
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
addEventListener("hashchange", followAddress);
prepareTables();
filterCases();
showConfusion();
followAddress();
