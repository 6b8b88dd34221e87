"""Many changes to a TOML document at once. tomlkit reads a whole list or table anew for each."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import tomlkit
from tomlkit.items import Array, Table

_TOKEN = re.compile(r"""#.*|"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:[^"\\]|\\.)*"|'[^']*'|[\s\S]""")


def edited_list(names: Array, added: list[str], removed: Collection[str]) -> Any:
    """A list of strings, with its comments and lines as they were."""
    rest = iter(names)
    tokens: list[str] = []
    drops_comma = False
    last_name = None
    for token in _TOKEN.findall(names.as_string())[1:-1]:
        if token[0] in "\"'":
            drops_comma = next(rest) in removed
            if drops_comma:
                continue
            last_name = len(tokens)
        elif token == ",":
            if drops_comma:
                continue
            last_name = None
        elif token == " " and drops_comma and tokens[-1:] in ([], [" "]):
            continue
        tokens.append(token)
    if added and last_name is not None:
        tokens[last_name] += ","
    text = "".join(tokens)
    new = ", ".join(tomlkit.string(name).as_string() for name in added)
    if "\n" not in text:
        return tomlkit.value(f"[{f'{text.strip()} {new}'.strip(', ')}]")
    end = "\r\n" if "\r\n" in text else "\n"
    return tomlkit.value(f"[{text.rstrip()}{end}    {new},{end}]" if added else f"[{text}]")


def add_pairs(document: Any, key: str, pairs: Mapping[str, str]) -> None:
    """To a table at the top, which is made if need be."""
    table = document.setdefault(key, tomlkit.table())
    if not isinstance(table, Table) or table.is_super_table():
        # It is written within one line, or with dotted keys.
        table.update(pairs)
        return
    lines = [tomlkit.dumps({name: value}) for name, value in pairs.items()]
    document[key] = tomlkit.parse(f"[{key}]\n{''.join(lines)}{table.as_string()}")[key]
