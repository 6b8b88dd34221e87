"""What speaks for or against a clue, as numbers. Its score is their sum, weighed by weights.json.

The numbers are of about the size of 1, and none knows a system, a component or a clock.
`changes.find_changes` and `clues.as_clues` explain the columns that they are made from.
"""

import numpy as np
import pandas as pd

_LEAST_PEERS = 3
_TOPIC_FEATURES = {
    "is_cpu": ("cpu",),
    "is_memory": ("memory",),
    "is_disk": ("read", "write", "space", "disk"),
    "is_restart": ("restart",),
    "is_network": ("network",),
    "is_balance": ("balance",),
    "is_loss": ("loss",),
    "is_latency": ("latency",),
    "is_own_time": ("own time",),
    "is_wait": ("steady waits", "erratic waits"),
    "is_failure": ("failed calls", "errors"),
    "is_error_line": ("error lines",),
    "is_other_line": ("lines",),
    "is_missing_line": ("missing lines",),
    "is_missing_span": ("missing spans",),
}


def clue_features(clues: pd.DataFrame) -> pd.DataFrame:
    """A row for each clue, and a column for each feature."""
    features = {
        "bias": pd.Series(1, clues.index),
        **_of_size(clues),
        **_of_course(clues),
        **_of_other_components(clues),
        **_of_description(clues),
    }
    for name, topics in _TOPIC_FEATURES.items():
        features[name] = clues["topic"].isin(topics)
    return pd.DataFrame(features, index=clues.index).astype(float)


def _of_size(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """How large the change is, beside the series' noise and beside its level."""
    is_metric = clues["kind"] == "metric"
    height = clues["height"].abs()
    usual = clues["usual"].abs()
    during = (clues["usual"] + clues["height"]).abs()
    # A description knows that five points more of a nearly full memory are much.
    relative = (height / np.maximum(usual, during)).mask(clues["is_notable"], 1)
    # A count that is usually zero has no scale of its own, and one or two of anything mean little.
    is_often_zero = (usual == 0) | (clues["zeros"] > 0.2)
    from_nothing = is_metric & is_often_zero & ~clues["is_notable"]
    return {
        "sigmas": _clipped_log(clues["sigmas"] / 10, 0, 5),
        "relative": _clipped_log(relative, 0.002, 1),
        "event_sigmas": _clipped_log(clues["sigmas"] / 10, 0, 3) * ~is_metric,
        "vanishes": -_clipped_log(during / usual, 0.1, 1) * ~is_metric,
        "from_nothing": from_nothing,
        "size_from_nothing": _clipped_log(height / 100, 0.005, 10) * from_nothing,
    }


def _of_course(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """How long and how steadily it lasts, and whether the series does the like at other times."""
    is_metric = clues["kind"] == "metric"
    is_log = clues["kind"] == "log"
    return {
        "readings": _clipped_log(_readings(clues) / 3, 0, 1.7) * ~is_log,
        "log_readings": _clipped_log(clues["readings"] / 3, 0, 1) * is_log,
        "recurrence": _clipped_log(clues["recurrence"] / 0.05, 0.5, 10) * is_metric,
        "precedent": _clipped_log(clues["precedent"] / 0.3, 0.3, 4) * is_metric,
        "holds": clues["holds"].clip(0, 0.7) - 0.7,
    }


def _of_other_components(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """Whether the component stands out from the others, or points to one of them."""
    has_peers = (clues["kind"] == "metric") & (clues["peers"] >= _LEAST_PEERS)
    over_peer_swing = clues["height"].abs() / clues["peer_swing"]
    return {
        "over_peer_swing": _clipped_log(over_peer_swing, 0.1, 30) * has_peers,
        "alike": pd.Series(np.log1p(clues["alike"])),
        "outdone": pd.Series(np.log1p(clues["outdone"])),
        "names_another": clues["names_another"],
    }


def _of_description(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """Whether the change is one that the system's reasons would cause."""
    is_metric = clues["kind"] == "metric"
    # A slow component is more often a victim than a cause, whatever a hint says of its latency.
    is_hinted = clues["hinted"].astype(bool) & is_metric & (clues["topic"] != "latency")
    # A balance of packets is upset in either direction.
    is_harmful = clues["worsens"] | (clues["topic"] == "balance")
    return {
        "eases": ~clues["worsens"] & ~is_hinted,
        "is_named": is_hinted | (clues["is_named"] & is_harmful),
        "is_slight": is_hinted & clues["is_slight"],
        "is_notable": is_hinted & clues["is_notable"] & (_readings(clues) > 1),
    }


def _readings(clues: pd.DataFrame) -> pd.Series:
    """With one more for a metric's change that lasts to the end of the data, and would go on."""
    return clues["readings"] + (clues["is_ongoing"] & (clues["kind"] == "metric"))


def _clipped_log(values: pd.Series, low: float, high: float) -> pd.Series:
    """The logarithm of the values within these bounds. An unknown value gives 0."""
    return pd.Series(np.log(values.clip(low, high))).fillna(0)
