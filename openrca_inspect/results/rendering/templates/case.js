// One case's attempts, in a dialog.

const isUnpaired = (attempt) => attempt.given.every((value) => value === null);

// On a phone the cells stand one below the other, so each carries its column's name.
function answerCell(column, className, content) {
  const cell = make("td", "", make("span", className, content));
  cell.dataset.column = column;
  return cell;
}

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
      answerCell("Label", "", label),
      ...columns.map(([name, given, met]) =>
        answerCell(name, met[at] ? "met" : "unmet", given[at] ?? make("em", "", blank)))));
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

// The finding that led here comes first, with what it means.
function findingList(attempt, followed) {
  const found = findingsOf(attempt);
  const chosen = found.find((finding) => finding.title === followed);
  const others = found.filter((finding) => finding !== chosen && finding.listed);
  if (!chosen && !others.length) return [];
  const list = make("p", "findings", make("small", "", "Findings: "));
  if (chosen) list.append(make("mark", "", chosen.title), " ");
  for (const finding of others) {
    const name = make("span", "", finding.title);
    name.title = finding.meaning;
    list.append(name, " ");
  }
  return chosen ? [list, make("p", "note", chosen.meaning)] : [list];
}

function describe(item, run, attempt, followed) {
  const attempts = item.attempts[run];
  const number = attempts.indexOf(attempt) + 1;
  const which = attempts.length > 1 ? `, attempt ${number} of ${attempts.length}` : "";
  const tolerant = attempt.readings ? `, tolerant score ${attempt.tolerant_score}` : "";
  const score = isUnscored(attempt) ? "" : `, official score ${attempt.score}${tolerant}`;
  const title = make("h4", "",
    square(attempt), data.runs[run] + which,
    make("small", "", ` ${data.outcomes[attempt.outcome]}${score}`));
  title.tabIndex = -1;
  const readAs = isUnpaired(attempt) && attempt.text && `Read as: ${attempt.text}`;
  const remarks = [
    attempt.disguised && `Asked in disguise: ${attempt.disguised.question}`,
    attempt.readings && `${byId("tolerant").textContent} ${attempt.readings.why}`,
    isUnscored(attempt) ? attempt.text : readAs,
    isUnpaired(attempt) && data.explanations[attempt.outcome],
  ];
  return make("article", "",
    title,
    ...findingList(attempt, followed),
    ...(attempt.transcript ? [transcriptLink(attempt)] : []),
    ...(isUnscored(attempt) ? [] : [answerTable(item, attempt)]),
    ...remarks.filter(Boolean).map((remark) => make("p", "note", remark)));
}

const withFirst = (items, isFirst) => [...items.filter(isFirst), ...items.filter((one) => !isFirst(one))];

// What the reader came for is put first, since scrolling to it would hide the question.
function openCase(item, chosenRun, isSought, followed) {
  const runs = withFirst([...data.runs.keys()], (run) => run === chosenRun);
  const articles = runs.flatMap((run) =>
    withFirst(item.attempts[run], isSought).map((attempt) => describe(item, run, attempt, followed)));
  byId("case-title").replaceChildren(
    `${item.id} · ${item.system} · ${item.difficulty}`, ...generatedMark(item));
  byId("case-question").textContent = item.question;
  byId("case-answers").replaceChildren(...articles);
  byId("case").showModal();
  byId("case-body").scrollTop = 0;
  const first = articles[0].querySelector("a") ?? articles[0].querySelector("h4");
  first.focus({ preventScroll: true });
  first.scrollIntoView({ block: "nearest" });
}
