"""The OpenRCA benchmark as an Inspect AI task package."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openrca_inspect.errors import OpenRCAError
    from openrca_inspect.scoring.grading import Grade, grade

# Loaded on first use: the kernel and the pull live in this package and must not import Inspect.
_MODULE_OF = {
    "Grade": "scoring.grading",
    "OpenRCAError": "errors",
    "grade": "scoring.grading",
}

__all__ = ["Grade", "OpenRCAError", "grade"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
