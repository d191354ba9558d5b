"""Libraries that only some jobs need."""

from importlib import import_module
from typing import Any

from plancritic.errors import PlancriticError


def import_extra(module: str, extra: str, needed_by: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise PlancriticError(
            f"{needed_by} needs {module}. Install it with: pip install 'plancritic[{extra}]'"
        ) from error
