"""The detector's analysis, which runs in the sandbox.

The solver joins these modules into one cell for the `python` tool. So they may import only each
other (as `from ... import name`), the standard library, pandas, NumPy and PyArrow, and no two may
define the same top-level name.
"""

MODULES = (
    "plan",
    "reading",
    "episodes",
    "topology",
    "metrics",
    "calls",
    "findings",
    "ranking",
    "evidence",
    "investigation",
)
"""Each comes after those that it imports."""
