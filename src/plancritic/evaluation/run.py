"""`evaluate()`: makes or finds each system's clips, measures them, and writes the report."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from plancritic import builtin
from plancritic.critics.find import find_trained
from plancritic.engine.backend import choose_device
from plancritic.errors import PlancriticError
from plancritic.evaluation.audio_folders import match_files
from plancritic.evaluation.comparison import compare
from plancritic.evaluation.folder import Evaluation, System, system_key
from plancritic.evaluation.items import choose_items, count_by_llm
from plancritic.evaluation.measures import Meters
from plancritic.evaluation.meters import load_hearings, load_realisms
from plancritic.evaluation.report import write_report
from plancritic.evaluation.searches import Maker, make_clips
from plancritic.files import Name, claim, user_path
from plancritic.generators.find import Model
from plancritic.options import DURATION, SEEDS, Options, check_number
from plancritic.pipeline import with_defaults
from plancritic.rewards.find import AnyReward, find_reward
from plancritic.terminal import progress_bar, say
from plancritic.text.prompts import captions_of, check_prompt
from plancritic.training.chat import Chat
from plancritic.training.workers import open_workers, portable

_DEFAULT_SEARCHES = ("sample", "best-of:16", "auto")
_MOST_NAMED = 10


def evaluate(
    prompts: Name | Iterable[str],
    output: Name,
    *,
    search: str | Iterable[str] | None = None,
    critic: Name | Iterable[Name] | None = None,
    audio: Name | Iterable[Name] | None = None,
    model: Model | None = None,
    reward: AnyReward | None = None,
    judge: AnyReward | None = None,
    reference: Name | None = None,
    vggish: Name = "download",
    cnn14: Name = "download",
    baseline: str | None = None,
    skip_missing: bool = False,
    column: str | None = None,
    first: int | None = None,
    llm: str | None = None,
    llm_model: str | None = None,
    seed: int = 0,
    budget: int | None = None,
    select: str = Options.select,
    duration: float = DURATION,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    guidance: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Compare each search with each critic, and folders of audio, on the same prompts. Gives what results.json holds.

    A rerun goes on, and whatever else has been run into `output` stays in its report.
    """
    sampling: dict[str, Any] = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "guidance": guidance}
    options = Options(budget=budget, select=select, duration=duration, **sampling)
    folders, critics = [user_path(name).absolute() for name in _listed(audio)], _listed(critic)
    searches = [replace(options, search=name) for name in _listed(search) or _DEFAULT_SEARCHES * (not folders)]
    items = choose_items(
        captions_of(prompts, column), None if first is None else check_number("first", first, int, 1, 10**7)
    )
    for item in items:
        check_prompt(item.prompt)
    chosen_device, chat = choose_device(str(device)), Chat(llm, llm_model) if llm else None
    with claim(folder := user_path(output)):
        evaluation = Evaluation.open(folder, items, check_number("seed", seed, int, 0, SEEDS - 1))
        for place in folders:
            files, faults = _matched(place, evaluation, skip_missing)
            paths = {row: str(path) for row, path in files.items()}
            evaluation.add(System(system_key(str(place)), place.name, {"folder": str(place)}, faults, paths))
        references, unpaired = _matched(user_path(reference), evaluation, skip_missing) if reference else ({}, {})
        model, reward = _names(model, reward, critics)
        for_builtin = model == builtin.NAME
        load_judge = judge and find_reward(judge, for_builtin, chosen_device)
        hearings = load_hearings(
            find_reward(reward, for_builtin, chosen_device)(), load_judge() if load_judge else None
        )
        realisms = load_realisms(os.fspath(vggish), os.fspath(cnn14), chosen_device) if reference else []
        if chat and evaluation.event_counter != chat.model:
            evaluation.items, evaluation.event_counter = count_by_llm(items, chat), chat.model
        if searches:
            # In this process the reward that is loaded serves both ends; a worker loads its own.
            make = partial(
                Maker, model, reward if ray else hearings[0].reward, critics or [None], str(device), precision
            )
            with open_workers(make, str(device), ray, workers) as makers, progress_bar(progress) as show:
                make_clips(
                    evaluation,
                    makers,
                    [(n, run) for run, n in itertools.product(searches, range(len(critics) or 1))],
                    baseline,
                    show,
                )
        evaluation.save()
        with progress_bar(progress, "Scoring") as show:
            results, clips = compare(
                evaluation, Meters(hearings, realisms, references, duration), unpaired, baseline, show
            )
        write_report(folder, results, clips)
    if left_out := results["left_out"]:
        say(
            f"Left out {len(left_out)} of {len(items)} prompts, which the report names. The first: {left_out[0]['why']}"
        )
    return results


def _listed(names: Name | Iterable[Name] | None) -> list[str]:
    return [os.fspath(name) for name in ([names] if isinstance(names, str | os.PathLike) else names or [])]


def _matched(folder: Path, evaluation: Evaluation, skip_missing: bool) -> tuple[dict[int, Path], dict[int, str]]:
    files, faults = match_files(folder, evaluation.items)
    if faults and not skip_missing:
        named = " ".join(itertools.islice(faults.values(), _MOST_NAMED))
        more = f" {len(faults) - _MOST_NAMED} more are at fault." * (len(faults) > _MOST_NAMED)
        raise PlancriticError(f"{named}{more} --skip-missing leaves those prompts out for every system.")
    return files, faults


def _names(model: Model | None, reward: AnyReward | None, critics: list[str]) -> tuple[Model, AnyReward | None]:
    if reward == "none":
        raise PlancriticError("An evaluation needs a reward, to score the clips by.")
    return portable(*with_defaults(model, reward, next(filter(find_trained, critics), None)))
