"""Clues from spans: calls that take longer on the way than usual, and whom they have in common."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from openrca_inspect.agents.detection.episodes import Episode, Signal, find_episodes
from openrca_inspect.agents.detection.plan import MINUTE, Plan, Source
from openrca_inspect.agents.detection.reading import Reader
from openrca_inspect.agents.detection.topology import Topology

_SPAN_PIECE = 5 * MINUTE
# A call is slow when its wait is twice the usual one, and longer by at least this.
_SLOW_MS = 40
_NOTABLE_SHARE = 0.15
# With less than this, a pair of hosts is judged by what is usual for all pairs.
_ENOUGH_MINUTES, _ENOUGH_CALLS = 15, 10
_STEADY_SHARE = 0.7
_MOST_SLOWDOWNS = 6
_NO_HOST = -1


@dataclass(frozen=True)
class Slowdown:
    """An episode of slow calls into and out of a component."""

    episode: Episode
    pattern: str
    """`steady` if nearly all calls lose about the same time, else `erratic`."""


def find_slowdowns(reader: Reader, plan: Plan, topology: Topology) -> list[Slowdown]:
    found: list[Slowdown] = []
    for source in plan.span_tables:
        hosts: dict[str, int] = {}
        pieces = reader.pieces(source, plan, whole_day=False, seconds_each=_SPAN_PIECE)
        if spans := [_compact(piece, source, hosts) for piece in pieces]:
            calls = _calls(_joined(spans))
            if len(calls):
                found += _blame(_judged(calls), hosts, topology, plan)
    return found


def _compact(piece: pa.Table, source: Source, hosts: dict[str, int]) -> dict[str, np.ndarray]:
    """Spans as numbers only, since an hour of them can be millions."""

    def hashed(role: str) -> np.ndarray:
        return pd.util.hash_array(piece[role].to_numpy(), categorize=False)

    def numbered(role: str) -> np.ndarray:
        codes, names = pd.factorize(piece[role].to_pandas())
        numbers = [hosts.setdefault(name, len(hosts)) if name else _NO_HOST for name in names]
        return np.array(numbers, np.int32)[codes]

    roles, trace = source.columns, np.zeros(len(piece), np.uint64)
    if "trace" in roles:
        codes, ids = pd.factorize(piece["trace"].to_pandas())
        # Tripled, so that a span whose id is that of its trace does not cancel out.
        trace = pd.util.hash_array(ids.to_numpy(), categorize=False)[codes] * np.uint64(3)
    failed = np.zeros(len(piece), bool)
    if "status" in roles:
        status = piece["status"].to_pandas().str.lower()
        failed = ~status.isin(["", *map(str.lower, source.succeeded)]).to_numpy()
    return {
        "id": hashed("id") ^ trace,
        "parent": hashed("parent") ^ trace,
        "minute": (piece["time"].to_numpy() // MINUTE).astype(np.int32),
        "ms": (piece["duration"].to_numpy() / source.units_per_ms).astype(np.float32),
        "host": numbered("component"),
        "callee": numbered("callee") if "callee" in roles else np.full(len(piece), _NO_HOST, "i4"),
        "failed": failed,
    }


def _joined(pieces: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each span once and ordered by id, whatever order the rows came in. Empties the pieces."""
    spans = {name: np.concatenate([each.pop(name) for each in pieces]) for name in [*pieces[0]]}
    order = np.argsort(spans["id"])
    ids = spans["id"][order]
    if (ids[1:] == ids[:-1]).any():
        order = np.lexsort((spans["parent"], -spans["ms"], spans["minute"], spans["id"]))
    is_kept = np.r_[True, ids[1:] != ids[:-1]]
    order = order[is_kept & np.isfinite(spans["ms"][order]) & (spans["host"][order] != _NO_HOST)]
    return {name: spans.pop(name)[order] for name in [*spans]}


def _calls(spans: dict[str, np.ndarray]) -> pd.DataFrame:
    """Each call between two hosts, with the time that the callee's own spans do not account for."""
    host, ms, count = spans["host"], spans["ms"], len(spans["id"])
    parents = pd.Index(spans["id"]).get_indexer(pd.Index(spans["parent"]))
    # Some tracers make a root span its own parent.
    child = np.flatnonzero((parents >= 0) & (parents != np.arange(count)))
    parent = parents[child]
    unaccounted = (ms - np.bincount(parent, ms[child], count)).clip(0)
    has_children = np.bincount(parent, minlength=count) > 0
    is_remote = host[child] != host[parent]
    child, parent = child[is_remote], parent[is_remote]
    # A database records no span, so all that is known of the call is the caller's.
    leaf = np.flatnonzero(~has_children & (spans["callee"] != _NO_HOST) & (spans["callee"] != host))
    caller = np.r_[parent, leaf]
    return pd.DataFrame(
        {
            "minute": spans["minute"][caller],
            "caller": host[caller],
            "callee": np.r_[host[child], spans["callee"][leaf]],
            "wait": np.r_[unaccounted[parent] / np.bincount(parent, minlength=1)[parent], ms[leaf]],
            # Only here: a failure spreads to every span above it, and would blame them all.
            "failed": np.r_[np.zeros(len(child), bool), spans["failed"][leaf]],
        }
    )


def _judged(calls: pd.DataFrame) -> pd.DataFrame:
    """Add `pair`, `lost` (the milliseconds beyond the pair's usual wait) and `slow`."""
    calls["pair"] = calls.groupby(["caller", "callee"]).ngroup()
    by_minute = calls.groupby(["pair", "minute"])["wait"].median()
    of_pair = by_minute.groupby("pair").agg(["median", "size"])
    overall = float(by_minute.quantile(0.25))
    usual_of_pair = of_pair["median"].mask(
        of_pair["size"] < _ENOUGH_MINUTES, of_pair["median"].clip(upper=overall)
    )
    usual = usual_of_pair.to_numpy()[calls["pair"]]
    calls["lost"] = calls.pop("wait") - usual
    is_late = calls["lost"] > np.maximum(_SLOW_MS, usual)
    calls["slow"] = is_late | calls.pop("failed")
    return calls


def _blame(
    calls: pd.DataFrame, hosts: dict[str, int], topology: Topology, plan: Plan
) -> Iterator[Slowdown]:
    """Name the component that best separates slow calls from the rest, set its aside, and repeat.

    Both ends of a slow call look slow. Only the faulty one is slow with all of its partners.
    """
    tally = calls.groupby(["pair", "caller", "callee", "minute"], as_index=False)["slow"].agg(
        ["size", "sum"]
    )
    minute, total = tally["minute"].to_numpy(), tally["size"].to_numpy()
    slow, pair = tally["sum"].to_numpy(copy=True), tally["pair"].to_numpy()
    suspects = _suspects(tally, hosts, topology)
    at = minute - minute.min()
    times = (minute.min() + np.arange(at.max() + 1, dtype=np.int64)) * MINUTE

    for _ in range(_MOST_SLOWDOWNS):
        options = []
        for name, touches in suspects.items():
            # The extra call keeps one slow call in a quiet minute from being a share of 1.
            shares = np.bincount(at, slow * touches) / (np.bincount(at, total * touches) + 1)
            signal = Signal(name, "share of calls that are slow", times, shares, 1, _NOTABLE_SHARE)
            for episode in find_episodes(signal, plan.since, plan.until):
                rows = touches & (times[at] >= episode.first) & (times[at] <= episode.last)
                options.append((round(_separation(rows, slow, total), 6), episode, rows))
        if not options:
            return
        _, episode, rows = max(options, key=lambda option: option[0])
        hit = np.bincount(pair, slow * rows) >= _NOTABLE_SHARE * np.bincount(pair, total * rows)
        yield Slowdown(episode, _pattern(calls, np.unique(pair[rows & hit[pair]]), episode))
        slow[rows] = 0


def _suspects(
    tally: pd.DataFrame, hosts: dict[str, int], topology: Topology
) -> dict[str, np.ndarray]:
    """Each host, service and node with the rows that cross its border. The first wins a tie."""
    found = []
    for name in {*hosts, *topology.members, *topology.guests}:
        inside = [hosts[each] for each in topology.within(name) if each in hosts]
        calls_out, is_called = (tally[end].isin(inside).to_numpy() for end in ("caller", "callee"))
        if (touches := calls_out != is_called).any():
            # Of two that cannot be told apart, suspect the smaller, then the one downstream.
            found.append(((len(topology.within(name)), calls_out.any(), name), touches))
    return {name: touches for (*_, name), touches in sorted(found, key=lambda each: each[0])}


def _separation(rows: np.ndarray, slow: np.ndarray, total: np.ndarray) -> float:
    """The correlation, over all calls, between being in these rows and being slow."""
    inside, is_slow, both = (part.sum() / total.sum() for part in (total[rows], slow, slow[rows]))
    spread = np.sqrt(inside * (1 - inside) * is_slow * (1 - is_slow))
    return float((both - inside * is_slow) / spread) if spread else 1.0


def _pattern(calls: pd.DataFrame, pairs: np.ndarray, episode: Episode) -> str:
    """Delay adds the same time to every call. Loss hits some, by a timeout that keeps doubling."""
    first, last = episode.first // MINUTE, episode.last // MINUTE
    # The fault covers only part of its first and last minute.
    margin = int(last - first >= 3)
    during = calls[calls["minute"].between(first + margin, last - margin)]
    during = during[during["pair"].isin(pairs)]
    lost_if_slow = during["lost"].where(during["slow"])
    of_pair = lost_if_slow.groupby(during["pair"])
    is_known = of_pair.transform("count") >= _ENOUGH_CALLS
    typical = of_pair.transform("median").where(is_known, lost_if_slow.median())
    is_steady = (lost_if_slow / typical).between(0.6, 1.6).mean() >= _STEADY_SHARE
    return "steady" if is_steady else "erratic"
