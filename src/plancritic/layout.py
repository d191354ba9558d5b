"""Turns the options of `generate` into a job and its search, or refuses them."""

import math
from dataclasses import asdict, replace

from torch import Tensor

from plancritic.capacity import within_memory
from plancritic.critics.job import Job
from plancritic.engine.sampling import Sampling
from plancritic.errors import PlancriticError
from plancritic.generators.interface import Generator, Resumes
from plancritic.limits import LONGEST_SECONDS, SHORTEST_SECONDS
from plancritic.options import DURATION, Options
from plancritic.rewards.interface import Reward
from plancritic.rewards.sums import avoiding
from plancritic.search.guide import Guidance, Guide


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
    return job, within_memory(job, guidance)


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
