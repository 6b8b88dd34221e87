"""Why the runs failed, as tables in which each figure leads to its cases."""

from collections.abc import Mapping, Sequence

from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.rendering.tables import ABSENT, Selection, Table
from openrca_inspect.results.statistics.findings import FindingGap
from openrca_inspect.results.statistics.report import Report, RunReport
from openrca_inspect.results.why.rules import RULES, Group, Rule

_ERRORS_SHOWN = 3
_HOW_TO_READ = (
    "Here and below, a share is of the scored attempts that its rule can judge, and an attempt can "
    "have several findings. openrca report --why gives the cases, and what each rule can miss."
)
_Cell = tuple[str, Selection | None]


def finding_tables(report: Report) -> dict[str, Table]:
    runs = report.runs
    return {
        "findings_component": _rates("Wrong components", runs, "component"),
        "findings_time": _rates("Wrong reasons and times", runs, "reason_and_time"),
        "findings_looking": _rates("Where it did not look", runs, "looking"),
        "findings_calls": _calls(runs),
        "findings_gaps": _gaps(report.why_comparisons),
        "findings_rules": _rules(runs),
        # The page has links instead, and leaves out a key that starts otherwise.
        "cases_of_findings": _cases(runs),
    }


def for_terminal(tables: Mapping[str, Table], only_why: bool) -> list[Table]:
    """The rules' words and the cases are long, so they are printed only when asked for."""
    if only_why:
        return [table for key, table in tables.items() if key == "notes" or "findings" in key]
    long = {"findings_rules", "cases_of_findings"}
    return [table for key, table in tables.items() if key not in long]


def _cases(runs: Sequence[RunReport]) -> Table:
    rows = [
        [run.name, title, " ".join(case_ids)]
        for run in runs
        for title, case_ids in (
            *((RULES[rule].title, found.case_ids) for rule, found in run.why.findings.items()),
            *((error.error, error.case_ids) for error in run.why.errors),
        )
        if case_ids
    ]
    return Table("The cases of each finding", ["Run", "Finding", "Cases"], rows, words=(0, 1, 2))


def _applied(runs: Sequence[RunReport]) -> dict[str, Rule]:
    return {
        name: rule for name, rule in RULES.items() if any(name in run.why.findings for run in runs)
    }


def _rules(runs: Sequence[RunReport]) -> Table:
    rows = [[rule.title, f"{rule.finds} {rule.misses}"] for rule in _applied(runs).values()]
    return Table(
        "The rules", ["Finding", "When it holds, and what it can miss"], rows, words=(0, 1)
    )


def _rates(title: str, runs: Sequence[RunReport], group: Group) -> Table:
    rules = [name for name, rule in _applied(runs).items() if rule.group == group]
    # A wrong answer is always a lost one, so only looking is worth showing both ways.
    is_about_looking = group == "looking"
    rows: list[list[_Cell]] = [
        [
            (run.name, None),
            *([("lost" if is_lost else "all", None)] if is_about_looking else []),
            *(_rate(run, rule, is_lost) for rule in rules),
        ]
        for run in runs
        if run.why.findings.keys() & set(rules)
        for is_lost in ((False, True) if is_about_looking and _lost_any(run) else (False,))
    ]
    header = [
        "Run",
        *(["Attempts"] if is_about_looking else []),
        *(RULES[rule].title for rule in rules),
    ]
    is_first_table = rules[:1] == list(_applied(runs))[:1]
    notes = [_HOW_TO_READ] if is_first_table else []
    return _table(title, header, rows, notes, words=(0, 1) if is_about_looking else (0,))


def _lost_any(run: RunReport) -> bool:
    return any(finding.judged_lost for finding in run.why.findings.values())


def _rate(run: RunReport, rule: str, is_lost: bool) -> _Cell:
    finding = run.why.findings.get(rule)
    if finding is None or (is_lost and not finding.judged_lost):
        return ABSENT, None
    if is_lost:
        found, judged = finding.found_lost, finding.judged_lost
    else:
        found, judged = finding.found, finding.judged
    link = _link(run.name, RULES[rule].title, is_lost) if found else None
    return f"{found / judged:.0%} ({found}/{judged})", link


def _calls(runs: Sequence[RunReport]) -> Table:
    rows: list[list[_Cell]] = []
    for run in (run for run in runs if run.why.calls):
        why = run.why
        row: list[_Cell] = [(run.name, None), (f"{why.calls:,}", None)]
        counts = {"failed_call": why.failed_calls, "repeated_call": why.repeated_calls}
        for rule, count in counts.items():
            attempts, link = _rate(run, rule, is_lost=False)
            row += [(f"{count / why.calls:.0%} ({count:,})", link), (attempts, link)]
        for error in why.errors[:_ERRORS_SHOWN]:
            link = _link(run.name, error.error)
            row.append((f"{error.error} ({error.count:,})", link))
        rows.append(row)
    width = max(map(len, rows), default=0)
    header = ["Run", "Calls", "Failed", "In attempts", "Repeated", "In attempts"]
    header = [*header, "Commonest error", "Second", "Third"][:width]
    rows = [[*row, *[(ABSENT, None)] * (width - len(row))] for row in rows]
    return _table("Failed and repeated calls", header, rows, [], words=(0, 6, 7, 8))


def _gaps(gaps: Sequence[FindingGap]) -> Table:
    pairs: dict[tuple[str, str], list[FindingGap]] = {}
    for gap in gaps:
        pairs.setdefault((gap.run, gap.other), []).append(gap)
    rows: list[list[_Cell]] = []
    for (run, other), compared in pairs.items():
        clear = [gap for gap in compared if not gap.within_noise]
        for gap in clear:
            title, rate = RULES[gap.finding].title, gap.rate
            higher, lower = (run, other) if rate.value > 0 else (other, run)
            caption = f"{title}, more often than {lower}"
            link = Selection(higher, gap.case_ids, caption, {"finding": title})
            span = f"{100 * rate.low:+.0f} to {100 * rate.high:+.0f}"
            figures = [(str(gap.cases), None), (f"{100 * rate.value:+.0f}", link), (span, None)]
            rows.append([(run, None), (other, None), (title, None), *figures])
        if not clear:
            none = f"None of {counted(len(compared), 'finding')} differs beyond noise"
            rows.append([(run, None), (other, None), (none, None), *[(ABSENT, None)] * 3])
    header = ["Run", "Against", "Finding", "Cases", "Points", "95% interval"]
    note = (
        "The run's rate less the other's, paired by case. Only differences beyond noise are shown, "
        "after Holm's correction within each pair. Choose the other run with --against."
    )
    return _table("Where the runs fail differently", header, rows, [note], words=(0, 1, 2))


def _link(run: str, finding: str, is_lost: bool = False) -> Selection:
    if is_lost:
        return Selection(run, None, f"{finding}, and lost", {"finding": finding, "show": "lost"})
    return Selection(run, None, finding, {"finding": finding})


def _table(
    title: str, header: list[str], rows: list[list[_Cell]], notes: list[str], words: Sequence[int]
) -> Table:
    links = {
        (at, column): link
        for at, row in enumerate(rows)
        for column, (_, link) in enumerate(row)
        if link
    }
    return Table(title, header, [[text for text, _ in row] for row in rows], notes, words, links)
