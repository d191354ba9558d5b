"""Users' own parts, named as `module:name` or `file.py:name`."""

import inspect
import os
import re
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from plancritic.errors import PlancriticError

_NAME = re.compile(r"(.+\.py|\w[\w.]*):[\w.<>]+")


def is_code(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not os.path.exists(name)


def name_of(part: object) -> str:
    named: Any = part if hasattr(part, "__qualname__") else type(part)
    return f"{named.__module__}:{named.__qualname__}"


def import_part(name: str, role: str) -> Any:
    """A module is looked for among the installed ones, and then in the current folder."""
    module, _, attribute = name.rpartition(":")
    file = Path(os.path.expanduser(module)).absolute() if module.endswith(".py") else None
    module, folder = (file.stem, file.parent) if file else (module, Path.cwd())
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        raise PlancriticError(f"Cannot load the {role} '{name}': there is no module '{error.name}'.") from error
    if file and Path(found.__file__ or "").resolve() != file.resolve():
        raise PlancriticError(f"Cannot load the {role} '{name}': another module is called '{module}'. Rename yours.")
    try:
        return reduce(getattr, attribute.split("."), found)
    except AttributeError as error:
        raise PlancriticError(f"Cannot load the {role} '{name}': '{module}' has no '{attribute}'.") from error


def can_call(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except TypeError:
        return False
    except ValueError:  # Compiled functions may show no signature.
        pass
    return True


def made(maker: Any, name: str, role: str) -> Any:
    """What a class or a function gives when it is called with nothing."""
    if inspect.isabstract(maker):
        raise PlancriticError(f"The {role} '{name}' lacks the method {min(maker.__abstractmethods__)}.")
    if not can_call(maker, 0):
        raise PlancriticError(f"The {role} '{name}' cannot be made without arguments. Name an instance of it instead.")
    return maker()


def stored_name(name: str, holds_code: bool, holder: str, role: str) -> str:
    """A name from a file that may be anyone's. Only the user may ask for code to be imported."""
    if holds_code:
        raise PlancriticError(
            f"{holder} was made with the {role} '{name}', which is Python code. To run that, name it with --{role}."
        )
    return name
