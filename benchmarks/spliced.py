"""Keeps the captions that fall within the built-in model's sounds, and splices held-out recordings to match each.

A caption is kept if the model knows every event in it, and it is the first such caption of its clip.
"""

import argparse
import json
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile

import plancritic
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions")
    parser.add_argument("data", type=Path, help="the recordings that the built-in model's recipe takes")
    parser.add_argument("output", type=Path, help="gets prompts.jsonl and reference/")
    given = parser.parse_args()
    recordings, rng, pipeline = list_recordings(given.data), np.random.default_rng(0), plancritic.load()
    labels = sorted({recording.label for recording in recordings})
    held_out = [[one for one in recordings if one.held_out and one.label == label] for label in labels]
    kept: dict[str, str] = {}
    for row, caption in enumerate(read_captions(given.captions)):
        if (clip := caption.clip or str(row)) not in kept and not pipeline.refusals([caption.prompt]):
            kept |= {} if pipeline.check(caption.prompt) else {clip: caption.prompt}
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
