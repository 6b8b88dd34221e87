"""A histogram's quantiles in each step, estimated from its buckets as histogram_quantile does."""

_SHARES = {":p50": 0.5, ":p90": 0.9, ":p99": 0.99}

# Prometheus has a series for each bucket. A restart that shows in one has happened to all. Each
# holds at least what those below it do, though a scrape may catch them between updates.
_OF_SERIES = """
SELECT head, time, max(file) AS file, {estimates}
FROM (
    SELECT head, file, time, since, bound, bool_or(restarts) OVER step AS has_restarted,
        if(has_restarted, max(value) OVER so_far, max(value - old_value) OVER so_far) AS rise,
        if(has_restarted, max(value) OVER step, max(value - old_value) OVER step) AS everything
    FROM {steps} WHERE bound NOT NULL
    WINDOW so_far AS (PARTITION BY head, time, since ORDER BY bound),
        step AS (PARTITION BY head, time, since ORDER BY bound
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING))
WHERE everything > 0 GROUP BY head, time, since, everything HAVING isinf(max(bound))
"""
# OTLP and native histograms have lists in each point, whose bounds may change as values come.
_OF_LISTS = """
WITH risen AS (
    SELECT head, time, file, bounds, CASE WHEN restarts THEN counts
        WHEN bounds = old_bounds THEN list_transform(counts, lambda n, i: n - old_counts[i])
        ELSE list_transform(counts, lambda n, i: n - coalesce(
            old_counts[len(list_filter(old_bounds, lambda old: old <= bounds[i]))], 0)) END AS rises
    FROM {steps} WHERE bounds NOT NULL AND rise > 0 AND (restarts OR old_bounds NOT NULL))
SELECT head, time, file, {estimates}
FROM (SELECT *, {places} FROM (SELECT *, rises[-1] AS everything FROM risen))
"""
# In the last bucket it is the highest bound. The first begins at 0, unless it ends below that.
_ESTIMATE = """
CASE WHEN isinf({upper}) THEN {lower} WHEN {lower} IS NULL AND {upper} <= 0 THEN {upper}
    ELSE coalesce({lower}, 0) + ({upper} - coalesce({lower}, 0))
        * ({share} * everything - coalesce({below}, 0)) / ({within} - coalesce({below}, 0))
END AS "{suffix}"
"""


def quantile_rows(steps: str) -> str:
    """A query of head, time, file, suffix and value, from one of the steps that give a row."""
    of_series, of_lists, places = [], [], []
    for suffix, share in _SHARES.items():
        reached, place = f"rise >= {share} * everything", f'"place{suffix}"'
        of_series.append(
            _ESTIMATE.format(
                suffix=suffix,
                share=share,
                upper=f"min(bound) FILTER ({reached})",
                lower=f"max(bound) FILTER (NOT {reached})",
                within=f"min(rise) FILTER ({reached})",
                below=f"max(rise) FILTER (NOT {reached})",
            )
        )
        places.append(f"list_position(list_transform(rises, lambda rise: {reached}), true) {place}")
        of_lists.append(
            _ESTIMATE.format(
                suffix=suffix,
                share=share,
                upper=f"bounds[{place}]",
                lower=f"bounds[{place} - 1]",
                within=f"rises[{place}]",
                below=f"rises[{place} - 1]",
            )
        )
    series = _OF_SERIES.format(steps=steps, estimates=", ".join(of_series))
    lists = _OF_LISTS.format(steps=steps, estimates=", ".join(of_lists), places=", ".join(places))
    suffixes = ", ".join(f'"{suffix}"' for suffix in _SHARES)
    return f"UNPIVOT ({series} UNION ALL ({lists})) ON {suffixes} INTO NAME suffix VALUE value"
