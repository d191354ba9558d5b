"""`check_generator()`: whether a generator keeps the promises that a search relies on."""

from collections.abc import Sequence

import torch
from torch import Tensor

from plancritic.errors import PlancriticError
from plancritic.generators.interface import Candidates, Encodes, Generator, Resumes, Streams, Window, samples_per_frame
from plancritic.generators.own import own_generator

_ROWS, _FRAMES, _CUT = 3, 24, 12


@torch.no_grad()
def check_generator(generator: Generator, prompts: Sequence[str] = ("a dog barks", "rain falls")) -> None:
    """Raises PlancriticError, naming the first promise that is broken. It needs two prompts that the generator takes.

    Give it one that runs in fp32: in half precision, rounding can make a clip depend on its batch.
    """
    if isinstance(prompts, str) or len(prompts) != 2:
        raise PlancriticError("check_generator needs a list of two prompts.")
    generator, (first, second) = own_generator(generator), prompts
    frames, extra, sampling = min(_FRAMES, generator.max_frames), generator.extra_steps, generator.sampling
    cut, steps, hop = min(_CUT, frames // 2), frames + extra, samples_per_frame(generator)

    def require(holds: object, promise: str) -> None:
        if not holds:
            raise PlancriticError(f"The generator breaks a promise: {promise}.")

    def finish(candidates: Candidates) -> Tensor:
        candidates.advance(steps)
        return candidates.codes()

    whole = finish(generator.start([first, second], [1, 2], _ROWS, frames, sampling))
    require(whole.ndim == 3 and whole.shape[::2] == (2 * _ROWS, frames), "codes are [prompts * rows, K, frames]")
    require(whole.is_cpu and not whole.is_floating_point(), "codes are integers on the CPU")
    require(len(whole.unique(dim=0)) == len(whole), "candidates differ")
    alone, other = (finish(generator.start([second], [seed], _ROWS, frames, sampling)) for seed in (2, 3))
    require(torch.equal(alone, whole[_ROWS:]), "a prompt and a seed give the same codes, whatever else is in the batch")
    require(not torch.equal(alone, other), "another seed gives other codes")

    candidates = generator.start([first, second], [1, 2], _ROWS, frames, sampling)
    ticks: list[None] = []
    candidates.advance(cut + extra, lambda: ticks.append(None))
    require(len(ticks) == cut + extra, "advance calls on_step once a step")
    require((before := candidates.codes().clone()).shape[-1] == cut, "after S steps there are S - extra_steps frames")
    candidates.select(parents := torch.tensor([2, 2, 3, 5]))
    require(torch.equal(candidates.codes(), before[parents]), "select reorders, repeats and drops rows")
    after = finish(candidates)
    require(torch.equal(after[..., :cut], before[parents]), "frames that are made never change")
    require(not torch.equal(after[0], after[1]), "forks go their own ways")

    for draft in (True, False):
        audio = generator.decode(whole[:2], draft)
        require(audio.ndim == 3 and audio.shape[::2] == (2, frames * hop), "audio is [rows, channels, samples]")
        require(audio.is_cpu and audio.dtype == torch.float32 and audio.isfinite().all(), "audio is finite fp32")
    require(generator.decode(whole[:1, :, :1], True).shape[-1] == hop, "a single frame decodes")
    if isinstance(generator, Streams):
        (stream := generator.audio_stream()).audio(before, 0)
        stream.select(parents)
        streamed, expected = stream.audio(after, 2), generator.decode(after)[..., 2 * hop :]
        is_alike = streamed.shape == expected.shape and (streamed - expected).norm() <= 1e-3 * expected.norm()
        require(is_alike, "a stream gives the audio that decode does")
    if isinstance(generator, Encodes):
        require(generator.encode(audio[0]).shape == whole.shape[1:], "encode gives a frame of codes for each of audio")
    if isinstance(generator, Resumes):
        for given in (before[::_ROWS], before):
            resumed = finish(
                generator.resume([first, second], [1, 2], _ROWS, Window(frames, given, 0, frames), sampling)
            )
            kept = given.repeat_interleave(len(whole) // len(given), 0)
            require(resumed.shape == whole.shape and torch.equal(resumed[..., :cut], kept), "resume keeps given frames")
