"""What a task's arguments stand for: its systems, data folder, back end and prompt."""

from dataclasses import dataclass
from pathlib import Path

from openrca_inspect.agents.prompting import Workspace, name_offset, read_prompt, read_user_prompt
from openrca_inspect.backends.interface import Backend
from openrca_inspect.backends.registry import BACKENDS
from openrca_inspect.cases.cases import Case
from openrca_inspect.data.source import find_data_dir
from openrca_inspect.evaluation.arguments import Arguments, Names
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.platforms import refuse_native_windows
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.switches import parse_choice
from openrca_inspect.systems.description import System, as_list, select_systems
from openrca_inspect.systems.folders import SYSTEM_FILE
from openrca_inspect.systems.own_system import find_own_root, select_own_systems

OWN = "custom"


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


def read_options(family: str | None, arguments: Arguments) -> Options:
    """The options of a task that covers one family of systems, such as Market, all or OWN."""
    refuse_native_windows()
    data_dir = find_data_dir(arguments.data_dir, arguments.dataset, arguments.revision)
    if family == OWN:
        data_dir, systems = _own_systems(data_dir, arguments.systems)
    elif (data_dir / SYSTEM_FILE).exists():
        raise OpenRCAError(f"{data_dir} holds a {SYSTEM_FILE}. Run openrca_inspect/custom on it.")
    else:
        systems = _systems(family, arguments.systems, arguments.cloudbed)
    # The other days' files would show a training run the failures of the test cases.
    usual_telemetry = "day" if arguments.split == "train" else "system"
    if arguments.system_prompt is None:
        prompt_template = read_prompt("system")
    else:
        prompt_template = read_user_prompt(arguments.system_prompt)
    return Options(
        systems=systems,
        is_own=family == OWN,
        data_dir=data_dir,
        dataset=arguments.dataset,
        revision=arguments.revision,
        max_turns=arguments.max_turns,
        num_examples=arguments.num_examples,
        pilot=arguments.pilot,
        disguise=arguments.disguise,
        difficulties=as_list(arguments.difficulty),
        split=arguments.split,
        telemetry=arguments.telemetry or usual_telemetry,
        backend=BACKENDS[arguments.sandbox](arguments.sandbox_settings()),
        plots=arguments.plots and arguments.toolkit,
        prompt_template=prompt_template,
    )


def _own_systems(data_dir: Path, names: Names) -> tuple[Path, list[System]]:
    root = find_own_root(data_dir)
    if root is None:
        raise OpenRCAError(
            f"{data_dir} has no {SYSTEM_FILE}. Pass -T data_dir=DIR with the folder that has it, "
            "or draft one with `openrca queries DIR --draft --timezone ZONE`."
        )
    return root, select_own_systems(root, names)


def _systems(family: str | None, names: Names, cloudbed: object) -> list[System]:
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
