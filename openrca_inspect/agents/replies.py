"""Reading what rca_agent's controller and executor write."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from textwrap import dedent

from openrca_inspect.switches import yes_or_no

_OBJECT = re.compile(r'\{\s*+"')
# Each try can cross the whole reply.
_OBJECTS_TRIED = 50
_OPENING_FENCE = re.compile(r"(`{3,}+|^\s*+~{3,}+)[ \t]*+([\w+-]*+)[ \t]*+(.*)")
_PYTHON = re.compile(r"i?py(?:thon)?3?", re.IGNORECASE)


class MalformedStep(ValueError):
    """Its message tells the controller what was wrong."""


@dataclass(frozen=True)
class Step:
    completed: bool
    instruction: str


def read_step(reply: str) -> Step:
    """The first step in the reply, whatever fence or prose is around it."""
    problems = []
    for start in islice(_OBJECT.finditer(reply), _OBJECTS_TRIED):
        try:
            fields, _ = json.JSONDecoder(strict=False).raw_decode(reply, start.start())
            return _as_step({key.casefold(): value for key, value in fields.items()})
        except MalformedStep as error:
            problems.append(str(error))
        except (ValueError, RecursionError) as error:
            problems.append(f"its JSON is not valid ({error})")
    problems.append("it holds no JSON object" if reply.strip() else "it is empty")
    raise MalformedStep(problems[0])


def _as_step(fields: dict[str, object]) -> Step:
    completed = yes_or_no(fields.get("completed"))
    instruction = fields.get("instruction")
    if completed is None:
        raise MalformedStep('"completed" must be true or false')
    if completed:
        return Step(True, "")
    if not isinstance(instruction, str) or not instruction.strip():
        raise MalformedStep('"instruction" must be text that tells the executor what to do')
    # JSON can spell a lone surrogate, which no provider or log can take.
    return Step(False, instruction.strip().encode(errors="replace").decode())


def read_code(reply: str) -> str:
    """The reply's Python blocks in order, else its first unlabelled one, else all of it."""
    blocks = _fenced_blocks(reply)
    if not blocks:
        return _tidy(reply)
    labelled = [code for language, code in blocks if _PYTHON.fullmatch(language)]
    unlabelled = [code for language, code in blocks if not language and code]
    return "\n\n".join(labelled or unlabelled[:1]).strip()


def _fenced_blocks(reply: str) -> list[tuple[str, str]]:
    """Each block's language and text. A fence may share a line with text, or be left open."""
    blocks: list[tuple[str, list[str]]] = []
    fence = ""
    in_prose = False
    for line in re.split(r"\r?\n", reply):
        text = line
        if fence and _PYTHON.fullmatch(line.strip().removeprefix(fence)) and fence in line:
            # Fences do not nest, so the earlier one was only mentioned, or never closed.
            fence = ""
            if in_prose:
                blocks.pop()
        if not fence:
            opening = _OPENING_FENCE.search(line)
            if not opening:
                continue
            fence = opening[1].strip()
            text = opening[3]
            in_prose = bool(line[: opening.start()].strip())
            blocks.append((opening[2], []))
        if text.lstrip().startswith(fence):
            text = ""
            fence = ""
        elif text.rstrip().endswith(fence):
            text = text.rstrip().rstrip(fence[0])
            fence = ""
        blocks[-1][1].append(text)
    return [(language, _tidy("\n".join(lines))) for language, lines in blocks]


def _tidy(code: str) -> str:
    return dedent(code.replace("\r\n", "\n")).strip()


def read_final_answer(reply: str) -> str:
    """What the authors' agent hands to the scorer: from the first JSON fence to the last fence."""
    inside, closed, _ = reply.partition("```json\n")[2].rpartition("\n```")
    return inside.strip() if closed else reply
