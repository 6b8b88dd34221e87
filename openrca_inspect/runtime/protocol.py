"""What the host and the image say to each other. Each message is one line of JSON.

Add a field with a default, and change none, so that either side can read another version's.
"""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Self

CLIENT = ("python3", "-IS", "/opt/openrca/openrca_inspect/runtime/kernel/client.py", "@openrca")
"""In a container, takes a `Call` on standard input and prints its `Reply`."""
STREAMS = "-"
"""As the server's address, or as one more argument of the client: many calls on standard input.

Each is a line of its id, a space and the `Call`. The answer is a line of the id and the `Reply`,
after a line break of its own, since the model's code can write there too. An empty line is the end.
"""
INVENTORY = ("python3", "-Pm", "openrca_inspect.runtime.kernel.inventory")
"""In a pod, prints its `Inventory`."""

LIBRARIES = ("pandas", "numpy", "pyarrow", "scipy", "scikit-learn", "statsmodels", "polars")
"""A prompt names those that the sandbox has. The image has the first five."""

START_SECONDS = 120
INTERRUPT_SECONDS = 5
OVERTIME_SECONDS = 2 * START_SECONDS + 4 * INTERRUPT_SECONDS
"""How long after a call's timeout a working kernel may still reply."""

MAX_FIGURES_PER_CELL = 4
# Every figure is sent again with each later turn, and providers limit a request's size.
MAX_FIGURES = 20

ToolName = Literal["python", "bash", "list_directory", "check", "engine"]
Status = Literal[
    "ok",
    # A cell raised.
    "exception",
    # A command's exit code was not 0.
    "failed",
    # A command printed nothing and exited with 1, as grep does when it finds nothing.
    "found_nothing",
    "timeout",
    "out_of_memory",
    # Python died during the cell, or a signal ended the command.
    "crash",
    "refused",
]
Event = Literal[
    "timeout",
    "restart",
    "exit",
    "crash",
    "out_of_memory",
    "too_many_processes",
    "disk_full",
    "output_restored",
    "folder_restored",
]


@dataclass(frozen=True)
class Message:
    def encode(self) -> str:
        # A pod's output ends at a marker in angle brackets, which a cell could print.
        return json.dumps(asdict(self)).replace("<", r"\u003c")

    @classmethod
    def decode(cls, text: str | bytes | bytearray) -> Self:
        """Raises ValueError if the text is not a whole message of this kind."""
        try:
            given = json.loads(text)
            return cls(**{key.name: given[key.name] for key in fields(cls) if key.name in given})
        except (TypeError, RecursionError) as error:
            raise ValueError(f"This is no {cls.__name__}: {error}") from None


@dataclass(frozen=True)
class Call(Message):
    id: str
    """A call that is sent again under the same id is answered, but not run again."""
    tool: ToolName
    text: str
    """The code, command or path. For `check`, a JSON object of each file's expected size.

    For `engine`, an `EngineCall`.
    """
    timeout: float
    waits: bool = True
    """Whether a `check` waits until Python has started."""


@dataclass(frozen=True)
class EngineCall(Message):
    """A function for the Python session to call, in the package that the model cannot import."""

    engine_folder: str
    """Where that package is. Nothing in the sandbox tells, so only the host can make this call."""
    function: str
    """As `module:name`. It takes the plan as JSON and the arguments, and returns JSON."""
    system_folder: str
    """The system's telemetry, within the data folder."""
    plan: dict[str, Any]
    """Without its folders, which only the sandbox knows."""
    arguments: dict[str, str]


@dataclass(frozen=True)
class Reply(Message):
    text: str
    """What the call printed, and then our notes in square brackets."""
    images: list[str] = field(default_factory=list)
    """PNG files in Base64."""
    events: list[Event] = field(default_factory=list)
    refusal: str = ""
    """Why the call was not carried out, if that is the caller's mistake."""
    fault: str = ""
    """What went wrong, if that is our fault or the machine's."""
    succeeded: bool = False
    """Whether a cell ran to its end."""
    libraries: dict[str, str] = field(default_factory=dict)
    """For `check`, the versions of Python and of the analysis libraries that it can import."""
    machine_killed: bool = False
    """Whether the fault is a kill from outside, as when the machine's memory ran out."""
    held_bytes: int = 0
    """The memory that the sandbox holds now, without cached files. 0 if that is not known."""
    peak_bytes: int = 0
    """The most that it has held."""
    free_bytes: int = 0
    """The memory that the machine could still give. 0 if that is not known."""
    hostname: str = ""
    status: Status = "ok"
    exception: str = ""
    """The name of its class, if the status is `exception`."""
    answer: str = ""
    """For `engine`, the JSON that the function returned."""
    served_reads: int = 0
    """How many of a cell's calls of `pd.read_csv` the CSV cache answered."""


@dataclass(frozen=True)
class Inventory(Message):
    """What a pod really has. The host cannot see a cluster's volume, image or network."""

    code: str
    """The image's `code_id`."""
    has_network: bool
    has_token: bool
    sizes: dict[str, int]
    """Of the files in the data folder."""
    summaries: dict[str, dict[str, Any]]
    """The columnar copy's JSON files, by path."""
