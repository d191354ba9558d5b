"""Keeps the captions that fall within the built-in model's sounds, and splices held-out recordings to match each.

A caption is kept if the model maps each of its events to a sound, and the event has a word of that sound's name.
Each clip gives its first such caption.
"""

import argparse
import json
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile

import plancritic
from plancritic import builtin
from plancritic.options import DURATION
from plancritic.text.events import split_events
from plancritic.text.prompts import read_captions
from plancritic.text.sound_names import name_sounds

sys.path.append(str(Path(__file__).parents[1] / "recipes/builtin"))
from corpus import list_recordings

RATE = 16_000


def loudest(wave: np.ndarray, samples: int) -> np.ndarray:
    """Its loudest stretch of that length, repeated if it is too short, at one peak level."""
    wave = np.resize(wave, max(len(wave), samples + 1))
    energy = np.cumsum(wave.astype(float) ** 2)
    start = int((energy[samples:] - energy[:-samples]).argmax())
    return (part := wave[start : start + samples]) * 0.4 / max(np.abs(part).max(), 1e-4)


def names_its_sound(event: str) -> bool:
    """The model alone would take a horse's hooves for footsteps."""
    name = builtin.sounds()[int(name_sounds(event).shares.argmax())]
    stems = [word[:4] for word in name.split() if len(word) > 2]
    return any(word.startswith(tuple(stems)) for word in event.lower().split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions")
    parser.add_argument("data", type=Path, help="the recordings that the built-in model's recipe takes")
    parser.add_argument("output", type=Path, help="gets prompts.jsonl and reference/")
    parser.add_argument("--first", type=int, help="stop at so many")
    given = parser.parse_args()
    recordings, rng, pipeline = list_recordings(given.data), np.random.default_rng(0), plancritic.load()
    labels = sorted({recording.label for recording in recordings})
    held_out = [[one for one in recordings if one.held_out and one.label == label] for label in labels]
    kept: dict[str, str] = {}
    for row, caption in enumerate(read_captions(given.captions)):
        clip, text = caption.clip or str(row), caption.prompt
        if clip in kept or len(kept) == given.first or pipeline.refusals([text]) or pipeline.check(text):
            continue
        if all(names_its_sound(event.text) for event in split_events(text)):
            kept[clip] = text
    (given.output / "reference").mkdir(parents=True, exist_ok=True)
    for number, prompt in enumerate(kept.values(), 1):
        turns, parts = [list(events) for _, events in groupby(split_events(prompt), lambda event: event.turn)], []
        for events in turns:
            choices = [held_out[int(name_sounds(event.text).shares.argmax())] for event in events]
            waves = [own[rng.integers(len(own))].read() for own in choices]
            parts.append(np.mean([loudest(wave, int(DURATION * RATE / len(turns))) for wave in waves], 0))
        soundfile.write(given.output / "reference" / f"{number}.wav", np.concatenate(parts), RATE)
    (given.output / "prompts.jsonl").write_text("".join(json.dumps({"prompt": text}) + "\n" for text in kept.values()))
    print(f"Kept {len(kept)} captions.")


if __name__ == "__main__":
    main()
