"""The model's three tools. Their docstrings are what the model reads."""

import re

from inspect_ai.tool import (
    Tool,
    ToolCall,
    ToolCallContent,
    ToolCallView,
    ToolCallViewer,
    ToolResult,
    tool,
)

from openrca_inspect.backends.calls import call_kernel, fence_for


def _as_code(language: str, argument: str) -> ToolCallViewer:
    def view(call: ToolCall) -> ToolCallView:
        fence = fence_for(str(call.arguments.get(argument, "")))
        # Inspect fills in the placeholder once, so braces in the code stay as they are.
        content = f"{fence}{language}\n{{{{{argument}}}}}\n{fence}\n"
        return ToolCallView(
            call=ToolCallContent(title=language, format="markdown", content=content)
        )

    return view


@tool(viewer=_as_code("python", "code"))
def python() -> Tool:
    """A persistent Python session in the sample's sandbox."""

    async def execute(code: str) -> ToolResult:
        """Run Python in a session that keeps its variables from one call to the next.

        Returns what the code prints and the value of its last expression. Of output over
        14,000 bytes, only the start and end are returned. Tables are shown tab-separated, and of
        one with over 500 rows only 20. Already defined: pd, np, pytz, os, json, re, datetime
        (the class), timedelta and DATA_DIR. There is no network.

        Args:
            code: The code to run.
        """
        return await call_kernel("python", code)

    return execute


@tool(viewer=_as_code("bash", "command"))
def bash() -> Tool:
    """A shell command in the sample's sandbox."""

    async def execute(command: str) -> ToolResult:
        """Run a command in a new bash shell, where $DATA_DIR is the data folder.

        Returns its output, and its exit code unless that is 0.

        Args:
            command: The command to run.
        """
        return await call_kernel("bash", command)

    return execute


@tool
def list_directory() -> Tool:
    """A listing of a folder of telemetry."""

    async def execute(path: str = ".") -> ToolResult:
        """List the names and sizes of what a folder within DATA_DIR holds.

        Args:
            path: The folder, absolute or relative to DATA_DIR.
        """
        return await call_kernel("list_directory", re.sub(r"^\$?\{?DATA_DIR\b\}?", ".", path))

    return execute


def telemetry_tools() -> list[Tool]:
    """All three tools, for an agent of your own."""
    return [python(), bash(), list_directory()]
