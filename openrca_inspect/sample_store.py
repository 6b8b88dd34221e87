"""What a sample's set-up, tools, agent and scorer share. Inspect keeps it in the log."""

from typing import Any, Literal

from inspect_ai.util import StoreModel
from pydantic import Field

from openrca_inspect.cases.criteria import Element

ForcedBy = Literal["turns", "tokens", "cost", "time", "messages", "context", "empty_replies"]
FORCED_BECAUSE: dict[ForcedBy, str] = {
    "turns": "Its turns ran out",
    "tokens": "Its token limit was near",
    "cost": "Its cost limit was near",
    "time": "Its time limit was near",
    "messages": "Its message limit was near",
    "context": "Its context was full",
    "empty_replies": "Its replies kept coming with no text and no tool call",
}


class OpenRCA(StoreModel):
    """The sample's settings and events. Its keys in a log start with `OpenRCA:`."""

    backend: str = "docker"
    client: list[str] = Field(default_factory=list)
    """The command that passes one call to the sandbox's kernel."""
    case_id: str = ""
    """Not always the sample's id, which a trainer may have changed."""
    system: str = ""
    host_data_dir: str = ""
    """The folder of questions and labels, which the sandbox does not see."""
    description: dict[str, Any] | None = None
    """That of a user's own system, or of a disguised one."""
    data_dir: str = ""
    offset: str = ""
    cell_timeout: float = 0
    max_turns: int = 0
    memory_bytes: int = 0
    telemetry: str = ""
    toolkit: bool = False
    plots: bool = False
    libraries: dict[str, str] = Field(default_factory=dict)
    """The versions of Python and of the analysis libraries in the sandbox."""
    absent_tables: list[str] = Field(default_factory=list)
    """The paths of the description's tables that the case's day lacks."""
    own_prompt: str = ""
    """The user's `system_prompt` file, with its placeholders. Empty for the built-in prompt."""
    failures: int = 0
    asked: list[Element] = Field(default_factory=list)
    """What the question states: how many failures there are, and what to name of each."""

    setup_pending: bool = False
    """True from the start of set-up until the sandbox is known to work."""
    cell_succeeded: bool = True
    """Whether the latest Python cell ran to its end."""
    forced_answer: bool = False
    """The agent had to stop its work, and was asked for its answer."""
    forced_by: ForcedBy = "turns"
    """What it had run out of, if so."""
    figures_shown: int = 0
    served_reads: int = 0
    """How many calls of `pd.read_csv` the CSV cache answered."""
    model_events: dict[str, int] = Field(default_factory=dict)
    """How often each of empty_reply, tool_call_as_text, no_choices and so on happened."""
    kernel_events: dict[str, int] = Field(default_factory=dict)
    """How often each of timeout, restart, out_of_memory, crash, exit and so on happened."""
