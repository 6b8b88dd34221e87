"""A reply in the making, and the worker's part of it."""

import socket
from dataclasses import dataclass, field

from openrca_inspect.runtime.kernel.gauge import GAUGE
from openrca_inspect.runtime.kernel.output import Output
from openrca_inspect.runtime.protocol import Event, Message, Reply, Status


@dataclass(frozen=True)
class Report(Message):
    """What the worker tells the server once it has started, and after each cell."""

    names: list[str]
    """The variables that a restart would lose."""
    images: list[str] = field(default_factory=list)
    succeeded: bool = False
    exiting: bool = False
    output_restored: bool = False
    folder_lost: str = ""
    """The folder that an earlier cell had moved to, if it has been deleted."""
    exception: str = ""
    """The name of the class of what was raised."""
    answer: str = ""
    """What an engine call returned."""
    served_reads: int = 0

    def __post_init__(self) -> None:
        # A cell runs in the worker, so it can write anything in a report's place.
        texts = [self.folder_lost, self.exception, self.answer, *self.names, *self.images]
        has_lists = isinstance(self.names, list) and isinstance(self.images, list)
        has_texts = all(isinstance(text, str) for text in texts)
        if not (has_lists and has_texts and isinstance(self.served_reads, int)):
            raise TypeError("a field has the wrong type")


@dataclass
class Draft:
    """It is begun when the last reply is sent, so it also gathers what happens between calls."""

    output: Output = field(default_factory=Output)
    notes: list[str] = field(default_factory=list)
    events: set[Event] = field(default_factory=set)
    images: list[str] = field(default_factory=list)
    refusal: str = ""
    fault: str = ""
    machine_killed: bool = False
    succeeded: bool = False
    libraries: dict[str, str] = field(default_factory=dict)
    status: Status = "ok"
    exception: str = ""
    answer: str = ""
    served_reads: int = 0

    def tell(self, note: str, *events: Event) -> None:
        """Add a note for the model, and events for the log to count."""
        if note not in self.notes:
            self.notes.append(note)
        self.events.update(events)

    def finish(self) -> Reply:
        lines = [self.output.text().rstrip("\n"), *(f"[{note}]" for note in self.notes)]
        # A note can name a variable or a folder, and no tokenizer or log takes a lone surrogate.
        text = "\n".join(filter(None, lines)).encode(errors="backslashreplace").decode()
        return Reply(
            text=text,
            images=self.images,
            events=sorted(self.events),
            refusal=self.refusal,
            fault=self.fault,
            succeeded=self.succeeded,
            libraries=self.libraries,
            machine_killed=self.machine_killed,
            held_bytes=GAUGE.held_bytes,
            peak_bytes=GAUGE.peak_bytes,
            free_bytes=GAUGE.free_bytes,
            hostname=socket.gethostname(),
            status="refused" if self.refusal else self.status,
            exception=self.exception if self.status == "exception" else "",
            answer=self.answer,
            served_reads=self.served_reads,
        )
