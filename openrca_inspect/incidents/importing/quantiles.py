"""A histogram's quantiles in each step, estimated from its buckets as histogram_quantile does."""

_SHARES = {":p50": 0.5, ":p90": 0.9, ":p99": 0.99}

# Prometheus has a series for each bucket. OTLP and native histograms have lists in each point,
# whose bounds may become coarser. A restart that shows in one bucket has happened to all.
_BUCKETS = """
SELECT head, file, time, since, bound, value, old_value, restarts FROM {steps} WHERE bound NOT NULL
UNION ALL
SELECT head, file, time, since, unnest(bounds), unnest(counts),
    unnest(CASE WHEN restarts OR bounds = old_bounds THEN old_counts ELSE list_transform(bounds,
        lambda b: coalesce(old_counts[len(list_filter(old_bounds, lambda x: x <= b))], 0)) END),
    restarts
FROM (
    SELECT * REPLACE (if(restarts, NULL, old_counts) AS old_counts) FROM {steps}
    WHERE bounds NOT NULL AND rise > 0 AND (restarts OR old_bounds NOT NULL))
"""
# A bucket holds at least what those below it do, though a scrape may catch them between updates.
_QUANTILES = """
WITH risen AS (
    SELECT head, file, time, since, bound,
        bool_or(restarts) OVER step AS has_restarted,
        if(has_restarted, max(value) OVER so_far, max(value - old_value) OVER so_far) AS rise,
        if(has_restarted, max(value) OVER step, max(value - old_value) OVER step) AS everything
    FROM ({buckets})
    WINDOW so_far AS (PARTITION BY head, time, since ORDER BY bound),
        step AS (PARTITION BY head, time, since ORDER BY bound
            ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
), estimated AS (
    SELECT head, time, max(file) AS file, {estimates}
    FROM risen WHERE everything > 0 GROUP BY head, time, since HAVING isinf(max(bound))
)
UNPIVOT estimated ON {suffixes} INTO NAME suffix VALUE value
"""
# In the last bucket it is the highest bound. The first begins at 0, unless it ends below that.
_ESTIMATE = """
CASE WHEN isinf({upper}) THEN {lower} WHEN {lower} IS NULL AND {upper} <= 0 THEN {upper}
    ELSE coalesce({lower}, 0) + ({upper} - coalesce({lower}, 0))
        * ({share} * max(everything) - {below}) / ({within} - {below}) END
"""


def quantile_rows(steps: str) -> str:
    """A query of head, time, file, suffix and value, from one of the steps that give a row."""
    estimates = []
    for suffix, share in _SHARES.items():
        reached = f"rise >= {share} * everything"
        estimate = _ESTIMATE.format(
            share=share,
            upper=f"min(bound) FILTER ({reached})",
            lower=f"max(bound) FILTER (NOT {reached})",
            within=f"min(rise) FILTER ({reached})",
            below=f"coalesce(max(rise) FILTER (NOT {reached}), 0)",
        )
        estimates.append(f'{estimate} AS "{suffix}"')
    return _QUANTILES.format(
        buckets=_BUCKETS.format(steps=steps),
        estimates=", ".join(estimates),
        suffixes=", ".join(f'"{suffix}"' for suffix in _SHARES),
    )
