"""Turns the options of `generate` into a job and its search, or refuses them."""

import math
from bisect import bisect
from dataclasses import asdict, replace

from torch import Tensor

from plancritic.critics.job import Job
from plancritic.engine.sampling import Sampling
from plancritic.errors import PlancriticError
from plancritic.generators.interface import Generator, Resumes
from plancritic.limits import LONGEST_SECONDS, SHORTEST_SECONDS
from plancritic.options import DURATION, Options
from plancritic.rewards.interface import Reward
from plancritic.rewards.sums import avoiding
from plancritic.search.guide import Guidance, Guide
from plancritic.search.strategies import Plan

# More rows gain little once the weights are read once for this many.
CPU_ROWS, _GPU_ROWS = 64, 512
_PROMPT_STEPS = 256  # What is kept for a prompt takes up to about as much as a cache of so many.
_MOST_CLIPS = 16  # None of a batch is saved until all of it is made.


def lay_out(
    generator: Generator, reward: Reward | None, guide: Guide, options: Options, opening: Tensor | None
) -> tuple[Job, Guidance]:
    """What every clip has in common; a job's prompts and seeds are filled in for each."""
    length = (generator, options.duration, 0 if opening is None else opening.shape[-1])
    samples, frames = _new_samples(*length), new_frames(*length)
    if options.avoid and not reward:
        raise PlancriticError("avoid is a penalty in the reward, and the reward is 'none'.")
    reward = reward and avoiding(reward, options.avoid)
    job = Job(generator, reward, [], [], frames, samples, _sampling(generator, options), opening)
    if job.slides and not isinstance(generator, Resumes):
        longest = generator.max_frames / generator.frame_rate
        raise PlancriticError(f"The model '{generator.name}' makes clips of up to {longest:g} s, not {job.duration:g}.")
    search = "sample" if reward is None and options.search == "auto" else options.search
    guidance = guide.lay_out(job, search, options.budget, options.select == "critic")
    if reward is None and guidance.plan.stages[0].rows > 1:
        raise PlancriticError(f"The search '{search}' needs a reward. With the reward 'none', use 'sample'.")
    plan, critic_bytes = guidance.plan, _critic_bytes(job, guidance)
    check_memory(job, plan, critic_bytes)
    if (
        generator.runs_in_chunks
        and plan.stages[0].rows > 1
        and _cache_bytes(job, plan) > generator.backend.cache_room()
    ):
        note = (
            "The search's cache does not fit in memory, so it runs in chunks, which is slower and rounds differently."
        )
        guidance = replace(guidance, notes=(*guidance.notes, note))
    return job, guidance


def _cache_bytes(job: Job, plan: Plan) -> int:
    return max(job.cache_bytes(stage.rows, stage.end) for stage in plan.stages)


def _critic_bytes(job: Job, guidance: Guidance) -> int:
    if not (guidance.trained and guidance.plan.needs_critic):
        return 0
    return guidance.trained.network(job).step_bytes * max(stage.rows * stage.end for stage in guidance.plan.stages)


def check_memory(job: Job, plan: Plan, critic_bytes: int = 0) -> None:
    generator, free = job.generator, job.generator.backend.free_bytes()
    needed = critic_bytes + (job.cache_bytes(1, job.steps) if generator.runs_in_chunks else _cache_bytes(job, plan))
    if needed <= free:
        return
    if critic_bytes and needed - critic_bytes <= free:
        instead = "--critic listen would fit"
    elif rows := free // job.cache_bytes(1, job.steps):
        instead = f"--search best-of:{rows} would fit"
    else:
        frames = bisect(range(1, job.frames), free, key=lambda n: job.cache_bytes(1, n + generator.extra_steps))
        seconds = math.floor(10 * frames / generator.frame_rate) / 10
        fits = seconds >= SHORTEST_SECONDS and job.opening is None
        instead = f"--search sample --duration {seconds:g} would fit" if fits else "Use a smaller model"
    raise PlancriticError(
        f"The search '{plan.name}' needs {needed / 1e9:.1f} GB for its cache, and {free / 1e9:.1f} GB is free. "
        f"{instead}."
    )


def prompts_at_once(job: Job, plan: Plan, critic_bytes: int = 0) -> int:
    """As many as keep the device busy, with half of its memory left for the codec and the reward."""
    backend, widest = job.generator.backend, max(stage.rows for stage in plan.stages)
    busy = (CPU_ROWS if backend.device.type == "cpu" else _GPU_ROWS) // widest
    needed = _cache_bytes(job, plan) + critic_bytes + job.cache_bytes(1, _PROMPT_STEPS)
    return max(min(busy, backend.free_bytes() // 2 // max(needed, 1)), 1)


def clips_at_once(job: Job, guidance: Guidance) -> int:
    """A generator that does not say what memory it takes gets one prompt at a time."""
    if not job.cache_bytes(1, job.steps):
        return 1
    return min(prompts_at_once(job, guidance.plan, _critic_bytes(job, guidance)), _MOST_CLIPS)


def new_frames(generator: Generator, duration: float | None, given_frames: int = 0) -> int:
    """How many it takes to reach a duration, which is what a budget is counted against."""
    samples = _new_samples(generator, duration, given_frames)
    return math.ceil(round(samples * generator.frame_rate / generator.sample_rate, 6))


def _new_samples(generator: Generator, duration: float | None, given_frames: int) -> int:
    given = given_frames / generator.frame_rate
    duration = duration or min(given + DURATION, LONGEST_SECONDS)
    if round(duration - given, 6) < SHORTEST_SECONDS:
        raise PlancriticError(
            f"The clip to continue lasts {given:g} s. The duration counts that too, so {duration:g} s leaves "
            f"less than {SHORTEST_SECONDS} s to add."
        )
    return round(duration * generator.sample_rate) - round(given * generator.sample_rate)


def _sampling(generator: Generator, options: Options) -> Sampling:
    if options.guidance not in (None, 1) and not generator.has_guidance:
        raise PlancriticError(f"The model '{generator.name}' has no guidance branch. Leave out --guidance.")
    given = {name: value for name in asdict(generator.sampling) if (value := getattr(options, name)) is not None}
    return replace(generator.sampling, **given)
