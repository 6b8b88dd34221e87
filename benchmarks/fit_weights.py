"""Fit the evidence engine's weights to the real incidents, and write evidence/weights.json.

It needs SciPy.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from benchmarks.incidents import (
    PARTLY_LABELLED,
    UNDATED,
    Example,
    Window,
    folders_from_arguments,
    observe_all,
)
from openrca_inspect.evidence.candidates import Candidate
from openrca_inspect.evidence.observation import Observed
from openrca_inspect.evidence.ranking import WEIGHTS_FILE

# Set by judgement, with the open sets in view. The fit starts from these and is pulled to them.
PRIOR = {
    "bias": -4,
    "sigmas": 0.7,
    "event_sigmas": 1.8,
    "relative": 1,
    "factor": 0.7,
    "vanishes": 0.6,
    "readings": 1.5,
    "log_readings": 0.8,
    "holds": 1.5,
    "recurrence": -0.5,
    "precedent": -0.4,
    "from_nothing": -0.8,
    "size_from_nothing": 0.4,
    "over_peer_swing": 0.2,
    "over_peer_level": 0.3,
    "commonplace": -0.8,
    "one_of_many": -0.5,
    "complains": -1,
    "alike": -0.8,
    "outdone": -0.6,
    "eases": -1.5,
    "is_named": 1.2,
    "is_slight": -0.5,
    "is_cpu": 0,
    "is_memory": -0.3,
    "is_disk": 0,
    "is_network": -0.4,
    "is_traffic": -1,
    "is_balance": 2,
    "is_own_time": 0,
    "is_wait": 2.5,
    "is_other_line": -1,
    "is_missing_line": 1.5,
    "is_missing_span": 0.5,
    "other_topics": 0.5,
    "aftermath": -1,
    "victims": 0.7,
}
# Not fitted: rules, and cases of which the open sets hold too few to say what they are worth.
FIXED = {
    "is_notable": 2,
    "fills": 3.5,
    "is_slow": 2.8,
    "seldom_called": -1.5,
    "is_failure": 4.5,
    "is_loss": 1,
    "follows_load": -2.5,
    "is_error_count": 3,
    "is_error_line": 2,
    "is_latency": 0.5,
    "is_unnoticeable": -1,
    "is_hearsay": -1,
    "is_down": 0.5,
    "is_silent": 0,
    "is_restart": 0.5,
    "is_alert": 1,
    "is_mild_alert": -1,
    "state_readings": 2,
    "state_alike": -1,
    "is_routine": -4.5,
    "is_contradicted": -3.5,
    "is_covered": -5,
    "is_victim": -2,
    "worse_victim": 0.8,
    "after_deploy": 1.5,
    "rivals": -1,
    "rivals_of_own_fault": -0.7,
}
# Its normal period was recorded months from its failures, so much else changes with them.
NEVER_FITTED = ("petshop",)
# How hard each weight is pulled towards its prior.
PULL = 3.0
# The choice among the options already shares the chance out among rivals.
WEIGHED = [name for name in PRIOR | FIXED if not name.startswith("rivals")]
# A candidate is the recorded failure if it names its component and begins this near to it.
SECONDS_BEFORE, SECONDS_AFTER = 150, 210
# The share of recorded failures that are taken to leave no trace, or to be outshone by one that
# nobody recorded.
UNEXPLAINED = 0.1


def choices(window: Window, observed: Observed, weights: dict) -> list[tuple]:
    """For each failure, the features of the options and which are right. The last is `none`."""
    ranked = [candidate for candidate in observed.ranked(weights) if not candidate.is_outside]
    if not ranked:
        return []
    leads = observed.features.to_numpy()[[candidate.lead.Index for candidate in ranked]]
    context = np.array([list(candidate.context.values()) for candidate in ranked], float)
    names = [*observed.features.columns, *ranked[0].context]
    features = np.hstack([leads, context])[:, [names.index(name) for name in WEIGHED]]
    features = np.vstack([features, np.zeros(len(WEIGHED))])
    is_right = [
        np.array([*(names_it(candidate, failure, window) for candidate in ranked), False])
        for failure in window.failures
    ]
    is_wrong = ~np.any([np.zeros(len(features), bool), *is_right], axis=0)
    found = [(features[own | is_wrong], own[own | is_wrong]) for own in is_right if own.any()]
    if window.set_name in PARTLY_LABELLED:
        return found
    # Once the failures are named, nothing else should stand out.
    return [*found, (features[is_wrong], np.arange(is_wrong.sum()) == is_wrong.sum() - 1)]


def names_it(candidate: Candidate, failure, window: Window) -> bool:
    lateness = candidate.onset - failure.time.timestamp()
    is_on_time = -SECONDS_BEFORE <= lateness <= SECONDS_AFTER or window.set_name in UNDATED
    return candidate.component == failure.component and is_on_time


def all_choices(examples: Sequence[Example]) -> dict[str, list[tuple]]:
    """By set, each with its share: a window that is seen with and without hints counts once.

    The candidates are gathered with the prior, so that no fit leaks into another's.
    """
    copies = Counter((window.plan.telemetry, window.plan.end) for window, _ in examples)
    found = defaultdict(list)
    for window, observed in examples:
        share = 1 / copies[window.plan.telemetry, window.plan.end]
        own = choices(window, observed, PRIOR | FIXED)
        found[window.set_name] += [(*choice, share) for choice in own]
    return found


def fit(by_set: dict[str, list[tuple]], left_out: str | None = None) -> dict:
    used = [name for name in by_set if name not in (left_out, *NEVER_FITTED)]
    cases = [case for name in used for case in by_set[name]]
    options, is_right, shares = zip(*cases, strict=True)
    case = np.repeat(np.arange(len(cases)), [len(features) for features in options])
    features, is_right = np.vstack(options), np.concatenate(is_right)
    prior = np.array([*PRIOR.values()])
    fitted = features[:, : len(PRIOR)]
    given = features[:, len(PRIOR) :] @ [FIXED[name] for name in WEIGHED[len(PRIOR) :]]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = np.exp(fitted @ weights + given)
        chances /= np.bincount(case, chances)[case]
        hit = np.bincount(case, chances * is_right)
        pulls = (shares / (hit + UNEXPLAINED))[case] * chances * (hit[case] - is_right)
        drift = weights - prior
        misfit = -np.log(hit + UNEXPLAINED) @ shares
        return misfit + PULL * drift @ drift / 2, pulls @ fitted + PULL * drift

    # A measure keeps its sign, so that a plainer change can never count for less.
    bounds = [(0 if weight > 0 else None, 0 if weight < 0 else None) for weight in prior]
    best = minimize(loss, prior, jac=True, bounds=bounds).x
    return {name: round(float(one), 2) for name, one in zip(PRIOR, best, strict=True)} | FIXED


def main() -> None:
    _, work, lab = folders_from_arguments(__doc__)
    with_hints, without = observe_all(work, lab)
    weights = fit(all_choices(with_hints + without))
    WEIGHTS_FILE.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
