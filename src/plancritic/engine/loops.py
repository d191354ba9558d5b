"""The parts of a step that torch's operators do slowly on a CPU, each as one compiled loop.

Every row is computed on its own, so its result does not depend on its neighbours.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from plancritic.engine.jit import compiled, share_out
from plancritic.engine.lanes import array, lanes, load, prefetch, save, total, zeros

ZERO_POINT = 128
_MOST_LANES = 64
_LOG2_E, _LOWEST, _UNIT = np.float32(math.log2(math.e)), np.float32(-np.inf), np.float32(2**30)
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
            prefetch(store, (1, head, slots[row, past]), size)
            weights[past] = total(query * load(store, (0, head, slots[row, past]), size))
            top = max(top, weights[past])
        _softmax(weights, top)
        mix, (next_head, next_row) = zeros(size), divmod(min(task + 1, last - 1), len(qkv))
        for past in range(step + 1):
            prefetch(store, (0, next_head, slots[next_row, past]), size)
            mix += load(store, (1, head, slots[row, past]), size) * weights[past]
        save(mixed, (row, head * width), mix)


@compiled
def _softmax(scores: ndarray, top: np.float32) -> None:
    """In place, given the highest score. The library's exp would keep the loop from being vectorised."""
    mass = np.int64(0)  # In fixed point, as integers may be added in any order.
    for index in range(len(scores)):
        power = max((scores[index] - top) * _LOG2_E, np.float32(-126))
        whole = np.rint(power)
        weight = np.float32(0)
        for term in _EXP2_TERMS:
            weight = weight * (power - whole) + term
        scores[index] = weight = weight * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        mass += np.int32(weight * _UNIT)
    share = _UNIT / np.float32(mass)
    for index in range(len(scores)):
        scores[index] *= share


def copy_slots(old: Tensor, slots: Tensor, new: Tensor) -> None:
    """Those slots of a store become the first of a new one."""
    old, new = old.flatten(0, 1), new.flatten(0, 1)
    _copy_all(torch.get_num_threads(), len(old), array(old), array(slots), array(new), lanes(old.shape[2]))


@compiled
def _copy_all(threads: int, tasks: int, *given: Any) -> None:
    share_out(_copy, threads, tasks, given)


@compiled
def _copy(first: int, last: int, old: ndarray, slots: ndarray, new: ndarray, size: Any) -> None:
    for head in range(first, last):
        for place, slot in enumerate(slots):
            save(new, (head, place), load(old, (head, slot), size))


def folded_attention(keys: Tensor, values: Tensor, offsets: Tensor, lengths: list[int]) -> Callable[..., None]:
    """Gives add(residual, x), for rows [rows, width] of prompts of those lengths, a prompt's rows together.

    Keys [heads, tokens, width] turn a row into scores, to which offsets [tokens, heads] are added. Values of the same
    shape turn the weights into the output.
    """
    stride = math.gcd(keys.shape[2], _MOST_LANES)
    blocks = values.unflatten(2, (-1, stride)).permute(2, 0, 1, 3)
    tables = [*(array(part.contiguous()) for part in (keys, blocks, offsets)), np.cumsum([0, *lengths]), lanes(stride)]
    return lambda residual, x: _fold_all(torch.get_num_threads(), array(residual), array(x), *tables)


@compiled
def _fold_all(
    threads: int,
    residual: ndarray,
    x: ndarray,
    keys: ndarray,
    blocks: ndarray,
    offsets: ndarray,
    edges: ndarray,
    size: Any,
) -> None:
    prompts = len(edges) - 1
    weights = np.empty((len(x) // prompts, *keys.shape[:2]), np.float32)
    share_out(_weigh, threads, prompts * len(keys), (x, keys, offsets, edges, weights, size))
    share_out(_mix, threads, prompts * len(blocks), (residual, blocks, edges, weights, size))


@compiled
def _weigh(
    first: int, last: int, x: ndarray, keys: ndarray, offsets: ndarray, edges: ndarray, weights: ndarray, size: Any
) -> None:
    """Like `_mix`, it takes rows in twos, which share the reading of the table. An odd row pairs with itself."""
    rows = len(weights)
    for task in range(first, last):
        prompt, head = divmod(task, len(keys))
        start, stop = edges[prompt], edges[prompt + 1]
        for one in range(0, rows, 2):
            two = min(one + 1, rows - 1)
            for token in range(start, stop):
                ones = twos = zeros(size)
                for at in range(0, x.shape[1], len(size)):
                    key = load(keys, (head, token, at), size)
                    ones += key * load(x, (prompt * rows + one, at), size)
                    twos += key * load(x, (prompt * rows + two, at), size)
                weights[one, head, token] = total(ones) + offsets[token, head]
                weights[two, head, token] = total(twos) + offsets[token, head]
        for row in range(rows):
            scores = weights[row, head, start:stop]
            _softmax(scores, scores.max())


@compiled
def _mix(
    first: int, last: int, residual: ndarray, blocks: ndarray, edges: ndarray, weights: ndarray, size: Any
) -> None:
    rows, heads, _ = weights.shape
    for task in range(first, last):
        prompt, block = divmod(task, len(blocks))
        base, at = prompt * rows, block * len(size)
        for one in range(0, rows, 2):
            two = min(one + 1, rows - 1)
            ones, twos = load(residual, (base + one, at), size), load(residual, (base + two, at), size)
            for head in range(heads):
                for token in range(edges[prompt], edges[prompt + 1]):
                    value = load(blocks, (block, head, token), size)
                    ones += value * weights[one, head, token]
                    twos += value * weights[two, head, token]
            save(residual, (base + one, at), ones)
            save(residual, (base + two, at), twos)


def quantise_rows(x: Tensor) -> tuple[ndarray, ndarray]:
    """Bytes, and each row's scale [rows, 1], such that fp32 x is about (bytes - ZERO_POINT) * scale."""
    numbers = x.contiguous().numpy()
    rounded, scales = np.empty(numbers.shape, np.uint8), np.empty((len(numbers), 1), np.float32)
    _quantise_all(
        torch.get_num_threads() if numbers.size > _FEWEST_TO_SHARE else 1, len(numbers), numbers, rounded, scales
    )
    return rounded, scales


@compiled
def _quantise_all(threads: int, tasks: int, *given: Any) -> None:
    share_out(_quantise, threads, tasks, given)


@compiled
def _quantise(first: int, last: int, numbers: ndarray, rounded: ndarray, scales: ndarray) -> None:
    bits = numbers.view(np.int32)
    for row in range(first, last):
        # Without their signs, floats order as their bits do, and a maximum of integers is vectorised.
        top = np.int32(8 << 23)  # 2 ** -119, whose scale still has an inverse
        for at in range(numbers.shape[1]):
            top = max(top, np.int32(bits[row, at] & 0x7FFFFFFF))
        scales[row, 0] = scale = np.int32(top).view(np.float32) / np.float32(ZERO_POINT - 1)
        inverse = np.float32(1) / scale
        for at in range(numbers.shape[1]):
            rounded[row, at] = np.int32(numbers[row, at] * inverse + np.float32(ZERO_POINT + 0.5))
