"""A task's arguments, checked and normalised once. `-T` values arrive as any YAML type."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openrca_inspect.agents.prompting import Workspace, name_offset, read_prompt, read_user_prompt
from openrca_inspect.backends.interface import Backend
from openrca_inspect.backends.registry import BACKENDS, choose_backend
from openrca_inspect.backends.settings import (
    SandboxSettings,
    parse_data_dir,
    parse_memory,
    parse_positive,
)
from openrca_inspect.benchmark.cases import DIFFICULTIES, Case
from openrca_inspect.benchmark.splits import SPLITS
from openrca_inspect.data.source import DATASET, REVISION, find_data_dir
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.platforms import refuse_native_windows
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.switches import parse_choice, parse_switch, parse_whole_number
from openrca_inspect.systems.description import System, as_list, select_systems
from openrca_inspect.systems.folders import SYSTEM_FILE
from openrca_inspect.systems.own_system import find_own_root, select_own_systems

OWN = "custom"
_DIFFICULTY_NAMES = {"middle": ["medium"], "all": list(DIFFICULTIES)}


@dataclass(frozen=True)
class Options:
    systems: list[System]
    is_own: bool
    """Whether the systems are those of a user's system.toml."""
    data_dir: Path
    dataset: str
    revision: str
    max_turns: int
    num_examples: int
    pilot: int | None
    disguise: int | None
    difficulties: list[str]
    split: str
    telemetry: str
    backend: Backend
    prompt_template: str
    plots: bool

    def workspace(self, case: Case) -> Workspace:
        sandbox = self.backend.settings
        return Workspace(
            data_dir=self.backend.stated_data_dir,
            offset=name_offset(case.window_start),
            telemetry=self.telemetry,
            max_turns=self.max_turns,
            cell_timeout=sandbox.cell_timeout,
            memory_bytes=sandbox.memory_bytes,
            toolkit=sandbox.toolkit,
            plots=self.plots,
        )

    def scope(self, case: Case) -> Scope | None:
        """The telemetry that the case's sandbox sees."""
        if self.telemetry == "none":
            return None
        return Scope(case.system.name, case.day if self.telemetry == "day" else None)


def read_options(family: str | None, given: Mapping[str, Any]) -> Options:
    """The options of a task that covers one family of systems, such as Market, all or OWN."""
    refuse_native_windows()
    dataset, revision = str(given.get("dataset", DATASET)), str(given.get("revision", REVISION))
    data_dir = find_data_dir(_text(given["data_dir"]), dataset, revision)
    if family == OWN:
        data_dir, systems = _own_systems(data_dir, given["systems"])
    elif (data_dir / SYSTEM_FILE).exists():
        raise OpenRCAError(f"{data_dir} holds a {SYSTEM_FILE}. Run openrca_inspect/custom on it.")
    else:
        systems = _systems(family, given["systems"], given.get("cloudbed"))
    split = parse_choice("split", given["split"] or "all", SPLITS)
    # The other days' files would show a training run the failures of the test cases.
    usual = "day" if split == "train" else "system"
    telemetry = usual if given["telemetry"] is None else given["telemetry"]
    prompt_file, pilot, seed = given["system_prompt"], given["pilot"], given["disguise"]
    toolkit = parse_switch("toolkit", given["toolkit"])
    settings = SandboxSettings(
        kind=parse_choice("sandbox", given["sandbox"], list(BACKENDS)),
        base_image=str(given["docker_image"]),
        data_dir=parse_data_dir(given["sandbox_data_dir"]),
        memory_bytes=parse_memory(given["memory"]),
        cpus=parse_positive("cpus", given["cpus"]),
        cell_timeout=parse_positive("cell_timeout", given["cell_timeout"], unit="s"),
        toolkit=toolkit,
    )
    return Options(
        systems=systems,
        is_own=family == OWN,
        data_dir=data_dir,
        dataset=dataset,
        revision=revision,
        max_turns=parse_whole_number("max_turns", given["max_turns"], lowest=0),
        num_examples=parse_whole_number("num_examples", given["num_examples"], lowest=-1),
        pilot=None if pilot is None else parse_whole_number("pilot", pilot, lowest=1),
        disguise=None if seed is None else parse_whole_number("disguise", seed, lowest=0),
        difficulties=_difficulties(given["difficulty"]),
        split=split,
        telemetry=parse_choice("telemetry", telemetry, ("system", "day", "none")),
        backend=choose_backend(settings, given),
        plots=parse_switch("plots", given["plots"]) and toolkit,
        prompt_template=(
            read_prompt("system") if prompt_file is None else read_user_prompt(_text(prompt_file))
        ),
    )


def _text(value: object) -> str:
    """A path, which Inspect turns into a list if it holds a comma."""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value or "")


def _own_systems(data_dir: Path, names: Any) -> tuple[Path, list[System]]:
    root = find_own_root(data_dir)
    if root is None:
        raise OpenRCAError(
            f"{data_dir} has no {SYSTEM_FILE}. Pass -T data_dir=DIR with the folder that has it, "
            "or draft one with `openrca queries DIR --draft --timezone ZONE`."
        )
    return root, select_own_systems(root, names)


def _systems(family: str | None, names: Any, cloudbed: object) -> list[System]:
    offered = select_systems(family)
    chosen = offered if names is None or as_list(names) == ["all"] else select_systems(names)
    for system in chosen:
        if system not in offered:
            raise OpenRCAError(
                f"This task has only {family}. For {system.name}, run openrca_inspect/openrca."
            )
    if cloudbed is not None:
        numbers = {system.name: system.name.rpartition("-")[2] for system in offered}
        wanted = [
            parse_choice(
                "cloudbed", name.casefold().removeprefix("cloudbed-"), [*numbers.values(), "all"]
            )
            for name in as_list(cloudbed)
        ]
        chosen = [system for system in chosen if "all" in wanted or numbers[system.name] in wanted]
    return chosen


def _difficulties(given: object) -> list[str]:
    wanted = [
        difficulty
        for name in as_list(given or "all")
        for difficulty in _DIFFICULTY_NAMES.get(name.casefold())
        or [parse_choice("difficulty", name, DIFFICULTIES)]
    ]
    return [name for name in DIFFICULTIES if name in wanted]
