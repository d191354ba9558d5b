"""The parts of a step that torch's operators do slowly on a CPU, each as one compiled loop.

Every row is computed on its own, so its result does not depend on its neighbours.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from plancritic.engine.jit import compiled, share_out
from plancritic.engine.lanes import array, lanes, load, save, total, zeros

ZERO_POINT = 128
_MOST_LANES = 64
_LOG2_E, _LOWEST = np.float32(math.log2(math.e)), np.float32(-np.inf)
_EXP2_TERMS = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in reversed(range(7)))
_FEWEST_TO_SHARE = 16_384  # numbers; for fewer, waking a thread takes longer than the work


def attend_to_slots(qkv: Tensor, store: Tensor, slots: Tensor, step: int) -> Tensor:
    """Write qkv [rows, 3 * width] to its slots of store [2, heads, slots, head width], and attend over the past."""
    rows, (_, heads, _, width) = len(qkv), store.shape
    mixed = qkv.new_empty(rows, heads * width)
    given = (array(qkv).reshape(rows, 3, heads, width), array(store), array(slots), step, array(mixed), lanes(width))
    _attend_all(torch.get_num_threads(), rows * heads, *given)
    return mixed


@compiled
def _attend_all(threads: int, tasks: int, *given: Any) -> None:
    share_out(_attend, threads, tasks, given)


@compiled
def _attend(
    first: int, last: int, qkv: ndarray, store: ndarray, slots: ndarray, step: int, mixed: ndarray, size: Any
) -> None:
    weights, width = np.empty(step + 1, np.float32), store.shape[3]
    for task in range(first, last):
        # One head of every row in turn, so that what forks share stays in the processor's cache.
        head, row = divmod(task, len(qkv))
        for half in range(2):
            save(store, (half, head, slots[row, step]), load(qkv, (row, 1 + half, head), size))
        query = load(qkv, (row, 0, head), size) * width**-0.5
        top = _LOWEST
        for past in range(step + 1):
            weights[past] = total(query * load(store, (0, head, slots[row, past]), size))
            top = max(top, weights[past])
        _softmax(weights, top)
        mix = zeros(size)
        for past in range(step + 1):
            mix += load(store, (1, head, slots[row, past]), size) * weights[past]
        save(mixed, (row, head * width), mix)


@compiled
def _softmax(scores: ndarray, top: np.float32) -> None:
    """In place, given the highest score. The library's exp would keep the loop from being vectorised."""
    mass = np.float32(0)
    for index in range(len(scores)):
        power = max((scores[index] - top) * _LOG2_E, np.float32(-126))
        whole = np.rint(power)
        weight = np.float32(0)
        for term in _EXP2_TERMS:
            weight = weight * (power - whole) + term
        scores[index] = weight = weight * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        mass += weight
    for index in range(len(scores)):
        scores[index] /= mass


def add_folded_attention(tables: Tensor, offsets: Tensor, edges: Tensor, residual: Tensor, x: Tensor) -> None:
    """Add attention from x [rows, width] to the tokens edges[p] to edges[p + 1], for the rows of each prompt p.

    Of tables [2, heads, tokens, width], the first turns a row into scores, and the second weights into the output.
    """
    size = lanes(math.gcd(tables.shape[3], _MOST_LANES))
    _fold_all(min(torch.get_num_threads(), len(x)), len(x), *map(array, (residual, x, tables, offsets, edges)), size)


@compiled
def _fold_all(threads: int, tasks: int, *given: Any) -> None:
    share_out(_fold, threads, tasks, given)


@compiled
def _fold(
    first: int, last: int, residual: ndarray, x: ndarray, tables: ndarray, offsets: ndarray, edges: ndarray, size: Any
) -> None:
    (_, heads, tokens, width), stride = tables.shape, len(size.lanes)
    weights, state, update = np.empty(tokens, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(first, last):
        prompt = row * (len(edges) - 1) // len(x)
        start, stop = edges[prompt], edges[prompt + 1]
        for at in range(0, width, stride):
            save(state, (at,), load(x, (row, at), size))
            save(update, (at,), load(residual, (row, at), size))
        for head in range(heads):
            top = _LOWEST
            for token in range(start, stop):
                products = zeros(size)
                for at in range(0, width, stride):
                    products += load(state, (at,), size) * load(tables, (0, head, token, at), size)
                weights[token] = total(products) + offsets[token, head]
                top = max(top, weights[token])
            _softmax(weights[start:stop], top)
            for at in range(0, width, stride):
                mix = load(update, (at,), size)
                for token in range(start, stop):
                    mix += load(tables, (1, head, token, at), size) * weights[token]
                save(update, (at,), mix)
        for at in range(0, width, stride):
            save(residual, (row, at), load(update, (at,), size))


def quantise_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    """Bytes, and each row's scale [rows, 1], such that fp32 x is about (bytes - ZERO_POINT) * scale."""
    numbers = x.contiguous().numpy()
    rounded, scales = np.empty(numbers.shape, np.uint8), np.empty((len(numbers), 1), np.float32)
    _quantise_all(
        torch.get_num_threads() if numbers.size > _FEWEST_TO_SHARE else 1, len(numbers), numbers, rounded, scales
    )
    return torch.from_numpy(rounded), torch.from_numpy(scales)


@compiled
def _quantise_all(threads: int, tasks: int, *given: Any) -> None:
    share_out(_quantise, threads, tasks, given)


@compiled
def _quantise(first: int, last: int, numbers: ndarray, rounded: ndarray, scales: ndarray) -> None:
    bits = numbers.view(np.int32)
    for row in range(first, last):
        # Without their signs, floats order as their bits do, and a maximum of integers is vectorised.
        top = np.int32(1 << 23)
        for at in range(numbers.shape[1]):
            top = max(top, np.int32(bits[row, at] & 0x7FFFFFFF))
        scales[row, 0] = scale = np.int32(top).view(np.float32) / np.float32(ZERO_POINT - 1)
        for at in range(numbers.shape[1]):
            rounded[row, at] = np.int32(numbers[row, at] / scale + np.float32(ZERO_POINT + 0.5))
