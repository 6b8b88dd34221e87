"""A conversation without tools that survives a full context window."""

from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageUser, ModelOutput

from openrca_inspect.agents.served.model import ServedModel, overflowed

BRIEF_CHARACTERS = 1_000


def shorten(text: str) -> str:
    """The start and end of a long text."""
    if len(text) <= BRIEF_CHARACTERS:
        return text
    tail = BRIEF_CHARACTERS // 4
    note = f"[{len(text) - BRIEF_CHARACTERS:,} characters are left out here to save room.]"
    return f"{text[: BRIEF_CHARACTERS - tail]}\n{note}\n{text[-tail:]}"


class Conversation:
    """The user and the model take turns. `messages` is the record, and is never shortened."""

    def __init__(self, model: ServedModel, messages: list[ChatMessage]) -> None:
        self.messages = messages
        self._model = model
        self._briefs: dict[int, ChatMessage] = {}
        self._brief_until = 0

    def say(self, request: str, material: str = "") -> None:
        """Add a user's turn. Its material can be shortened later, and its request cannot."""
        whole, brief = (f"{text}\n\n{request}".strip() for text in (material, shorten(material)))
        if len(brief) < len(whole):
            self._briefs[len(self.messages)] = ChatMessageUser(content=brief)
        self.messages.append(ChatMessageUser(content=whole))

    async def generate(self) -> ModelOutput:
        """The model's reply, not yet in the record. It overflows only if nothing is left to cut."""
        output = await self._model.reply(self.view())
        # The newest turn is cut last, since the model has not read it yet.
        for until in (len(self.messages) - 1, len(self.messages)):
            if overflowed(output) and any(self._brief_until <= at < until for at in self._briefs):
                self._brief_until = until
                transcript().info("The context is full, so long turns are cut.", source="openrca")
                output = await self._model.reply(self.view())
        return output

    def record(self, output: ModelOutput) -> None:
        message = output.message
        text = message.text
        if message.tool_calls:
            # Providers refuse a history with an unanswered tool call.
            message = ChatMessageAssistant(content=message.content, model=message.model)
        if len(brief := shorten(text)) < len(text):
            self._briefs[len(self.messages)] = ChatMessageAssistant(content=brief)
        self.messages.append(message)

    def view(self) -> list[ChatMessage]:
        return [
            self._briefs.get(at, message) if at < self._brief_until else message
            for at, message in enumerate(self.messages)
        ]
