"""A diagnosis for a program."""

import json
from dataclasses import asdict
from datetime import datetime, tzinfo

from openrca_inspect.evidence.diagnosis import Event, Finding, LogLine, Suspect
from openrca_inspect.evidence.opinion import Opinion
from openrca_inspect.incidents.rendering.overview import Overview


def as_json(overview: Overview, opinion: Opinion | None = None) -> str:
    diagnosis = overview.diagnosis
    zone = diagnosis.start.tzinfo
    covered = None
    if diagnosis.covered:
        first, last = diagnosis.covered
        covered = {"start": first.isoformat(), "end": last.isoformat()}
    whole: dict[str, object] = {
        "verdict": overview.verdict,
        "start": diagnosis.start.isoformat(),
        "end": diagnosis.end.isoformat(),
        "covered": covered,
        "trouble": diagnosis.trouble,
        "is_broken": diagnosis.is_broken,
        "stands_out": diagnosis.stands_out,
        "suspects": [_suspect(suspect) for suspect in overview.shown],
        "hidden_strong_suspects": len(overview.hidden),
        "events": [_dated(event, zone) for event in diagnosis.events],
        "unused": diagnosis.unused,
        "notes": diagnosis.notes,
    }
    if opinion:
        whole["model"] = asdict(opinion)
    return json.dumps(whole, indent=2)


def _suspect(suspect: Suspect) -> dict[str, object]:
    zone = suspect.time.tzinfo
    return {
        "component": suspect.component,
        "level": suspect.level,
        "reason": suspect.reason,
        "time": suspect.time.isoformat(),
        "confidence": suspect.confidence,
        "evidence": suspect.evidence,
        "findings": [_finding(finding, zone) for finding in suspect.findings],
        "events": [_dated(event, zone) for event in suspect.events],
        "victims": [asdict(victim) for victim in suspect.victims],
        "possible_victims": suspect.possible_victims,
        "follows": suspect.follows,
    }


def _finding(finding: Finding, zone: tzinfo | None) -> dict[str, object]:
    return {
        "component": finding.series.component,
        "series": finding.series.name,
        "kind": finding.series.kind,
        "start": _iso(finding.start, zone),
        "end": _iso(finding.end, zone),
        "usual": finding.usual,
        "during": finding.during,
        "line": _dated(finding.line, zone) if finding.line else None,
    }


def _dated(record: Event | LogLine, zone: tzinfo | None) -> dict[str, object]:
    return asdict(record) | {"time": _iso(record.time, zone)}


def _iso(time: int, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(time, zone).isoformat()
