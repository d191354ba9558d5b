"""Times our token loop beside transformers' `generate`, on the same checkpoint and the same work."""

import argparse
import json
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from stock import PROMPT, SAMPLING, StockMusicgen, seconds

import plancritic
from plancritic.engine import machine
from plancritic.engine.backend import DTYPES
from plancritic.generators.composed import ComposedGenerator
from plancritic.generators.interface import Generator


def _ours(generator: Generator, rows: int, steps: int) -> None:
    sampling = SAMPLING if generator.has_guidance else replace(SAMPLING, guidance=1)
    if isinstance(generator, ComposedGenerator):  # The text encoder's time counts, as it does for transformers.
        generator._text.states.cache_clear()
    candidates = generator.start([PROMPT], [0], rows, steps - generator.extra_steps, sampling)
    candidates.advance(steps)
    candidates.codes()


class _Plain:
    """For a model that transformers lacks: our cached step on torch's own operators, as on a CPU that is not x86."""

    def __init__(self, name: str, precision: str, device: torch.device) -> None:
        with mock.patch.object(machine, "is_x86", lambda _: False):
            self._generator = plancritic.load(name, reward="none", device=str(device), precision=precision).generator

    def tokens(self, rows: int, steps: int) -> None:
        with mock.patch.object(machine, "is_x86", lambda _: False):
            _ours(self._generator, rows, steps)


def _theirs(stock: dict[str, Any], rows: int, steps: int) -> dict[str, float]:
    """An emulated precision would take hours at full size, so only those close in a short trial run."""
    trial = {name: seconds(model.tokens, min(rows, 16), max(48 // rows, 6)) for name, model in stock.items()}
    close = [name for name, taken in trial.items() if taken < 1.25 * min(trial.values())]
    return {f"baseline {name}": seconds(stock[name].tokens, rows, steps) for name in close}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub id or folder; random_checkpoints.py makes one")
    parser.add_argument("--work", nargs="+", default=["1x291", "16x291", "128x32"], metavar="ROWSxSTEPS")
    parser.add_argument("--precision", nargs="+", default=["auto"], help="ours")
    parser.add_argument("--stock", nargs="+", default=DTYPES, help="the baseline's precisions")
    parser.add_argument("--plain", action="store_true", help="take plain PyTorch as the baseline, not transformers")
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    ours = [
        plancritic.load(given.model, reward="none", device=given.device, precision=precision).generator
        for precision in given.precision
    ]
    baseline = _Plain if given.plain else StockMusicgen
    stock: dict[str, Any] = {name: baseline(given.model, name, ours[0].backend.device) for name in given.stock}
    for model in stock.values():
        model.tokens(1, 6)
    for generator in ours:
        _ours(generator, 1, 6)
    for work in given.work:
        rows, steps = map(int, work.split("x"))
        theirs = _theirs(stock, rows, steps)
        result: dict[str, Any] = {"work": work, **theirs}
        for generator in ours:
            taken, precision = seconds(_ours, generator, rows, steps), generator.backend.precision
            result[f"plancritic {precision}"] = taken
            result[f"ratio {precision}"] = round(min(theirs.values()) / taken, 2)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
