"""The versioned JSON that describes a clip or a folder."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from plancritic.errors import PlancriticError
from plancritic.files import reading


class NewerFormat(PlancriticError):
    pass


class Format:
    """A JSON object that starts with its format's name and version."""

    def __init__(self, name: str, version: int, most_bytes: int | None = None) -> None:
        self.name, self.version, self._most_bytes = name, version, most_bytes

    def encode(self, fields: Mapping[str, Any]) -> bytes:
        """One field a line, which keeps long lists of numbers short."""
        header = {"format": self.name, "version": self.version, "plancritic": version("plancritic")}
        lines = ",\n".join(
            f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in (header | dict(fields)).items()
        )
        return f"{{\n{lines}\n}}\n".encode()

    def read(self, path: Path) -> dict[str, Any]:
        """The fields after the header."""
        try:
            with reading(path):
                if self._most_bytes and path.stat().st_size > self._most_bytes:
                    raise PlancriticError(
                        f"Cannot read {path}: it is over the limit of {self._most_bytes // 10**6} MB."
                    )
                fields = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise PlancriticError(f"Cannot read {path}: it is damaged, or is not JSON.") from error
        if not isinstance(fields, dict) or fields.pop("format", None) != self.name:
            raise PlancriticError(f"Cannot read {path}: its format is not {self.name}.")
        if not isinstance(found := fields.pop("version", None), int):
            raise PlancriticError(f"Cannot read {path}: it is damaged, and states no version.")
        if found != self.version:
            raise NewerFormat(
                f"{path} has format version {found}, and this release reads version {self.version}. Upgrade plancritic."
            )
        fields.pop("plancritic", None)
        return fields

    @contextmanager
    def unpacking(self, path: Path) -> Iterator[dict[str, Any]]:
        """As `read`, for a block in which a missing or misshapen field means that the file is damaged."""
        fields = self.read(path)
        try:
            yield fields
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise PlancriticError(f"Cannot read {path}: it is damaged ({error}).") from error
