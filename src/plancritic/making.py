"""Runs one job's search, and finishes each winner as a `Clip`."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace

import torch

from plancritic.audio.loudness import normalise
from plancritic.audio.resample import resample
from plancritic.clip import Clip
from plancritic.critics.job import Job
from plancritic.critics.setup import model_fingerprint
from plancritic.options import Options
from plancritic.rewards.interface import Reward
from plancritic.rewards.sums import first_embedding
from plancritic.rewards.timeline import find_events
from plancritic.search.guide import Guidance
from plancritic.search.loop import Outcome, run_search
from plancritic.text.events import turn_texts


@torch.no_grad()
def make_clips(
    job: Job,
    prompts: Sequence[str],
    reward: Reward | None,
    guidance: Guidance,
    options: Options,
    notes: Mapping[str, list[str]],
    on_tokens: Callable[[int], None],
) -> list[Clip]:
    """`prompts` and `reward` are as the user gave them; the job's may be last turns, or hold a penalty.

    Each clip counts an equal share of the time.
    """
    started = time.perf_counter()
    outcome = run_search(job, guidance.plan.stages, guidance.make_critic(job), on_tokens)
    clips = [
        _finish(job, outcome, index, prompt, reward, guidance, options, notes[prompt])
        for index, prompt in enumerate(prompts)
    ]
    return [replace(clip, seconds=(time.perf_counter() - started) / len(clips)) for clip in clips]


def _finish(
    job: Job,
    outcome: Outcome,
    index: int,
    prompt: str,
    reward: Reward | None,
    guidance: Guidance,
    options: Options,
    notes: list[str],
) -> Clip:
    generator, searched, winner = job.generator, job.prompts[index], outcome.winners[index]
    codes, whole, given = winner.codes, winner.audio, 0
    if job.opening is not None:
        codes, given = torch.cat([job.opening, codes], 1), job.opening.shape[1] * job.samples_per_frame
        whole = generator.decode(codes[None])[0, :, : given + job.samples]
    events, onset = [], given / generator.sample_rate
    if listener := first_embedding(reward):
        events = find_events(listener, searched, winner.audio, generator.sample_rate, onset)
    rate = options.sample_rate or generator.sample_rate
    audio = resample(whole.T.squeeze(1).contiguous().numpy(), generator.sample_rate, rate)
    return Clip(
        prompt=prompt,
        audio=normalise(audio, rate, options.normalize),
        sample_rate=rate,
        score=winner.score,
        events=events,
        notes=[*notes, *guidance.notes],
        seed=job.seeds[index],
        model=generator.name,
        model_fingerprint=model_fingerprint(generator),
        licence=generator.licence,
        reward=reward.name if reward else "none",
        critic=guidance.critic,
        search=guidance.plan.name,
        settings={
            **asdict(job.sampling),
            "duration": options.duration or (given + job.samples) / generator.sample_rate,
            "select": options.select,
            "normalize": options.normalize,
            **({"avoid": list(options.avoid)} if options.avoid else {}),
            **({"turns": turn_texts(searched, generator.reading)} if job.slides else {}),
            **({"continued_at": onset} if given else {}),
            "device": str(generator.backend.device),
            "precision": generator.backend.precision,
        },
        tokens=outcome.tokens,
        seconds=0,
        decode_seconds=outcome.decode_seconds / len(job.prompts),
        codes=codes.numpy(),
        history=winner.history,
    )
