"""`probe()`: does a generator plan ahead? docs/probing.md describes each part."""

import random
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from plancritic import builtin
from plancritic.critics.setup import Setup
from plancritic.errors import PlancriticError
from plancritic.evaluation.audio_folders import require_files
from plancritic.evaluation.items import check_items, choose_items
from plancritic.extras import import_extra
from plancritic.files import Name, check_unused, claim, user_path, write_whole
from plancritic.fingerprint import fingerprint
from plancritic.formats import Format
from plancritic.generators.find import Model
from plancritic.generators.interface import POOLED_STEPS
from plancritic.options import DURATION, SEEDS, Options, check_number, check_unchanged
from plancritic.pipeline import load
from plancritic.probing.features import Arrays, Sampler
from plancritic.probing.spread import PREFIXES_A_PROMPT, complete_prefixes
from plancritic.rewards.embedding import CosineReward
from plancritic.rewards.find import AnyReward
from plancritic.rewards.sums import first_embedding
from plancritic.search.strategies import MOST_ROWS
from plancritic.terminal import progress_bar
from plancritic.text.prompts import read_captions
from plancritic.training import synthesis
from plancritic.training.chat import Chat
from plancritic.training.grammar import Grammar
from plancritic.training.screening import usable_prompts

_RESULTS, _SETTINGS = Format("plancritic-probe", 1), Format("plancritic-probe-settings", 1)
_FEWEST_CLIPS = 20


def probe(
    output: Name,
    *,
    model: Model = builtin.NAME,
    reward: AnyReward | None = None,
    count: int = 1000,
    per_object: int = 50,
    prefix: int = 32,
    prefixes: int = 80,
    completions: int = 4,
    lengths: Iterable[int] = (16, 64, 128),
    real: Name | None = None,
    real_prompts: Name | None = None,
    skip_missing: bool = False,
    llm: str | None = None,
    llm_model: str | None = None,
    duration: float = DURATION,
    seed: int = 0,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    guidance: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    progress: bool = True,
) -> dict[str, Any]:
    """Write probe.json and report.html into `output`, and give what the first holds. A rerun goes on."""
    import_extra("sklearn", "probe", "probe")
    from plancritic.probing.analysis import analyse

    sizes = _checked_sizes(count, per_object, prefix, prefixes, completions, seed)
    lengths = sorted({prefix, *(check_number("Each length", length, int, 1, 10**5) for length in lengths)})
    recordings, chat = _recordings(real, real_prompts, skip_missing), Chat(llm, llm_model) if llm else None
    options = Options(
        f"best-of:{completions}",
        duration=duration,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        guidance=guidance,
    )
    pipeline = load(model, reward=reward, critic="listen", device=device, precision=precision)
    if not (listener := first_embedding(pipeline.reward)):
        raise PlancriticError("A probe needs a reward with a scorer, to hear the events by.")
    job, _ = pipeline.lay_out(options)
    if job.slides or prefix >= job.frames:
        raise PlancriticError("A probe's --duration must fit the model's window, and be longer than its --prefix.")
    lengths = [length for length in lengths if length < job.frames]
    sampler, setup = Sampler(job, listener, prefix, chat), Setup.of(job)
    grammar = {"lists": "builtin"}.get(job.generator.reading, job.generator.reading)
    prompts = synthesis.prompts(grammar=grammar, count=count, held_out=0, seed=seed, progress=False).training
    random.Random(seed).shuffle(prompts)
    by_object = Grammar(grammar).object_captions(per_object, random.Random(seed))
    facts = {"model": setup.model, "scorer": listener.scorer.name, "labeller": chat.model if chat else "the scorer"}
    identity = {"weights": [setup.model_fingerprint, listener.scorer.fingerprint], "labeller": facts["labeller"]}
    with claim(folder := user_path(output), "samples"):
        _check_folder(folder, sizes | identity | asdict(setup.sampling) | {"duration": setup.duration})
        part = partial(_part, folder, progress)
        usable = partial(usable_prompts, refuse=pipeline.refusals, least_share=0.5)
        prompts, captions = usable(prompts), {name: usable(own) for name, own in by_object.items()}
        counted = part("counts", partial(sampler.sample, prompts, seed, True))
        objects = part(
            "objects", partial(sampler.sample, [text for own in captions.values() for text in own], seed, False)
        )
        objects["label"] = np.repeat(np.arange(len(captions)), list(map(len, captions.values())))
        few = prompts[: prefixes // PREFIXES_A_PROMPT]
        complete = partial(complete_prefixes, job, CosineReward(listener.scorer), few, seed)
        spreads = {steps: part(f"prefix-{steps}", partial(complete, steps, completions)) for steps in lengths}
        sets = [counted]
        if recordings:
            sets.append(
                part(f"real-{fingerprint([repr(recordings).encode()])}", partial(sampler.read_real, recordings))
            )
        for own, states in zip(sets, sampler.unprompted_states(*(own["codes"] for own in sets)), strict=True):
            own["unprompted"] = states
        results, page = analyse(
            facts | sizes, counted, sets[1] if recordings else None, objects, list(captions), spreads
        )
        write_whole({folder / "probe.json": _RESULTS.encode(results), folder / "report.html": page})
    return results


def _checked_sizes(
    count: int, per_object: int, prefix: int, prefixes: int, completions: int, seed: int
) -> dict[str, Any]:
    sizes = {
        "count": check_number("count", count, int, _FEWEST_CLIPS, synthesis.MOST_PROMPTS),
        "per_object": check_number("per_object", per_object, int, 2, 10_000),
        "prefix": check_number("prefix", prefix, int, POOLED_STEPS, 10**5),
        "prefixes": check_number("prefixes", prefixes, int, 2 * PREFIXES_A_PROMPT, count * PREFIXES_A_PROMPT),
        "completions": check_number("completions", completions, int, 2, MOST_ROWS),
        "seed": check_number("seed", seed, int, 0, SEEDS - 1),
    }
    for name, unit in (("prefix", POOLED_STEPS), ("prefixes", PREFIXES_A_PROMPT)):
        if sizes[name] % unit:
            raise PlancriticError(f"{name} must be a multiple of {unit}, not {sizes[name]}.")
    return sizes


def _recordings(folder: Name | None, captions: Name | None, skip_missing: bool) -> list[tuple[str, Path]]:
    if folder is None and captions is None:
        return []
    if folder is None or captions is None:
        raise PlancriticError("--real and --real-prompts go together: a folder of recordings, and their captions.")
    check_items(items := choose_items(read_captions(captions)))
    files, _ = require_files(user_path(folder).absolute(), items, None, skip_missing)
    if len(files) < _FEWEST_CLIPS:
        raise PlancriticError(f"A probe needs at least {_FEWEST_CLIPS} recordings, and {folder} has {len(files)}.")
    return [(item.prompt, files[item.row]) for item in items if item.row in files]


def _check_folder(folder: Path, settings: dict[str, Any]) -> None:
    if (path := folder / "settings.json").exists():
        check_unchanged(f"The probe in {folder}", _SETTINGS.read(path), settings)
    else:
        check_unused(folder, "probe")
    write_whole({path: _SETTINGS.encode(settings)})


def _part(folder: Path, progress: bool, name: str, make: Callable[[Callable[[float], None]], Arrays]) -> Arrays:
    """What an earlier run has made is not made again."""
    if not (path := folder / "samples" / f"{name}.safetensors").exists():
        with progress_bar(progress, name.capitalize()) as show:
            write_whole({path: safetensors.numpy.save(make(show))})
    try:
        return safetensors.numpy.load_file(path)
    except SafetensorError as error:
        raise PlancriticError(f"{path} is damaged. Delete it, and run the probe again.") from error
