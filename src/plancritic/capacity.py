"""What fits in a device's memory: whether a search does, and how many prompts at once."""

import math
from bisect import bisect
from dataclasses import replace

from plancritic.critics.job import Job
from plancritic.errors import PlancriticError
from plancritic.limits import SHORTEST_SECONDS
from plancritic.search.guide import Guidance
from plancritic.search.strategies import Plan

# More rows gain little once the weights are read once for this many.
CPU_ROWS, _GPU_ROWS = 64, 512
_PROMPT_STEPS = 256  # What is kept for a prompt takes up to about as much as a cache of so many.
_MOST_CLIPS = 16  # None of a batch is saved until all of it is made.
_CHUNKS = "The search's cache does not fit in memory, so it runs in chunks, which is slower and rounds differently."


def within_memory(job: Job, guidance: Guidance) -> Guidance:
    """Refuse a search that cannot run, and note one that must run in chunks."""
    generator, plan = job.generator, guidance.plan
    check_memory(job, plan, _critic_bytes(job, guidance))
    is_large = plan.stages[0].rows > 1 and _cache_bytes(job, plan) > generator.backend.cache_room()
    return replace(guidance, notes=(*guidance.notes, _CHUNKS)) if is_large and generator.runs_in_chunks else guidance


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
