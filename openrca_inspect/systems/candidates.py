"""Names that a description must offer, without which of them failed when."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Candidates:
    components: dict[str, str]
    """Each with its level."""
    reasons: frozenset[str]
