"""A conversation without tools that survives a full context window."""

from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageUser, ModelOutput

from openrca_inspect.agents.served.model import ServedModel
from openrca_inspect.agents.shortening import Cuts, Histories, ask_until_it_fits, shorten


class Conversation:
    """The user and the model take turns. `messages` is the record, and is never shortened."""

    def __init__(self, model: ServedModel, messages: list[ChatMessage]) -> None:
        self.messages = messages
        self._model = model
        self._cuts = Cuts()

    def say(self, request: str, material: str = "") -> None:
        """Add a user's turn. Its material can be shortened later, and its request cannot."""
        whole = ChatMessageUser(content=f"{material}\n\n{request}".strip())
        brief = ChatMessageUser(content=f"{shorten(material)}\n\n{request}".strip())
        self._append(whole, brief)

    async def generate(self) -> ModelOutput:
        """The model's reply, not yet in the record. It overflows only if nothing is left to cut."""
        return await ask_until_it_fits(self._model.reply, self._histories())

    def record(self, output: ModelOutput) -> None:
        message = output.message
        if message.tool_calls:
            # Providers refuse a history with an unanswered tool call.
            message = ChatMessageAssistant(content=message.content, model=message.model)
        self._append(message, ChatMessageAssistant(content=shorten(message.text)))

    def view(self) -> list[ChatMessage]:
        return self._cuts.apply(self.messages)

    def _append(self, whole: ChatMessage, brief: ChatMessage) -> None:
        self._cuts.offer_brief(len(self.messages), brief)
        self.messages.append(whole)

    async def _histories(self) -> Histories:
        yield self.view()
        # The newest turn is cut last, since the model has not read it yet.
        for until in (len(self.messages) - 1, len(self.messages)):
            if self._cuts.shorten(self.messages, range(until)):
                transcript().info("The context is full, so long turns are cut.", source="openrca")
                yield self.view()
