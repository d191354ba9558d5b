"""Fetches and opens the pickled weight files that VGGish and Cnn14 are published in."""

import pickle
import socket
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import numpy as np
import torch
from torch import Tensor

_PATIENCE_SECONDS, _STALL_SECONDS = 10, 30


def download(url: str, sha256: str, file: Path) -> None:
    """The file takes its name only when it is whole and has this hash."""
    file.parent.mkdir(parents=True, exist_ok=True)
    # A socket's timeout does not cover looking the host up, and starts anew for each of its addresses.
    knock = threading.Thread(target=_knock, args=[url], daemon=True)
    knock.start()
    knock.join(_PATIENCE_SECONDS)
    if knock.is_alive():
        raise TimeoutError(f"no answer in {_PATIENCE_SECONDS} s")
    usual = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_STALL_SECONDS)  # torch sets none of its own.
    try:
        torch.hub.download_url_to_file(url, str(file), hash_prefix=sha256, progress=False)
    except RuntimeError as error:
        raise OSError("what arrived is cut short, or is another file") from error
    finally:
        socket.setdefaulttimeout(usual)


def read_weights(file: Path) -> dict[str, Tensor]:
    """The tensors of a state dict, bare or under "model". A ValueError completes "the file ..."."""
    with file.open("rb") as stream, torch.serialization.safe_globals(_numpy_parts()), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch remarks on odd pickles before it refuses them.
        try:
            stored = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged pickle can raise almost anything.
            if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
                raise ValueError("holds more than tensors and arrays, which is unsafe to open") from error
            raise ValueError("is cut short, damaged or not a PyTorch checkpoint") from error
    weights = stored.get("model", stored) if isinstance(stored, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise ValueError("does not hold a network's weights")
    return {str(key): value for key, value in weights.items()}


def _knock(url: str) -> None:
    with suppress(Exception):  # A refusal is an answer too, and the download will report it.
        urlopen(Request(url, method="HEAD"), timeout=_STALL_SECONDS).close()


def _numpy_parts() -> list[Any]:
    """What pickled arrays of numbers are made from. Cnn14's file keeps its training sampler's state in some."""
    builders = {"_reconstruct": np.zeros(0).__reduce__()[0], "scalar": np.int64(0).__reduce__()[0]}
    # NumPy 2 renamed `core`.
    named = [(builders[name], f"numpy.{core}.multiarray.{name}") for name in builders for core in ("core", "_core")]
    kinds = {type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]}
    return [np.ndarray, np.dtype, *named, *kinds]
