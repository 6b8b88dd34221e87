"""Names that a description must offer, without which of them failed when."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Candidates:
    components: dict[str, str] = field(default_factory=dict)
    """Each with its level."""
    reasons: dict[str, list[str]] = field(default_factory=dict)
    """Each with the levels that it applies to."""
