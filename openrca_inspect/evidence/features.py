"""What speaks for or against a clue, as numbers. Its score is their sum, weighed by weights.json.

The numbers are of about the size of 1, and none knows a system, a component or a clock.
`changes.find_changes` and `clues.as_clues` explain the columns that they are made from.
"""

import numpy as np
import pandas as pd

from openrca_inspect.evidence.topics import SERVICE, STATES
from openrca_inspect.evidence.vocabulary import is_share, seconds_in_unit

_LEAST_PEERS = 3
# This share of failed requests is an outage, whether failures or successes are counted.
_MANY_FAILURES = 0.1
_NOTICEABLE_SECONDS = 0.05
_SLOW_SECONDS = 0.2
# With fewer requests behind each reading, a few odd ones make a large change.
_ENOUGH_REQUESTS = 30
# Of more series of one topic than this, some will change by chance.
_FEW_SERIES = 12
# The more times their usual level these reach, the worse. Reads and writes come in bursts.
_STRAINS = ("cpu", "memory", "space", "connections", "latency", "own time")
_TOPIC_FEATURES = {
    "is_cpu": ("cpu",),
    "is_memory": ("memory",),
    "is_disk": ("read", "write", "space", "disk"),
    "is_network": ("network",),
    "is_balance": ("balance",),
    "is_traffic": ("traffic",),
    "is_loss": ("loss",),
    "is_latency": ("latency",),
    "is_own_time": ("own time",),
    "is_wait": ("steady waits", "erratic waits"),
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
    measured = pd.DataFrame(features, index=clues.index).astype(float)
    measured.loc[clues["topic"].isin(STATES)] = 0
    return measured.join(pd.DataFrame(_of_states(clues)).astype(float))


def _of_states(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """A state is weighed by these alone, and they are 0 for any other clue."""
    topic = clues["topic"]
    is_state = topic.isin(STATES)
    return {
        "is_down": topic == "down",
        "is_silent": topic == "silent",
        "is_restart": topic == "restart",
        "is_alert": topic == "alert",
        "is_mild_alert": topic == "mild alert",
        "state_readings": _clipped_log(clues["readings"] + clues["is_ongoing"], 0.4, 4) * is_state,
        "state_alike": pd.Series(np.log1p(clues["alike"])) * (is_state & (topic != "down")),
        "is_routine": clues["is_routine"],
        "is_contradicted": clues["is_contradicted"],
    }


def _of_size(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """How large the change is, beside the series' noise and beside its level."""
    is_metric = clues["kind"] == "metric"
    is_error = clues["topic"] == "errors"
    height = clues["height"].abs()
    usual = clues["usual"].abs()
    during = (clues["usual"] + clues["height"]).abs()
    whole = _whole(clues)
    is_error_share = is_error & whole.notna()
    # A description knows that five points more of a nearly full memory are much.
    relative = (height / np.maximum(usual, during)).mask(clues["is_notable"], 1)
    relative = relative.mask(is_error_share, height / whole / _MANY_FAILURES)
    # A count that is usually zero has no scale of its own, and one or two of anything mean little.
    is_often_zero = (usual == 0) | (clues["zeros"] > 0.2)
    is_telling = clues["is_notable"] | is_error_share | (is_error & (clues["readings"] >= 3))
    from_nothing = is_metric & is_often_zero & ~is_telling
    # One reading may be of any size by chance, and a periodic job is as large every time.
    strain = _is_strain(clues) * ((_readings(clues) - 1) / 2).clip(0, 1)
    strain *= ((0.8 - clues["precedent"]) / 0.4).clip(0, 1)
    fullness = ((during / whole - 0.5) / 0.4).clip(0, 1) * (height / whole / 0.3).clip(0, 1)
    # Users give up on a request that takes about a second.
    seconds = during * _seconds(clues)
    slowness = _clipped_log(seconds / _SLOW_SECONDS, 1, 5) / np.log(5) * (height > 2 * usual)
    return {
        "sigmas": _clipped_log(clues["sigmas"] / 10, 0, 5),
        "relative": _clipped_log(relative, 0.002, 1),
        "factor": _clipped_log(during / usual / 2, 1, 15) * strain * ~is_often_zero,
        "fills": fullness.fillna(0) * strain,
        "is_slow": slowness * strain * ~clues["complains"],
        "event_sigmas": _clipped_log(clues["sigmas"] / 10, 0, 3) * ~is_metric,
        "vanishes": -_clipped_log(during / usual, 0.1, 1) * ~is_metric,
        "from_nothing": from_nothing,
        "size_from_nothing": _clipped_log(height / 100, 0.005, 10) * (from_nothing & ~is_error),
        "is_failure": (is_error_share & clues["worsens"]) | (clues["topic"] == "failed calls"),
        "is_error_count": is_error & ~is_error_share & clues["worsens"],
        "is_unnoticeable": -_clipped_log(seconds / _NOTICEABLE_SECONDS, 0.05, 1),
    }


def _whole(clues: pd.DataFrame) -> pd.Series:
    """1 or 100 for a KPI that is a share, and NaN for any other."""
    is_a_share = (clues["kind"] == "metric") & clues["name"].map(is_share).astype(bool)
    is_percent = clues["name"].str.contains("(?i)%|perc|pct") | (clues["largest"] > 1.001)
    return (1 + 99 * is_percent).where(is_a_share & (clues["largest"] <= 101))


def _seconds(clues: pd.DataFrame) -> pd.Series:
    """The seconds in one unit of a duration whose name states its unit. Otherwise NaN."""
    is_time = clues["topic"].isin(("latency", "own time", "steady waits", "erratic waits"))
    return clues["name"].where(is_time, "").map(seconds_in_unit).astype(float)


def _is_strain(clues: pd.DataFrame) -> pd.Series:
    return clues["rises"] & clues["worsens"] & clues["topic"].isin(_STRAINS)


def _of_course(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """How long and how steadily it lasts, and whether the series does the like at other times."""
    is_metric = clues["kind"] == "metric"
    is_log = clues["kind"] == "log"
    return {
        "readings": _clipped_log(_readings(clues) / 3, 0, 1.7) * ~is_log,
        "log_readings": _clipped_log(_readings(clues) / 3, 0, 1) * is_log,
        "recurrence": _clipped_log(clues["recurrence"] / 0.05, 0.5, 10) * is_metric,
        "precedent": _clipped_log(clues["precedent"] / 0.3, 0.3, 4) * is_metric,
        "holds": clues["holds"].clip(0, 0.7) - 0.7,
        "follows_load": clues["follows_load"] & ~clues["topic"].isin((*SERVICE, "traffic")),
    }


def _of_other_components(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """Whether the component stands out from the others, or points to one of them."""
    is_metric = clues["kind"] == "metric"
    has_peers = is_metric & (clues["peers"] >= _LEAST_PEERS)
    over_peer_swing = clues["height"].abs() / clues["peer_swing"]
    over_peer_level = (clues["usual"] + clues["height"]) / clues["peer_level"]
    # That callers suffer alike is no sign of a harmless change.
    is_passed_on = clues["topic"].isin(SERVICE)
    return {
        "over_peer_swing": _clipped_log(over_peer_swing, 0.1, 30) * has_peers,
        "over_peer_level": _clipped_log(over_peer_level, 0.1, 5) * (has_peers & _is_strain(clues)),
        "seldom_called": -_clipped_log(clues["requests"] / _ENOUGH_REQUESTS, 0.03, 1)
        * is_passed_on,
        "alike": pd.Series(np.log1p(clues["alike"])) * ~is_passed_on,
        "outdone": pd.Series(np.log1p(clues["outdone"])) * ~(is_passed_on & clues["has_edges"]),
        "commonplace": pd.Series(np.log1p(clues["at_other_times"])) * (clues["topic"] == "latency"),
        "one_of_many": _clipped_log(clues["of_its_topic"] / _FEW_SERIES, 1, 30)
        * (is_metric & ~is_passed_on),
        "complains": clues["complains"] & (clues["topic"] == "latency"),
        "is_hearsay": clues["is_hearsay"],
    }


def _of_description(clues: pd.DataFrame) -> dict[str, pd.Series]:
    """Whether the change is one that the system's reasons would cause."""
    is_metric = clues["kind"] == "metric"
    # Callers feel these whatever the description calls them.
    is_felt = clues["topic"].isin(SERVICE)
    is_hinted = clues["hinted"].astype(bool) & is_metric & (clues["topic"] != "latency")
    # A balance of packets is upset in either direction.
    is_harmful = clues["worsens"] | (clues["topic"] == "balance")
    return {
        "eases": ~clues["worsens"] & ~is_hinted,
        "is_named": is_hinted | ((clues["is_named"] | is_felt) & is_harmful),
        "is_slight": is_hinted & clues["is_slight"],
        "is_notable": is_hinted & clues["is_notable"] & (_readings(clues) > 1),
    }


def _readings(clues: pd.DataFrame) -> pd.Series:
    """A change that lasts to the end of the data would go on, and gets one more.

    Readings that are minutes apart each say more than those that follow at once.
    """
    is_metric = clues["kind"] == "metric"
    further = clues["readings"] + clues["is_ongoing"] - 1
    return 1 + further * clues["interval"].where(is_metric, 1) ** 0.5


def _clipped_log(values: pd.Series, low: float, high: float) -> pd.Series:
    """The logarithm of the values within these bounds. An unknown value gives 0."""
    logs = np.log(values.to_numpy(float).clip(low, high))
    return pd.Series(np.where(np.isnan(logs), 0, logs), values.index)
