"""Makes the page's takes, each a guided clip and an unguided one, and can stop part-way."""

import contextvars
import gc
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from plancritic.audio.files import encode
from plancritic.clip import Clip
from plancritic.drawing.canvas import render
from plancritic.drawing.sound import draw_sound
from plancritic.engine.memory import release_freed_memory
from plancritic.file_names import slug
from plancritic.options import Options
from plancritic.pipeline import Pipeline

_GUIDED_SHARE = 0.85  # of the progress bar
_REFRESH_SECONDS = 0.25


class Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Side:
    """One clip, as the page shows it."""

    name: str
    sound: bytes
    picture: bytes
    figures: str

    @classmethod
    def of(cls, clip: Clip, suffix: str = "") -> "Side":
        score = [] if clip.score is None else [f"Score {clip.score:.3f}"]
        return cls(
            f"{slug(clip.prompt)}-{clip.seed}{suffix}.wav",
            encode(clip.audio, clip.sample_rate, "wav"),
            render(draw_sound(clip.audio, clip.sample_rate, clip.events)),
            " · ".join([*score, f"seed {clip.seed}", f"{clip.tokens:,} tokens", f"{clip.seconds:.1f} s"]),
        )


@dataclass(frozen=True)
class Take:
    guided: Clip
    sides: tuple[Side, Side]
    search_picture: bytes

    @property
    def label(self) -> str:
        score = "" if self.guided.score is None else f", score {self.guided.score:.3f}"
        return f"{self.guided.duration:g} s, seed {self.guided.seed}{score}"


class Studio:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._stops: dict[str, threading.Event] = {}
        # Every thread that runs a model keeps caches and freed memory of its own, and the server has many.
        self._thread = ThreadPoolExecutor(1)

    def make(self, visitor: str, prompt: str, options: Options, show: Callable[[float], None]) -> Take:
        stop = self._stops[visitor] = threading.Event()
        context = contextvars.copy_context()

        shown = -math.inf

        def report(share: float) -> None:
            nonlocal shown
            if stop.is_set():
                raise Cancelled
            if time.monotonic() > shown + _REFRESH_SECONDS:  # A message for every step would cost more than the step.
                shown = time.monotonic()
                context.run(show, share)

        try:
            return self._thread.submit(self._make, prompt, options, report).result()
        finally:
            if self._stops.get(visitor) is stop:
                del self._stops[visitor]
            gc.collect()  # Pictures are full of reference cycles.
            release_freed_memory()

    def cancel(self, visitor: str) -> None:
        if stop := self._stops.get(visitor):
            stop.set()

    def close(self) -> None:
        for visitor in list(self._stops):
            self.cancel(visitor)

    def _make(self, prompt: str, options: Options, report: Callable[[float], None]) -> Take:
        (guided,) = self.pipeline.stream(prompt, options, lambda done: report(_GUIDED_SHARE * done))
        plain = replace(options, search="sample", seed=guided.seed)
        (unguided,) = self.pipeline.stream(prompt, plain, lambda done: report(1 - (1 - _GUIDED_SHARE) * (1 - done)))
        return Take(guided, (Side.of(guided), Side.of(unguided, "-unguided")), render(guided.plot()))
