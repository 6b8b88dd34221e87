"""A seeded generator of data sets in OpenRCA's layout.

`generate` chooses the failures (`failures`) and writes each day (`tables`). A `Day` unfolds its
failures into faults (`faults`), which `series`, `traces`, `logs` and `services` turn into rows.
What differs between systems is in `profiles/`, and what differs between `clean` and `real` is in
`realism`.
"""

from openrca_inspect.synth.generate import Generated, Summary, synthesize

__all__ = ["Generated", "Summary", "synthesize"]
