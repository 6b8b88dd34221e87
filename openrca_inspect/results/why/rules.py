"""Each rule's name and words. The keys are those of the JSON, and the labels in a Scout scan."""

from dataclasses import dataclass
from typing import Literal

Group = Literal["component", "reason_and_time", "looking", "calls"]


@dataclass(frozen=True)
class Rule:
    group: Group
    title: str
    finds: str
    misses: str


def _never_opened(kind: str, misses: str) -> Rule:
    finds = f"The day has {kind}, and no call named a table of them or used a tool that shows them."
    return Rule("looking", f"No {kind}", finds, misses)


RULES = {
    "victim": Rule(
        "component",
        "Victim",
        "The answer depends on the culprit, directly or not.",
        "It goes by the description's depends_on, and not by whether the answer suffered.",
    ),
    "sibling": Rule(
        "component",
        "Sibling",
        "The answer is another pod of the culprit's service, or differs from it only in digits.",
        "It goes by names, so any two nodes are siblings.",
    ),
    "parent": Rule(
        "component",
        "Parent",
        "The answer is the culprit's service or node.",
        "It knows a pod's node only from the description, and Market's does not say.",
    ),
    "child": Rule(
        "component",
        "Child",
        "The answer is a pod of the service or node that is the culprit.",
        "It knows a node's pods only from the description.",
    ),
    "other_component": Rule(
        "component",
        "Other component",
        "The answer is wrong in none of these ways, or is no candidate.",
        "It takes in the relations that the description lacks.",
    ),
    "wrong_reason": Rule(
        "reason_and_time",
        "Wrong reason",
        "The component is right and its reason is not.",
        "It needs a question that asks for both, and takes a paraphrase for a wrong reason.",
    ),
    "minutes_off": Rule(
        "reason_and_time",
        "Minutes off",
        "A time is 1 to 10 minutes out.",
        "So are about half of all blind guesses within the half hour.",
    ),
    "time_zone": Rule(
        "reason_and_time",
        "Time zone",
        "A time is out by the zone's distance from UTC, give or take half an hour.",
        "It misses a model that read the wrong hours and still answered within the window.",
    ),
    "other_time": Rule(
        "reason_and_time",
        "Further off",
        "A time is over 10 minutes out, and not by the zone.",
        "With several failures, wrong times are paired in order, which may not be as meant.",
    ),
    "outside_window": Rule(
        "reason_and_time",
        "Outside window",
        "A time is over a minute outside the question's half hour.",
        "It misses a window that was shifted by minutes, if the answer still lies inside.",
    ),
    "no_metrics": _never_opened(
        "metrics",
        "Naming a file counts as opening it, and a path built from pieces can be missed. The "
        "investigator's cards draw on every kind, and do not count.",
    ),
    "no_traces": _never_opened("traces", "Its limits are those for metrics."),
    "no_logs": _never_opened("logs", "Its limits are those for metrics."),
    "one_kind": Rule(
        "looking",
        "One kind",
        "It opened exactly one of several kinds of telemetry.",
        "It does not know whether that one was enough.",
    ),
    "culprit_unseen": Rule(
        "looking",
        "Culprit unseen",
        "A culprit's name is in no result, card, call or reply, but for lists of candidates.",
        "It needs a question that asks for the component. One row of a long table brings a name "
        "up, and plots are not read.",
    ),
    "culprit_ignored": Rule(
        "looking",
        "Culprit ignored",
        "A culprit's name was shown to the model, which never wrote it but in such a list.",
        "Hidden reasoning is not read, and what an executor writes counts as the model's.",
    ),
    "failed_call": Rule(
        "calls",
        "Failed call",
        "A cell raised, timed out or died, a command failed, or a tool refused.",
        "It misses an error that the code caught, and code that ran and was wrong. Where the log "
        "holds no status for a call, it goes by the result's text.",
    ),
    "repeated_call": Rule(
        "calls",
        "Repeated call",
        "A call and its result are those of an earlier one, apart from comments and spacing.",
        "It misses the same step in other words.",
    ),
}
