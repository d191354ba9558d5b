"""The networks that turn a clip into what FAD, FD, IS and KL are computed from."""

import math
import os
from collections.abc import Callable, Mapping
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic import builtin
from plancritic.audio.mel import MelSpectrogram
from plancritic.audio.resample import resample
from plancritic.errors import PlancriticError
from plancritic.evaluation.cnn14 import Cnn14
from plancritic.evaluation.vggish import VGGish
from plancritic.evaluation.weight_files import download, read_weights
from plancritic.files import user_path
from plancritic.fingerprint import weights_fingerprint
from plancritic.rewards.sound_tower import WINDOW_MELS, SoundTower

DOWNLOAD = "download"
_PADDED_SAMPLES = 32_000  # audioldm_eval pads shorter clips to this with silence, at either sample rate.
_WINDOWS_AT_ONCE = 16


class Unreachable(PlancriticError):
    """The official weights could not be downloaded."""


class Embedding(NamedTuple):
    rows: np.ndarray  # [n, D], the samples that the clip adds to a Fréchet distance
    logits: np.ndarray | None  # [C], if the network classifies


class Embedder(Protocol):
    name: str
    fingerprint: str  # of its weights

    def embed(self, audio: np.ndarray, sample_rate: int) -> Embedding:
        """For mono float32 audio [samples] at any rate."""


class _Release(NamedTuple):
    network: str
    file: str
    url: str
    sha256: str


_VGGISH = _Release(
    "VGGish",
    "vggish-10086976.pth",
    "https://github.com/harritaylor/torchvggish/releases/download/v0.1/vggish-10086976.pth",
    "10086976245803799d9194e9a73d9b6c1549c71d1b80106f5cade5608a561f4b",
)
_CNN14 = _Release(
    "Cnn14",
    "Cnn14_16k_mAP=0.438.pth",
    "https://zenodo.org/record/3987831/files/Cnn14_16k_mAP%3D0.438.pth?download=1",
    "e2ee543a27919542c2ea03eabaa70b24dcd4e6c8e05621de6b67a94e4c5058e6",
)


def load_vggish(source: str, device: torch.device) -> Embedder:
    """From a path or "download". A clip gives a row for each 0.96 s patch, and no logits."""
    return _NetworkEmbedder("vggish", _load(_VGGISH, source, lambda _: VGGish()), device)


def load_cnn14(source: str, device: torch.device) -> Embedder:
    """From a path or "download", which is the 16 kHz checkpoint. A clip gives one row, and AudioSet's logits."""
    network = _load(_CNN14, source, Cnn14.suiting)
    return _NetworkEmbedder("cnn14" if network.sample_rate == 16_000 else "cnn14-32k", network, device)


class ScorerEmbedder:
    """The built-in scorer's tower, as a stand-in. Its figures cannot be compared with published ones."""

    name = builtin.NAME

    def __init__(self, device: torch.device) -> None:
        weights, tower = builtin.weights("scorer"), SoundTower(len(builtin.sounds()))
        tower.load_state_dict(weights)
        self.fingerprint = weights_fingerprint(weights)
        self._device, self._mel, self._tower = device, MelSpectrogram().to(device), tower.eval().to(device)
        self._classify = tower.head.pop(-1)

    @torch.inference_mode()
    def embed(self, audio: np.ndarray, sample_rate: int) -> Embedding:
        wave = _prepare(audio, sample_rate, MelSpectrogram.SAMPLE_RATE, 2 * MelSpectrogram.HOP)
        # The tower pools over time, so a clip shorter than a window is one window, with no padding.
        length = min(WINDOW_MELS * MelSpectrogram.HOP, len(wave))
        batches = wave.unfold(0, length, length).split(_WINDOWS_AT_ONCE)
        rows = torch.cat([self._tower(self._mel(batch.to(self._device))) for batch in batches])
        return _embedding(self.name, rows, self._classify(rows).log_softmax(1).logsumexp(0) - math.log(len(rows)))


class _NetworkEmbedder:
    def __init__(self, name: str, network: VGGish | Cnn14, device: torch.device) -> None:
        self.name, self.fingerprint = name, weights_fingerprint(dict(network.named_parameters()))
        self._network = network.to(device)

    @torch.inference_mode()
    def embed(self, audio: np.ndarray, sample_rate: int) -> Embedding:
        wave = _prepare(audio, sample_rate, self._network.sample_rate, _PADDED_SAMPLES)
        return _embedding(self.name, *self._network(wave))


def _prepare(audio: np.ndarray, sample_rate: int, target_rate: int, fewest: int) -> Tensor:
    # The mean goes first: resampling or padding would turn an offset into a click at each end.
    centred = (audio - np.float32(audio.mean(dtype=np.float64))).astype(np.float32, copy=False)
    wave = torch.from_numpy(resample(centred, sample_rate, target_rate))
    return wave if len(wave) >= fewest else F.pad(wave, (0, fewest - len(wave)))


def _embedding(name: str, rows: Tensor, logits: Tensor | None) -> Embedding:
    if not all(part.isfinite().all() for part in (rows, logits) if part is not None):
        raise PlancriticError(f"The {name} embedding is not finite: the clip or the network's weights are damaged.")
    return Embedding(rows.cpu().numpy(), None if logits is None else logits.cpu().numpy())


def _load(release: _Release, source: str, build: Callable[[Mapping[str, Tensor]], VGGish | Cnn14]) -> VGGish | Cnn14:
    file = _downloaded(release) if source == DOWNLOAD else user_path(source)
    subject = f"The {release.network} file '{file}'"
    remedy = " Delete it to download it again." * (source == DOWNLOAD)
    try:
        weights = read_weights(file)
    except OSError as error:
        raise PlancriticError(f"{subject} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise PlancriticError(f"{subject} {error}.{remedy}") from error
    with torch.device("meta"):
        network = build(weights)
    expected = network.state_dict()
    if mismatch := _mismatch(weights, expected):
        raise PlancriticError(f"{subject} holds another network: {mismatch}.{remedy}")
    network.load_state_dict(
        {key: weights[key].to(like.dtype).contiguous() for key, like in expected.items()}, assign=True
    )
    return network.eval().requires_grad_(False)


def _mismatch(stored: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> str | None:
    if missing := expected.keys() - stored.keys():
        return f"it lacks the weight {min(missing)}"
    if extra := stored.keys() - expected.keys():
        return f"it has the extra weight {min(extra)}"
    for key, like in expected.items():
        if stored[key].shape != like.shape:
            return f"its {key} has shape {list(stored[key].shape)}, not {list(like.shape)}"
    return None


def _downloaded(release: _Release) -> Path:
    file = Path(torch.hub.get_dir(), "checkpoints", release.file)
    if not os.path.exists(file):
        try:
            download(release.url, release.sha256, file)
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            cause = getattr(reason, "strerror", None) or str(reason).strip() or type(error).__name__
            raise Unreachable(
                f"Cannot download {release.network} from {release.url} to {file.parent} ({cause}). "
                "Fetch it another way and give its path."
            ) from error
    return file
