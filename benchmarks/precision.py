"""How far each precision's next-token distribution is from fp32's, along clips that fp32 sampled."""

import argparse
import json
from typing import Any

import numpy as np
import torch
from searches import interval
from torch import Tensor

import plancritic
from plancritic.options import Options


@torch.inference_mode()
def _log_chances(generator: Any, prompts: list[str], tokens: Tensor) -> Tensor:
    """[prompts, S, K, V] after guidance and temperature, with tokens [prompts, K, S] forced."""
    sampling, steps = generator.sampling, tokens.shape[-1]
    texts = [generator.text_states(prompt, steps - generator.extra_steps) for prompt in prompts]
    stepper, logits = generator.decoder.stepper(texts, 1, sampling.guidance, steps), []
    stepper.cache.reserve(steps)
    previous = torch.full_like(tokens[:, None, :, 0], generator.pattern.pad)
    for column in tokens.unbind(-1):

        def choose(found: Tensor, codebooks: slice, column: Tensor = column) -> Tensor:
            logits.append(found.cpu())
            return column[:, codebooks]

        stepper.draw(stepper.step(previous)[0], choose)
        stepper.cache.move_on()
        previous = column[:, None]
    return (torch.cat(logits, 1).unflatten(1, (steps, -1)) / sampling.temperature).log_softmax(-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--precision", nargs="+", default=["fp16", "bf16", "int8"])
    parser.add_argument("--first", type=int, default=40)
    given = parser.parse_args()
    prompts = plancritic.read_prompts(given.prompts)[: given.first]
    pipeline = plancritic.load(given.model, reward="none", precision="fp32")
    exact: Any = pipeline.generator
    codes = np.stack([clip.codes for clip in pipeline.stream(prompts, Options(seed=0))])
    tokens = exact.tokens(torch.from_numpy(codes).long().to(exact.backend.device))
    truth, drawn = _log_chances(exact, prompts, tokens), tokens.mT.cpu() != exact.pattern.pad
    for precision in given.precision:
        theirs = _log_chances(
            plancritic.load(given.model, reward="none", precision=precision).generator, prompts, tokens
        )
        divergence = (truth.exp() * (truth - theirs)).sum(-1)[drawn].view(len(prompts), -1)
        figures = {"millinats a token": interval(1000 * divergence.mean(1).numpy())}
        print(json.dumps({"precision": precision} | figures | {"worst": round(1000 * float(divergence.max()), 2)}))


if __name__ == "__main__":
    main()
