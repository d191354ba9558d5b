"""Times a beam search, with its codec and CLAP, beside transformers' best-of-16 ranked by CLAP."""

import argparse
import json
import tempfile
from pathlib import Path

from stock import PROMPT, SAMPLING, StockClap, StockMusicgen, seconds

import plancritic
from plancritic.engine.backend import choose_device

SEARCH = "beam:16/4@32"


def _state_critic(folder: Path, **shared: str) -> Path:
    """Barely trained, which changes what it picks but not how long that takes."""
    prompts = ["jazz piano", "soft drums", "warm bass", "rain falls"]
    store = plancritic.rollouts(prompts, folder / "rollouts", per_prompt=2, progress=False, **shared)  # type: ignore[arg-type]
    plancritic.train(store, folder / "critic", kind="state", steps=2, progress=False)
    return folder / "critic"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="MusicGen, in transformers' format")
    parser.add_argument("clap")
    parser.add_argument("--stock", default="bf16", help="their precision; speed.py finds the fastest")
    parser.add_argument("--precision", nargs="+", default=["auto"], help="ours")
    parser.add_argument("--reward", default="cosine", help="events asks CLAP more than transformers' side does")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    shared = {"model": given.model, "reward": f"{given.reward}:{given.clap}", "device": given.device}
    device = choose_device(given.device)
    musicgen, clap = StockMusicgen(given.model, given.stock, device), StockClap(given.clap, given.stock, device)

    def best_of(rows: int, steps: int) -> None:
        clap.best(musicgen.audio(rows, steps), musicgen.sample_rate)

    best_of(1, 10)
    print(json.dumps({"transformers": (theirs := seconds(best_of, 16, 291))}), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        critics = {"state": str(_state_critic(Path(folder), **shared)), "listen": "listen"}
        for precision in given.precision:
            loaded = plancritic.load(**shared, precision=precision)
            loaded.generate("rain", search="sample", duration=0.2, progress=False)
            for name, critic in critics.items():
                pipeline = plancritic.Pipeline(loaded.generator, loaded.reward, critic)
                clip = pipeline.generate(f"{PROMPT} {name}", search=SEARCH, top_k=SAMPLING.top_k, progress=False)
                assert clip.critic == critic, clip.notes
                result = {"critic": name, "precision": clip.settings["precision"], "tokens": clip.tokens}
                result |= {"seconds": round(clip.seconds, 1), "token loop": round(clip.decode_seconds, 1)}
                print(json.dumps(result | {"ratio": round(theirs / clip.seconds, 2)}), flush=True)


if __name__ == "__main__":
    main()
