"""An evaluation's folder: its prompts, and the systems that have been run on them. docs/formats.md describes it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from plancritic.clip import record_path
from plancritic.errors import PlancriticError
from plancritic.evaluation.items import Item
from plancritic.files import check_unused, write_whole
from plancritic.fingerprint import fingerprint
from plancritic.formats import Format
from plancritic.options import check_unchanged

_FORMAT = Format("plancritic-evaluation", 1)
_INDEX = "evaluation.json"


@dataclass
class System:
    """A search, or a folder of audio. Its `key` stands for all that makes its clips what they are."""

    key: str
    name: str
    settings: dict[str, Any]
    left_out: dict[int, str] = field(default_factory=dict)  # why, by row
    files: dict[int, str] | None = None  # by row, for audio from elsewhere
    peak_bytes: int | None = None
    scorers: list[str] = field(default_factory=list)  # the fingerprints of those that guided it


def system_key(*identity: object) -> str:
    return fingerprint([repr(identity).encode()])


@dataclass
class Evaluation:
    folder: Path
    seed: int
    items: list[Item]
    event_counter: str = "the event splitter"
    meters: dict[str, Any] = field(default_factory=dict)  # the last run's reward, judge, reference and so on
    systems: list[System] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Evaluation":
        if not (folder / _INDEX).is_file():
            raise PlancriticError(f"{folder} holds no evaluation. Make one with 'plancritic evaluate'.")
        with _FORMAT.unpacking(folder / _INDEX) as fields:
            items = [Item(**item) for item in fields.pop("items")]
            systems = [System(**system) for system in fields.pop("systems")]
            for system in systems:
                system.left_out, system.files = _by_row(system.left_out), system.files and _by_row(system.files)
            return cls(folder, items=items, systems=systems, **fields)

    @classmethod
    def open(cls, folder: Path, items: Sequence[Item], seed: int) -> "Evaluation":
        """A new one, or the one in the folder if it has these prompts and this seed."""
        if not (folder / _INDEX).exists():
            check_unused(folder, "evaluation")
            return cls(folder, seed, list(items))
        stored = cls.read(folder)
        earlier, now = (
            {"seed": its_seed, "prompts": [(item.row, item.clip, item.prompt) for item in its_items]}
            for its_seed, its_items in ((stored.seed, stored.items), (seed, items))
        )
        check_unchanged(f"The evaluation in {folder}", earlier, now)
        return stored

    def save(self) -> None:
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_whole({self.folder / _INDEX: _FORMAT.encode(fields)})

    def add(self, new: System) -> System:
        """The system of that key, brought up to date. A name that is taken gains what sets the new one apart."""
        if known := next((system for system in self.systems if system.key == new.key), None):
            known.left_out, known.files = new.left_out, new.files
            return known
        while twin := next((system for system in self.systems if system.name == new.name), None):
            changed = [f"{name} {value}" for name, value in new.settings.items() if twin.settings.get(name) != value]
            new.name += f", {', '.join(changed) or 'other weights'}"
        self.systems.append(new)
        return new

    def add_audio(self, folder: Path, files: Mapping[int, Path], faults: dict[int, str]) -> System:
        folder, paths = folder.resolve(), {row: str(path.absolute()) for row, path in files.items()}
        # A folder of this name that has lost its files has moved here.
        for system in self.systems:
            if system.name == folder.name and system.files and not Path(system.settings["folder"]).exists():
                system.settings["folder"] = str(folder)
        known = (system.key for system in self.systems if system.settings.get("folder") == str(folder))
        key = next(known, system_key(str(folder), len(self.systems)))
        return self.add(System(key, folder.name, {"folder": str(folder)}, faults, paths))

    def audio(self, system: System, item: Item) -> Path:
        if system.files is not None:
            return Path(system.files[item.row])
        return self.folder / "clips" / system.key / f"{item.row:05}.wav"

    def to_make(self, system: System) -> list[Item]:
        if system.files is not None:
            return []
        paths = ((item, self.audio(system, item)) for item in self.items if item.row not in system.left_out)
        return [item for item, path in paths if not (path.exists() and record_path(path).exists())]

    def finished(self) -> list[System]:
        """Without a search that was stopped, or a folder that has lost files since."""
        whole = (system for system in self.systems if all(map(os.path.exists, (system.files or {}).values())))
        return [system for system in whole if not self.to_make(system)]


def _by_row(stored: Mapping[Any, str]) -> dict[int, str]:
    return {int(row): value for row, value in stored.items()}
