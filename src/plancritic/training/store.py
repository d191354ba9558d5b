"""A store of rollouts: a manifest, the prompts, and Parquet shards. docs/formats.md describes them."""

import json
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plancritic.critics.setup import Setup
from plancritic.errors import PlancriticError
from plancritic.files import check_unused, write_whole
from plancritic.fingerprint import fingerprint
from plancritic.formats import Format
from plancritic.options import SEEDS
from plancritic.text.columns import Caption
from plancritic.training.holdout import distinct

_FORMAT = Format("plancritic-rollouts", 1)
_MANIFEST, _PROMPTS = "manifest.json", "prompts.json"


@dataclass(frozen=True)
class Manifest:
    setup: Setup
    per_prompt: int
    seed: int
    prompts: int
    prompts_fingerprint: str
    prompts_per_shard: int

    def differences(self, other: "Manifest") -> list[str]:
        found = self.setup.differences(other.setup)
        if self.per_prompt != other.per_prompt:
            found.append(f"{self.per_prompt} rollouts a prompt, not {other.per_prompt}")
        if self.seed != other.seed:
            found.append(f"seed {self.seed}, not {other.seed}")
        elif self.prompts_fingerprint != other.prompts_fingerprint:
            found.append("other prompts")
        return found


class Store:
    def __init__(self, folder: Path) -> None:
        if not (folder / _MANIFEST).is_file():
            raise PlancriticError(f"{folder} holds no rollouts. Make some with 'plancritic rollouts'.")
        with _FORMAT.unpacking(folder / _MANIFEST) as fields:
            self.manifest = Manifest(Setup.from_fields(fields.pop("setup")), **fields)
        self.folder = folder

    @classmethod
    def create(
        cls, folder: Path, setup: Setup, prompts: Sequence[str], per_prompt: int, seed: int, shard_size: int
    ) -> "Store":
        """A new store, or the one in the folder if it has these very settings."""
        # Shuffled, so that an unfinished store and its first prompts, which validate, are fair samples.
        prompts = sorted(caption.prompt for caption in distinct(map(Caption, prompts)))
        random.Random(seed).shuffle(prompts)
        content = json.dumps(prompts, indent=0).encode()
        manifest = Manifest(
            setup, per_prompt, seed, len(prompts), fingerprint([content]), max(shard_size // per_prompt, 1)
        )
        if (folder / _MANIFEST).exists():
            stored = cls(folder).manifest
            if differences := stored.differences(manifest):
                raise PlancriticError(
                    f"The rollouts in {folder} were made with {'; '.join(differences)}. "
                    "Repeat their settings, or choose another folder."
                )
            manifest = replace(stored, setup=setup)  # The model may have moved.
        else:
            check_unused(folder, "rollouts")
        write_whole({folder / _MANIFEST: _FORMAT.encode(asdict(manifest)), folder / _PROMPTS: content})
        return cls(folder)

    @cached_property
    def prompts(self) -> list[str]:
        path = self.folder / _PROMPTS
        if not path.is_file() or fingerprint([content := path.read_bytes()]) != self.manifest.prompts_fingerprint:
            raise PlancriticError(f"{path} is missing or was changed. Run 'plancritic rollouts' again to restore it.")
        return list(json.loads(content))

    def __getstate__(self) -> dict[str, object]:
        """The prompts travel with it, to a worker that cannot see the folder."""
        return vars(self) | {"prompts": self.prompts}

    @property
    def shards(self) -> range:
        return range(math.ceil(self.manifest.prompts / self.manifest.prompts_per_shard))

    def finished(self) -> list[int]:
        return [shard for shard in self.shards if self.path(shard).exists()]

    def path(self, shard: int) -> Path:
        return self.folder / "shards" / f"{shard:05}.parquet"

    def indices(self, shard: int) -> range:
        """Of the shard's prompts."""
        first = shard * self.manifest.prompts_per_shard
        return range(first, min(first + self.manifest.prompts_per_shard, self.manifest.prompts))

    def seed(self, index: int) -> int:
        return (self.manifest.seed + index) % SEEDS

    def encode(self, shard: int, columns: Mapping[str, np.ndarray]) -> bytes:
        """The shard's file, from arrays with a row for each rollout."""
        indices, samples = zip(
            *((index, sample) for index in self.indices(shard) for sample in range(self.manifest.per_prompt)),
            strict=True,
        )
        table = {"prompt_index": indices, "prompt": [self.prompts[index] for index in indices]}
        table |= {"seed": [self.seed(index) for index in indices], "sample": samples}
        sink = pa.BufferOutputStream()
        pq.write_table(
            pa.table(table | {name: _nested(array) for name, array in columns.items()}),
            sink,
            use_dictionary=["prompt"],
            compression="zstd",
            write_page_checksum=True,
        )
        return bytes(sink.getvalue())

    def columns(self) -> list[str]:
        """Those that a critic can read."""
        with self._open(self.finished()[0]) as file:
            return [name for name in file.schema_arrow.names if name in ("codes", "states", "windows")]

    def read(self, shard: int, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Each named column as [prompts, per_prompt, ...]."""
        shape = (len(self.indices(shard)), self.manifest.per_prompt)
        with self._open(shard) as file:
            table = file.read(list(names), use_threads=False)
            return {name: _dense(table[name].combine_chunks(), shape) for name in names}

    @contextmanager
    def _open(self, shard: int) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(self.path(shard), page_checksum_verification=True) as file:
                yield file
        except (OSError, KeyError, ValueError) as error:
            raise PlancriticError(
                f"{self.path(shard)} is missing or damaged. Delete it, and run 'plancritic rollouts' again."
            ) from error


def _nested(array: np.ndarray) -> pa.Array:
    column = pa.array(array.reshape(-1))
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def _dense(column: pa.Array, shape: tuple[int, ...]) -> np.ndarray:
    while pa.types.is_fixed_size_list(column.type):
        column, shape = column.flatten(), (*shape, column.type.list_size)
    return column.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
