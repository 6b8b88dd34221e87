"""Taking a model's reasoning out of its replies' text, so that it is never scored or obeyed."""

from inspect_ai.model import ContentReasoning, ContentText, ModelOutput

from openrca_inspect.scoring.reasoning import split_reasoning, starts_in_reasoning


class ReasoningReader:
    """Reads the replies of one conversation, and learns from them how the model reasons."""

    def __init__(self) -> None:
        self._template_opens_reasoning = False

    def set_apart(self, output: ModelOutput) -> bool:
        """Move reasoning from the text to a part of its own, and say whether there was any."""
        message = output.message
        reasoning, text = split_reasoning(message.text)
        self._template_opens_reasoning |= starts_in_reasoning(message.text)
        if text == message.text:
            if not (self._template_opens_reasoning and output.stop_reason == "max_tokens"):
                return False
            # The length limit came before the closing tag, so all of the text is reasoning.
            reasoning = text
            text = ""
        others = [part for part in message.content_list if part.type != "text"]
        message.content = [*others, ContentReasoning(reasoning=reasoning), ContentText(text=text)]
        output.completion = text
        return True
