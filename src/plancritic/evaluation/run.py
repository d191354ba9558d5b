"""`evaluate()`: makes or finds each system's clips, measures them, and writes the report."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from plancritic import builtin
from plancritic.critics.find import find_trained
from plancritic.engine.backend import choose_device
from plancritic.errors import PlancriticError
from plancritic.evaluation.audio_folders import require_files
from plancritic.evaluation.comparison import compare
from plancritic.evaluation.folder import Evaluation
from plancritic.evaluation.items import check_items, choose_items, count_by_llm, count_by_splitter
from plancritic.evaluation.meters import MeterChoice, check_hearings
from plancritic.evaluation.report import write_report
from plancritic.evaluation.searches import Maker, make_clips
from plancritic.files import Name, claim, listed, user_path
from plancritic.generators.find import Model
from plancritic.options import SEEDS, Options, check_number
from plancritic.pipeline import with_defaults
from plancritic.rewards.find import AnyReward
from plancritic.terminal import progress_bar, say
from plancritic.text.prompts import captions_of
from plancritic.training.chat import Chat
from plancritic.training.workers import open_workers, portable

_DEFAULT_SEARCHES = ("sample", "best-of:16", "auto")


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
    vggish: Name | None = None,
    cnn14: Name | None = None,
    baseline: str | None = None,
    skip_missing: bool = False,
    column: str | None = None,
    first: int | None = None,
    llm: str | None = None,
    llm_model: str | None = None,
    seed: int = 0,
    budget: int | None = None,
    select: str = Options.select,
    duration: float | None = None,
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
    first = None if first is None else check_number("first", first, int, 1, 10**7)
    every_item, critics = choose_items(captions_of(prompts, column)), listed(critic)
    check_items(every_item[:first])
    items = count_by_splitter(every_item[:first])
    if reward == "none":
        raise PlancriticError("An evaluation needs a reward, to score the clips by.")
    find_files = partial(require_files, items=every_item, first=first, skip_missing=skip_missing)
    chosen_device, chat = choose_device(str(device)), Chat(llm, llm_model) if llm else None
    with claim(folder := user_path(output), "clips/*", "measures"):
        evaluation = Evaluation.open(folder, items, check_number("seed", seed, int, 0, SEEDS - 1))
        model, reward = portable(*with_defaults(model, reward, next(filter(find_trained, critics), None)))
        for_builtin, named = model == builtin.NAME, listed(search) or [*_DEFAULT_SEARCHES] * (not audio)
        choice = MeterChoice(reward, judge, reference, vggish, cnn14, duration).over(evaluation.meters, bool(named))
        options = Options(budget=budget, select=select, duration=choice.duration)
        options = replace(options, temperature=temperature, top_k=top_k, top_p=top_p, guidance=guidance)
        runs = [(number, replace(options, search=name)) for name in named for number in range(len(critics) or 1)]
        asked_for = [evaluation.add_audio(path, *find_files(path)) for path in map(user_path, listed(audio))]
        references, left_out = find_files(user_path(choice.reference)) if choice.reference else ({}, {})
        left_out |= check_hearings(hearings := choice.hearings(for_builtin, chosen_device), evaluation)
        evaluation.meters = replace(choice, reward=choice.reward or hearings[0].reward.name).stored()
        choice = replace(choice, reward=hearings[0].reward)
        del hearings  # A judge that was held meanwhile would count towards each search's memory.
        if chat and evaluation.event_counter != chat.model:
            evaluation.items, evaluation.event_counter = count_by_llm(items, chat), chat.model
        if runs:
            make = partial(Maker, model, reward if ray else choice.reward, critics or [None], str(device), precision)
            with open_workers(make, str(device), ray, workers) as makers, progress_bar(progress) as show:
                asked_for += make_clips(evaluation, makers, runs, baseline, show)
            del makers
        evaluation.save()
        meters = choice.load(for_builtin, chosen_device, references)
        with progress_bar(progress, "Scoring") as show:
            results, clips = compare(evaluation, meters, left_out, baseline, show)
        results |= {"reference": evaluation.meters.get("reference"), "asked_for": [one.name for one in asked_for]}
        write_report(folder, results, clips)
    if faults := results["left_out"]:
        say(f"Left out {len(faults)} of {len(items)} prompts, which the report names. The first: {faults[0]['why']}")
    return results
