"""Short names for weights and prompts that stay the same wherever they are stored."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

_SAMPLED = 1021


def sample_bytes(weight: "Tensor") -> bytes:
    """Evenly spread values, rounded to fp16, so that a copy saved in that type gives the same."""
    values = weight.detach().reshape(-1)
    return values[:: len(values) // _SAMPLED + 1].half().cpu().numpy().tobytes()


def fingerprint(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]


def weights_fingerprint(weights: "Mapping[str, Tensor]") -> str:
    return fingerprint(sample_bytes(weights[name]) for name in sorted(weights))


def prompt_key(prompt: str) -> int:
    """The same for prompts that differ only in letter case, spacing or punctuation. It fits an int64."""
    words = " ".join(re.findall(r"\w+", prompt.casefold())) or prompt
    return int(fingerprint([words.encode()]), 16) >> 1
