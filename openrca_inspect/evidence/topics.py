"""The sorts of topic that a clue can have. `vocabulary` says which topic a KPI is of."""

DEAD = ("down", "silent")
ALERTS = ("alert", "mild alert")
STATES = (*DEAD, "restart", *ALERTS)
"""These are read by rule, in `states` and `silences`, and not compared with a series' noise."""
RESOURCES = ("cpu", "memory", "read", "write", "space", "disk", "restart", *DEAD)
"""What goes wrong in a component itself. Any other topic may be passed on from one it calls."""
SERVICE = ("latency", "errors")
"""What a component's callers feel, and pass on to theirs."""
FAILURES = ("errors", "failed calls", "error lines")
LASTING = (*DEAD, *SERVICE, *FAILURES, "restart", "cpu", "own time")
"""As long as a change of these lasts, so does the fault."""
UNSEARCHED = ("down", "restart", "bookkeeping")
"""KPIs in which no changes are sought."""
