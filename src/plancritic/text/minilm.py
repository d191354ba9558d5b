"""The built-in model's text encoder. Importing transformers for it would double a command's time."""

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional as F

from plancritic.checkpoint import Checkpoint

NAME = "sentence-transformers/all-MiniLM-L6-v2"


class MiniLM:
    """BERT, for inference on the CPU."""

    def __init__(self) -> None:
        checkpoint = Checkpoint(NAME, "built-in model's text encoder")
        with checkpoint.reading():
            self._config, self._weights = checkpoint.config, dict(checkpoint.weights)
            self._tokenizer = Tokenizer.from_buffer((checkpoint.folder / "tokenizer.json").read_bytes())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def states(self, ids: Tensor) -> Tensor:
        """[B, L, width] for ids [B, L], which zeros pad."""
        words, kinds, places = (
            self._weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "token_type", "position")
        )
        x = self._norm("embeddings", words[ids] + kinds[0] + places[: ids.shape[1]])
        for layer in (f"encoder.layer.{number}" for number in range(self._config["num_hidden_layers"])):
            parts = (self._linear(f"{layer}.attention.self.{name}", x) for name in ("query", "key", "value"))
            query, key, value = (
                part.unflatten(2, (self._config["num_attention_heads"], -1)).transpose(1, 2) for part in parts
            )
            mixed = (
                F.scaled_dot_product_attention(query, key, value, ids[:, None, None] != 0).transpose(1, 2).flatten(2)
            )
            x = self._norm(f"{layer}.attention.output", x + self._linear(f"{layer}.attention.output.dense", mixed))
            wide = F.gelu(self._linear(f"{layer}.intermediate.dense", x))
            x = self._norm(f"{layer}.output", x + self._linear(f"{layer}.output.dense", wide))
        return x

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _norm(self, name: str, x: Tensor) -> Tensor:
        weight, bias = (self._weights[f"{name}.LayerNorm.{kind}"] for kind in ("weight", "bias"))
        return torch.layer_norm(x, weight.shape, weight, bias, self._config["layer_norm_eps"])
