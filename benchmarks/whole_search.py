"""Times a beam search, with its codec and CLAP, beside transformers' best-of-16 ranked by CLAP."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import torch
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


def _stock_seconds(model: str, clap: str, precision: str, device: torch.device) -> float:
    """Its codec and CLAP each count at the faster of that precision and fp32."""
    parts: dict[str, dict[str, float]] = {"token loop": {}, "codec": {}, "clap": {}}
    for name in dict.fromkeys([precision, "fp32"]):
        musicgen, scorer = StockMusicgen(model, name, device), StockClap(clap, name, device)
        scorer.best(audio := musicgen.decode(1, 288), musicgen.sample_rate)
        parts["codec"][name] = seconds(musicgen.decode, 16, 288)
        parts["clap"][name] = seconds(scorer.best, audio.expand(16, -1, -1), musicgen.sample_rate)
        if name == precision:
            musicgen.tokens(1, 6)
            parts["token loop"][name] = seconds(musicgen.tokens, 16, 291)
    total = round(sum(min(own.values()) for own in parts.values()), 1)
    print(json.dumps({"transformers": total} | parts), flush=True)
    return total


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
    theirs = _stock_seconds(given.model, given.clap, given.stock, choose_device(given.device))
    with tempfile.TemporaryDirectory() as folder:
        critics = {"state": str(_state_critic(Path(folder), **shared)), "listen": "listen"}
        for precision in given.precision:
            loaded = plancritic.load(**shared, precision=precision)
            loaded.generate("rain", search="sample", duration=0.2, progress=False)
            for name, critic in critics.items():
                pipeline = plancritic.Pipeline(loaded.generator, loaded.reward, critic)
                started = time.perf_counter()
                clip = pipeline.generate(f"{PROMPT} {name}", search=SEARCH, top_k=SAMPLING.top_k, progress=False)
                taken = time.perf_counter() - started
                assert clip.critic == critic, clip.notes
                result = {"critic": name, "precision": clip.settings["precision"], "tokens": clip.tokens}
                result |= {"seconds": round(taken, 1), "token loop": round(clip.decode_seconds, 1)}
                print(json.dumps(result | {"ratio": round(theirs / taken, 2)}), flush=True)


if __name__ == "__main__":
    main()
