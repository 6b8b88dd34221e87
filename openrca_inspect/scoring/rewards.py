"""The one number that a trainer gets for an answer."""

from openrca_inspect.switches import parse_choice

REWARDS = ("official", "strict")


def parse_reward(value: object) -> str:
    return parse_choice("reward", value, REWARDS)


def reward_for(official_score: float, reward: str) -> float:
    """The strict reward gives nothing for an answer that is partly right."""
    return float(official_score == 1) if reward == "strict" else official_score
