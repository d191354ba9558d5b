"""`Batch`: a clip for each take of each row of a prompt file."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from plancritic.audio.files import FORMATS, check_format
from plancritic.batch.folder import Summary, earlier_clips, write_index
from plancritic.batch.rows import Row, read_rows
from plancritic.clip import Clip, free_path
from plancritic.errors import PlancriticError, naming
from plancritic.file_names import safe_name, slug
from plancritic.files import Name, check_writable, user_path
from plancritic.fingerprint import fingerprint
from plancritic.options import SEEDS, Options
from plancritic.terminal import say

if TYPE_CHECKING:
    from plancritic.pipeline import Pipeline


@dataclass
class _Wanted:
    row: Row
    take: int
    seed: int | None
    request: str  # a hash of all that was asked for
    summary: Summary | None


class Batch:
    """Making one reads and checks the file, and needs no model."""

    def __init__(
        self,
        prompts: Name,
        output: Name,
        options: Options | None = None,
        *,
        column: str | None = None,
        file_format: str = "wav",
        plot: bool = False,
    ) -> None:
        self._source, self._folder, self._format, self._plot = user_path(prompts), user_path(output), file_format, plot
        self._rows = read_rows(prompts, column, options := options or Options())
        check_format(file_format, options.sample_rate)
        check_writable(self._folder, self._folder)

    def run(
        self, pipeline: "Pipeline", on_progress: Callable[[float], None] | None = None
    ) -> Generator[Summary, None, None]:
        """Check every row, then give each clip's summary in order. A clip that the folder has is not made again."""
        identities: dict[float | None, str] = {}
        for row in self._rows:
            with naming(row.place):
                pipeline.check(row.prompt)
                if (duration := row.options.duration) not in identities:
                    identities[duration] = pipeline.identity(row.options)
        earlier = earlier_clips(self._folder)
        clips = []
        for row in self._rows:
            for take in range(1, row.options.takes + 1):
                seed = None if row.options.seed is None else (row.options.seed + take - 1) % SEEDS
                asked = (
                    row.prompt,
                    row.name,
                    take,
                    row.given_seed,
                    self._format,
                    self._plot,
                    identities[row.options.duration],
                )
                same = earlier.get(request := fingerprint([repr(asked).encode()]))
                clips.append(_Wanted(row, take, seed, request, same.pop(0) if same else None))
        if kept := sum(clip.summary is not None for clip in clips):
            say(f"{kept} of the {len(clips)} clips are already in {self._folder}, and are kept.")
        others = [summary for summaries in earlier.values() for summary in summaries]
        return self._make_all(pipeline, clips, others, on_progress or (lambda _: None))

    def _make_all(
        self, pipeline: "Pipeline", clips: list[_Wanted], others: list[Summary], show: Callable[[float], None]
    ) -> Generator[Summary, None, None]:
        def index() -> None:
            lines: list[tuple[int | None, int | None, Summary]] = []
            lines += [(clip.row.number, clip.take, clip.summary) for clip in clips if clip.summary]
            if lines := lines + [(None, None, summary) for summary in others]:
                write_index(self._folder, lines, self._source)

        def make(wanted: list[_Wanted]) -> Iterator[Clip]:
            before, options = done, replace(wanted[0].row.options, seed=None, takes=1)
            prompts, seeds = [one.row.prompt for one in wanted], [one.seed for one in wanted]
            return pipeline.stream(
                prompts, options, lambda part: show((before + part * len(wanted)) / len(missing)), seeds
            )

        missing, done = [clip for clip in clips if clip.summary is None], 0
        # Neighbours of one duration can share the model's batches.
        made = (clip for _, alike in groupby(missing, lambda one: one.row.options.duration) for clip in make([*alike]))
        try:
            for wanted in clips:
                if wanted.summary is None:
                    clip = next(made)
                    path = replace(clip, request=wanted.request).save(self._path(wanted), self._plot)
                    wanted.summary, done = {"audio": str(path)} | clip.summary(), done + 1
                yield wanted.summary
        except BaseException:
            with suppress(PlancriticError):  # The first fault is the one to report.
                index()
            raise
        index()

    def _path(self, wanted: _Wanted) -> Path:
        row = wanted.row
        stem = f"{row.number:0{max(len(str(len(self._rows))), 3)}}-{slug(row.prompt)}"
        if row.name:
            base, dot, suffix = row.name.rpartition(".")
            stem = safe_name(base if dot and suffix.lower() in FORMATS else row.name) or stem
        return free_path(self._folder, stem + f"-{wanted.take}" * (row.options.takes > 1), self._format)
