"""The convolutions of transformers' EnCodec decoder, run channels-last, which saves reordering the audio at each."""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# On images of height 1, [B, channels, 1, T].
_Layer = Callable[[Tensor], Tensor]


def upsampler(layers: Iterable[nn.Module]) -> Callable[[Tensor], Tensor]:
    """[B, channels, T] -> [B, 1, samples]."""
    chain = _chain(layers)
    return lambda x: chain(_image(x))[:, :, 0]


def _chain(layers: Iterable[Any]) -> _Layer:
    steps = list(map(_convert, layers))
    return lambda x: reduce(lambda x, step: step(x), steps, x)


def _convert(layer: Any) -> _Layer:
    if hasattr(layer, "block"):
        block, shortcut = _chain(layer.block), _convert(layer.shortcut)
        return lambda x: block(x).add_(shortcut(x))
    if not hasattr(layer, "conv"):
        return layer
    return _transposed(layer) if layer.conv.transposed else _plain(layer)


def _image(weight: Tensor) -> Tensor:
    return weight[:, :, None].contiguous(memory_format=torch.channels_last)


def _plain(layer: Any) -> _Layer:
    conv, extra, weight = layer.conv, int(layer.padding_total), _image(layer.conv.weight)
    right = 0 if layer.causal else extra // 2
    edges, dilation = (extra - right, right, 0, 0), (1, *conv.dilation)
    return lambda x: F.conv2d(F.pad(x, edges, layer.pad_mode) if extra else x, weight, conv.bias, dilation=dilation)


def _transposed(layer: Any) -> _Layer:
    """Its kernel is two strides long, so a plain one over two frames gives a stride's samples, side by side."""
    conv, (stride,) = layer.conv, layer.conv.stride
    weight = _image(conv.weight.unflatten(2, (2, stride)).flip(2).permute(3, 1, 0, 2).flatten(0, 1))
    bias, right = conv.bias.repeat(stride), math.ceil(stride * layer.trim_right_ratio) if layer.causal else stride // 2

    def run(x: Tensor) -> Tensor:
        samples = (
            F.conv2d(x, weight, bias, padding=(0, 1)).permute(0, 2, 3, 1).reshape(len(x), 1, -1, conv.out_channels)
        )
        return samples[:, :, stride - right : -right or None].permute(0, 3, 1, 2)

    return run
