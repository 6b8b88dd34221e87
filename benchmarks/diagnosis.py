"""A scripted diagnosis of a Bank case, as cells that run alike with and without the toolkit.

Each cell reads through `rows(table, start, end, columns)`, where times are Unix seconds.
"""

WITH_TOOLKIT = "rows = load"

# Each file is read once. With `usecols`, pandas would read on one thread.
WITH_CSV = """
read = {}
def rows(table, start, end, columns):
    kind = table.partition("_")[0]
    if table not in read:
        read[table] = pd.read_csv(f"{FOLDER}/{kind}/{table}.csv")
    frame, unit = read[table], 1000 if kind == "trace" else 1
    return frame.loc[frame.timestamp.between(start * unit, end * unit, inclusive="left"), columns]
"""

STEPS = [
    """
app = rows("metric_app", START, END, ["tc", "mrt"])
print(app.groupby("tc").mrt.max().nlargest(3).to_dict())
""",
    """
SERIES = ["cmdb_id", "kpi_name"]
day = rows("metric_container", MIDNIGHT, MIDNIGHT + 86400, [*SERIES, "value"])
limits = day.groupby(SERIES).value.quantile(0.95).rename("limit")
print(len(limits))
""",
    """
kpis = rows("metric_container", START, END, ["timestamp", *SERIES, "value"]).join(limits, on=SERIES)
high = kpis[(kpis.value > 1.5 * kpis.limit) & (kpis.limit > 0)]
counts = high.groupby(SERIES).size().nlargest(3)
print(counts.to_dict())
""",
    """
suspect, kpi = counts.index[0]
onset = int(high[(high.cmdb_id == suspect) & (high.kpi_name == kpi)].timestamp.min())
print(suspect, kpi, onset)
""",
    """
spans = rows("trace_span", START, END, ["cmdb_id", "duration"])
usual = spans.groupby("cmdb_id").duration.median()
print(len(spans), usual.to_dict())
""",
    """
during = rows("trace_span", onset, onset + 180, ["cmdb_id", "span_id", "parent_id", "duration"])
print((during.groupby("cmdb_id").duration.median() - usual).nlargest(3).to_dict())
""",
    """
calls = during.merge(during, left_on="parent_id", right_on="span_id", suffixes=("", "_above"))
waits = (calls.duration_above - calls.duration).groupby(calls.cmdb_id).median()
print(len(calls), waits.nlargest(3).to_dict())
""",
    """
lines = rows("log_service", START, END, ["cmdb_id", "value"])
print(lines.groupby("cmdb_id").size().to_dict())
""",
    """
alarming = lines[lines.value.str.contains("Full GC|Error|ERROR|503")]
print(alarming.groupby("cmdb_id").size().to_dict())
""",
    """
after = rows("metric_container", onset + 600, onset + 1200, [*SERIES, "value"])
print(suspect, after[(after.cmdb_id == suspect) & (after.kpi_name == kpi)].value.max())
""",
]
