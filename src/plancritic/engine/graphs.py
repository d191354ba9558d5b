"""Replays a step as a CUDA graph, which launches its hundreds of kernels at once."""

import warnings
from collections.abc import Callable, Hashable
from functools import cache

import torch

Step = Callable[[], None]


class Replayer:
    """Runs a step that works only through tensors that stay in place, and reads nothing back from them."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._captures = device, can_capture(device)
        self._layout: Hashable = None
        self._replay: Step | None = None

    def run(self, step: Step, layout: Hashable) -> None:
        """A new layout's first step is eager, and warms the libraries up. The second is captured."""
        if not self._captures or layout != self._layout:
            self._layout, self._replay = layout, None
            step()
            return
        if self._replay is None:
            try:
                self._replay = capture(step, self._device)
            except RuntimeError as error:
                reason = str(error).partition("\n")[0]
                warnings.warn(f"CUDA graphs failed ({reason}), so decoding goes on more slowly without.", stacklevel=2)
                self._captures, self._replay = False, step
        self._replay()


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


def capture(step: Step, device: torch.device) -> Step:
    """Records the step without running it."""
    stream = _side_stream(device)
    # The outer context puts the stream back, which a failed capture does not.
    with torch.cuda.device(device), torch.cuda.stream(stream):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            step()
    return graph.replay


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, as cuBLAS keeps a workspace for each stream. It makes that now, outside of any graph."""
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        for dtype in (torch.float32, torch.float16):
            square = torch.ones(8, 8, dtype=dtype, device=device)
            torch.addmm(square[0], square, square @ square)
    return stream
