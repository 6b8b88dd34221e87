"""What an environment tells its trainer before the first episode."""

from openrca_inspect.cases.splits import has_split, side_of
from openrca_inspect.evaluation.preparation import Run
from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.systems.folders import SYSTEM_FILE


def announcement(run: Run, reward: str, blind_rewards: dict[str, dict[str, float]]) -> str:
    lines = [
        _cases_served(run),
        f"The reward is the {reward} score. With no telemetry, guessing earns these means:",
    ]
    for kind, means in blind_rewards.items():
        figures = ", ".join(f"{strategy} {mean:.2f}" for strategy, mean in means.items())
        lines.append(f'  reward="{kind}": {figures}')
    return "\n".join(lines)


def _cases_served(run: Run) -> str:
    serving = f"Serving {counted(len(run.cases), 'case')}"
    split = run.options.split
    if split == "train":
        return f'{serving} of the train split. For held-out cases, pass split="test".'
    if not has_split(run.options.systems):
        return f"{serving}. None is held out, as {SYSTEM_FILE} names no test_days."
    advice = 'To train, pass split="train".'
    if split == "test":
        return f"{serving} of the test split. {advice}"
    tests = sum(side_of(case) == "test" for case in run.cases.values())
    return f"{serving}, {tests} of them from the test split. {advice}"
