"""Trains the head that reads which sounds a phrase names."""

import random
from pathlib import Path

import numpy as np
import torch
from corpus import Corpus
from loop import descend, train
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from wording import draw_phrase

from plancritic.text.sound_names import NamingHead, load_text_encoder

_PHRASES_A_STEP, _BATCH = 6, 128


@torch.no_grad()
def _encoded_batches(labels: list[str], count: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Token states, masks and targets, in batches of phrases of about one length."""
    encoder = load_text_encoder()
    rng = random.Random(0)
    phrases = sorted((draw_phrase(labels, rng) for _ in range(count)), key=lambda pair: len(encoder.ids(pair[0])))
    batches = []
    for start in range(0, count, _BATCH):
        texts, named = zip(*phrases[start : start + _BATCH], strict=True)
        ids = pad_sequence([torch.tensor(encoder.ids(text)) for text in texts], batch_first=True)
        targets = torch.stack([F.one_hot(torch.tensor(indices), len(labels) + 1).amax(0) for indices in named])
        batches.append((encoder.states(ids), ids != 0, targets.float()))
    return batches


def train_naming(work: Path, steps: int) -> None:
    labels = Corpus(work).labels
    head, batches = NamingHead(len(labels)), _encoded_batches(labels, _PHRASES_A_STEP * steps)
    head.phrase[1].bias.data.fill_(-4)  # type: ignore[operator]
    group = [torch.optim.AdamW(head.parameters(), 2e-3, weight_decay=0.1)]

    def update(rng: np.random.Generator) -> dict[str, Tensor]:
        states, mask, targets = batches[rng.integers(len(batches))]
        # The noise stands for wordings that the table lacks.
        logits = head(states + 0.08 * torch.randn_like(states[:, :1]), mask)
        loss = F.binary_cross_entropy_with_logits(logits, targets) * targets.shape[1]
        descend(loss, group)
        return {"loss": loss}

    train(work / "naming.pt", steps, head, group, update)
