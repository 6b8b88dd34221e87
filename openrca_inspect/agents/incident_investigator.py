"""The investigator on a user's own incident, which has no question, label or sandbox."""

from datetime import datetime

from inspect_ai.agent import AgentState
from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser, ModelOutput
from inspect_ai.util import store_as

from openrca_inspect.agents.investigator import look_up_tools
from openrca_inspect.agents.prompting import fill, name_offset, read_prompt
from openrca_inspect.agents.tool_loop import run_tool_loop
from openrca_inspect.evidence.cards import cards
from openrca_inspect.evidence.diagnosis import Diagnosis
from openrca_inspect.evidence.lookups import LookUp, all_components, look_up
from openrca_inspect.evidence.opinion import Source
from openrca_inspect.evidence.plain_text import fitted
from openrca_inspect.sample_store import OpenRCA

MAX_TURNS = 10
_LIST_ROOM = 1_500


class Investigation:
    """One conversation. `sources` holds all the evidence that the model has been given."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis = diagnosis
        self._cards = cards(diagnosis)
        self._lists = _lists(diagnosis)
        self.sources = [*_card_sources(self._cards, diagnosis), *self._lists]
        self.look_ups = 0

    async def run(self) -> ModelOutput:
        """The model's last reply. It must be called within a sample of an eval."""
        store_as(OpenRCA).max_turns = MAX_TURNS
        state = AgentState(messages=self._opening())
        state = await run_tool_loop(state, look_up_tools(self._look_up), warned=set())
        return state.output

    async def _look_up(self, topic: str, component: str, detail: str) -> LookUp:
        found = look_up(self._diagnosis, topic, component, detail)
        self.look_ups += 1
        if not found.is_unclear:
            self.sources.append(Source(found.title, found.text))
        return found

    def _opening(self) -> list[ChatMessage]:
        start = self._diagnosis.start
        values = {
            "max_turns": str(MAX_TURNS),
            "offset": name_offset(start),
            "timezone": str(start.tzinfo),
            "start": f"{start:%Y-%m-%d %H:%M:%S}",
            "end": f"{self._diagnosis.end:%Y-%m-%d %H:%M:%S}",
            "method": read_prompt("investigator/method"),
        }
        values["telemetry"] = fill(read_prompt("investigator/telemetry"), values)
        blocks = [*self._lists, Source("the evidence cards", self._cards)]
        values["material"] = "\n\n".join(
            f"# {name.capitalize()}\n\n```text\n{text}\n```" for name, text in blocks
        )
        return [
            ChatMessageSystem(content=fill(read_prompt("investigator/incident"), values)),
            ChatMessageUser(content=fill(read_prompt("investigator/incident_question"), values)),
        ]


def _card_sources(text: str, diagnosis: Diagnosis) -> list[Source]:
    """A card's sentences need not name their component, so each card is a source of its own."""
    sources = []
    for place, card in enumerate(text.split("\n\n"), 1):
        is_a_suspects = place <= len(diagnosis.suspects) and card.startswith(f"{place}. ")
        if is_a_suspects:
            name = f"the engine's card for {diagnosis.suspects[place - 1].component}"
        else:
            name = "the engine's remarks"
        sources.append(Source(name, card))
    return sources


def _lists(diagnosis: Diagnosis) -> list[Source]:
    """What a benchmark's prompt would say of the system. If it is cut, the suspects' part stays."""
    telemetry = diagnosis.telemetry
    suspects = [suspect.component for suspect in diagnosis.suspects]
    components = list(dict.fromkeys([*suspects, *all_components(diagnosis)]))
    place_of = {name: place for place, name in enumerate(components)}
    last = len(components)

    callees_of: dict[str, list[str]] = {}
    for edge in sorted(telemetry.dependencies, key=lambda edge: place_of.get(edge.caller, last)):
        callees_of.setdefault(edge.caller, []).append(edge.callee)
    calls = [f"{caller} calls {', '.join(callees)}" for caller, callees in callees_of.items()]

    events = []
    for event in sorted(diagnosis.events, key=lambda event: place_of.get(event.component, last)):
        time = datetime.fromtimestamp(event.time, diagnosis.start.tzinfo)
        events.append(f"{time:%H:%M:%S} {event.kind} {event.component}: {event.text}")

    lists = {"the components": components, "the known calls": calls, "the events": events}
    return [Source(name, fitted(lines, _LIST_ROOM)) for name, lines in lists.items() if lines]
