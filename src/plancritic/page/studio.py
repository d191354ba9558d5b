"""Makes the page's takes, each a guided clip and an unguided one, and can stop part-way."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from plancritic.audio.files import encode
from plancritic.clip import Clip
from plancritic.drawing.canvas import render
from plancritic.drawing.sound import draw_sound
from plancritic.files import slug
from plancritic.options import Options
from plancritic.page.shelf import Shelf
from plancritic.pipeline import Pipeline

_GUIDED_SHARE = 0.85  # of the progress bar


class Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Take:
    guided: Clip
    unguided: Clip

    @property
    def label(self) -> str:
        score = "" if self.guided.score is None else f", score {self.guided.score:.3f}"
        return f"{self.guided.duration:g} s, seed {self.guided.seed}{score}"

    def shown(self, shelf: Shelf) -> list[tuple[str, str, str]]:
        """For each clip: its audio file, its picture, and its figures in words."""
        return [_shown(self.guided, "", shelf), _shown(self.unguided, "-unguided", shelf)]


def _shown(clip: Clip, suffix: str, shelf: Shelf) -> tuple[str, str, str]:
    sound = shelf.put(f"{slug(clip.prompt)}-{clip.seed}{suffix}.wav", encode(clip.audio, clip.sample_rate, "wav"))
    picture = shelf.put("sound.png", render(draw_sound(clip.audio, clip.sample_rate, clip.events)))
    score = [] if clip.score is None else [f"Score {clip.score:.3f}"]
    return sound, picture, " · ".join([*score, f"seed {clip.seed}", f"{clip.tokens:,} tokens", f"{clip.seconds:.1f} s"])


class Studio:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._stops: dict[str, threading.Event] = {}

    def make(self, visitor: str, prompt: str, options: Options, show: Callable[[float], None]) -> Take:
        stop = self._stops[visitor] = threading.Event()

        def report(share: float) -> None:
            if stop.is_set():
                raise Cancelled
            show(share)

        try:
            (guided,) = self._pipeline.stream(prompt, options, lambda done: report(_GUIDED_SHARE * done))
            plain = replace(options, search="sample", seed=guided.seed)
            (unguided,) = self._pipeline.stream(
                prompt, plain, lambda done: report(1 - (1 - _GUIDED_SHARE) * (1 - done))
            )
            return Take(guided, unguided)
        finally:
            del self._stops[visitor]

    def cancel(self, visitor: str) -> None:
        if stop := self._stops.get(visitor):
            stop.set()
