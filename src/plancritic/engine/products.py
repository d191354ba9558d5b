"""Matrix products in bf16 and int8 for AVX-512, which ask memory for the next weights while they work on these.

A decoding step has few rows and reads each weight once, so its speed is that of keeping memory busy.
Both operands are taken in words of four bytes, which one instruction multiplies and adds up.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import uint32
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray
from torch import Tensor

from plancritic.engine.jit import compiled, share_out
from plancritic.engine.lanes import array, filled, lanes, load, prefetch, save, zeros
from plancritic.engine.linear import PANEL
from plancritic.engine.loops import ZERO_POINT, quantise_rows
from plancritic.engine.memory import large_empty

_ROWS, _REGISTER = 4, 16  # A panel fills four registers, so four rows fill half of the 32.
_NEAR = 16  # words
_LANES = lanes(PANEL)
_FLOAT, _WORD = ir.FloatType(), ir.IntType(32)
_define: Any = intrinsic


def pack_panels(weight: Tensor) -> ndarray:
    """[panels, words of a row, PANEL] from bf16 or int8 [outputs, inputs]."""
    words = weight.contiguous().view(torch.int32).unflatten(0, (-1, PANEL)).mT
    return large_empty(words.shape, torch.int32).copy_(words).view(torch.float32).numpy()


def pack_bytes(weight: Tensor, scales: Tensor) -> tuple[ndarray, ndarray]:
    """Panels for int8 weights, and for each output its scale and the integer that cancels the inputs' zero point."""
    starts = (-ZERO_POINT * weight.sum(1)).int().view(torch.float32)
    return pack_panels(weight), torch.stack([scales, starts]).numpy()


def multiply_pairs(panels: ndarray, x: Tensor, out: Tensor, adds: bool) -> None:
    """Write the product of bf16 x to `out`, or add it."""
    _multiply_all(torch.get_num_threads(), array(x.contiguous()).view(np.uint32), panels, None, array(out), adds)


def multiply_bytes(panels: ndarray, columns: ndarray, x: Tensor, out: Tensor, adds: bool) -> None:
    """The same for fp32 x, which is rounded to bytes first."""
    rounded, scales = quantise_rows(x)
    _multiply_all(torch.get_num_threads(), rounded.view(np.int32), panels, (scales, columns), array(out), adds)


@_define
def _add_products(_: Any, sums: Any, weights: Any, word: Any) -> Any:
    name, total = ("avx512bf16.dpbf16ps", _FLOAT) if word == uint32 else ("avx512.vpdpbusd", _WORD)
    kind = ir.FunctionType(own := ir.VectorType(total, _REGISTER), [own, *[ir.VectorType(_WORD, _REGISTER)] * 2])

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def pick(first: Any, second: Any, start: int, count: int) -> Any:
            return builder.shuffle_vector(first, second, ir.VectorType(_WORD, count)([*range(start, start + count)]))

        instruction = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}.512")
        whole, parts = [arguments[0], filled(builder, builder.bitcast(arguments[2], _FLOAT), sums), arguments[1]], []
        for start in range(0, PANEL, _REGISTER):
            given = list(map(builder.bitcast, (pick(one, one, start, _REGISTER) for one in whole), kind.args))
            parts.append(builder.bitcast(builder.call(instruction, given), ir.VectorType(_FLOAT, _REGISTER)))
        return pick(pick(parts[0], parts[1], 0, PANEL // 2), pick(parts[2], parts[3], 0, PANEL // 2), 0, PANEL)

    return sums(sums, weights, word), emit


@_define
def _from_integers(_: Any, sums: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.bitcast(arguments[0], sums.of(_WORD)), arguments[0].type)

    return sums(sums), emit


@compiled
def _multiply_all(threads: int, x: ndarray, panels: ndarray, scales: Any, out: ndarray, adds: bool) -> None:
    share_out(_multiply, threads, len(panels), (x, panels, scales, out, adds))


@compiled
def _multiply(first: int, last: int, x: ndarray, panels: ndarray, scales: Any, out: ndarray, adds: bool) -> None:
    blocks, top = -(-len(x) // _ROWS), len(x) - 1
    for panel in range(first, last):
        # A lone block keeps just ahead of itself. Several have the time to fetch the whole next panel.
        at, ahead = panel * PANEL, np.uint64(_NEAR if blocks == 1 else x.shape[1] * (panel + 1 < last))
        for block in range(blocks):
            row = block * _ROWS
            rows = (
                np.uint64(row),
                np.uint64(min(row + 1, top)),
                np.uint64(min(row + 2, top)),
                np.uint64(min(row + 3, top)),
            )
            a = b = c = d = zeros(_LANES) if scales is None else load(scales[1], (1, at), _LANES)
            due = np.uint64(block)
            for word in range(np.uint64(x.shape[1])):
                if word == due:  # Each block of rows asks for its share, at an even pace.
                    prefetch(panels, (panel, word + ahead), _LANES)
                    due += np.uint64(blocks)
                weights = load(panels, (panel, word), _LANES)
                a, b = _add_products(a, weights, x[rows[0], word]), _add_products(b, weights, x[rows[1], word])
                c, d = _add_products(c, weights, x[rows[2], word]), _add_products(d, weights, x[rows[3], word])
            for own, sums in enumerate((a, b, c, d), row):
                if own <= top:
                    if scales is not None:
                        sums = _from_integers(sums) * load(scales[1], (0, at), _LANES) * scales[0][own, 0]
                    save(out, (own, at), sums + load(out, (own, at), _LANES) if adds else sums)
