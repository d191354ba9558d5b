"""`rollouts()`: fills a store, here or on Ray, and goes on from where an earlier run stopped."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from plancritic import builtin
from plancritic.capacity import CPU_ROWS
from plancritic.files import Name, claim, user_path, write_whole
from plancritic.generators.find import Model
from plancritic.options import DURATION, SEEDS, Options, check_number
from plancritic.rewards.find import AnyReward
from plancritic.search.strategies import MOST_ROWS
from plancritic.terminal import progress_bar
from plancritic.text.prompts import captions_of
from plancritic.training.collector import Collector, Source
from plancritic.training.screening import usable_prompts
from plancritic.training.store import Store
from plancritic.training.workers import Workers, open_workers

_SHARD_SIZE = 512


def rollouts(
    prompts: Name | Iterable[str],
    output: Name,
    *,
    model: Model = builtin.NAME,
    reward: AnyReward | None = None,
    per_prompt: int = 8,
    shard_size: int | None = None,
    column: str | None = None,
    duration: float = DURATION,
    seed: int = 0,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    guidance: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Path:
    """Sample and score `per_prompt` clips for each prompt of a file or a list, and store them in `output`."""
    per_prompt = check_number("per_prompt", per_prompt, int, 2, MOST_ROWS)
    seed = check_number("seed", seed, int, 0, SEEDS - 1)
    shard_size = None if shard_size is None else check_number("shard_size", shard_size, int, 1, 100_000)
    texts = [caption.prompt for caption in captions_of(prompts, column)]
    options = Options(duration=duration, temperature=temperature, top_k=top_k, top_p=top_p, guidance=guidance)
    source = Source.of(model, reward, device, precision, options)
    folder = user_path(output)
    with claim(folder, "shards"), open_collector(source, ray, workers) as collector:
        usable = usable_prompts(texts, partial(collector.once, "refusals"))
        fill_store(folder, collector, usable, per_prompt, seed, progress, shard_size)
    return folder


def open_collector(source: Source, ray: str | None, workers: int | None) -> AbstractContextManager[Workers]:
    return open_workers(partial(Collector, source), source.device, ray, workers)


def fill_store(
    folder: Path,
    collector: Workers,
    prompts: Sequence[str],
    per_prompt: int,
    seed: int,
    progress: bool,
    shard_size: int | None = None,
) -> Store:
    facts = collector.once("facts")
    # A shard is at least a full batch. A CPU's grow only with the store, because a kill loses one shard's work.
    on_cpu = min(max(len(prompts) * per_prompt // 64, CPU_ROWS), _SHARD_SIZE)
    shard_size = shard_size or (on_cpu if facts.on_cpu else _SHARD_SIZE)
    store = Store.create(folder, facts.setup, prompts, per_prompt, seed, shard_size)
    missing = sorted(set(store.shards) - set(store.finished()))
    total, done = sum(len(store.indices(shard)) for shard in missing), 0
    shared = collector.share(store)
    with progress_bar(progress, "Rollouts") as show:
        for (*_, shard), content in collector.run([("fill", shared, shard) for shard in missing]):
            write_whole({store.path(shard): content})
            done += len(store.indices(shard))
            show(done / total)
    return store
