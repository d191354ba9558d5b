"""The paper's critic: the generator's first layers, trained further, under an MLP head."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from plancritic.critics.job import Job
from plancritic.critics.network import Estimate, ValueNetwork, value_head
from plancritic.engine.machine import has_native_bf16
from plancritic.errors import PlancriticError
from plancritic.generators.interface import Candidates, LendsLayers, ShowsTokens

_MOST_DEFAULT_LAYERS = 6


class TransformerNetwork(ValueNetwork):
    columns = ("codes",)

    def __init__(self, job: Job, layers: int | None = None) -> None:
        super().__init__()
        if not isinstance(generator := job.generator, LendsLayers):
            raise PlancriticError(f"The model '{generator.name}' has no layers for a transformer critic to start from.")
        # The paper finds the plan in the penultimate layer.
        layers = layers or max(min(generator.layers - 1, _MOST_DEFAULT_LAYERS), 1)
        if layers > generator.layers:
            raise PlancriticError(f"layers must be at most the model's {generator.layers}, not {layers}.")
        self.shape, self._generator, self._frames = {"layers": layers}, generator, job.frames
        self.trunk, self._width = generator.trunk(layers)
        self.head = nn.Sequential(nn.LayerNorm(self._width), value_head(self._width, self._width))

    def forward(self, prompts: Sequence[str], rollouts: Mapping[str, Tensor], steps: Sequence[int]) -> Estimate:
        tokens = self._generator.tokens(rollouts["codes"].long())
        values = self.values(self.read(prompts), tokens, steps)
        return Estimate(values, values.new_zeros(()))

    def read(self, prompts: Sequence[str]) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            texts = [self._generator.text_states(prompt, self._frames).to(self.reward_mean) for prompt in prompts]
        text = pad_sequence(texts, batch_first=True)
        is_real = torch.arange(text.shape[1]) < torch.tensor([len(states) for states in texts])[:, None]
        return text, is_real.to(text.device)

    def values(
        self, texts: tuple[Tensor, Tensor], tokens: Tensor, steps: Sequence[int], past: list[Tensor] | None = None
    ) -> Tensor:
        text, mask = (part.repeat_interleave(len(tokens) // len(part), 0) for part in texts)
        with torch.autocast(text.device.type, torch.bfloat16, enabled=self.training and has_native_bf16(text.device)):
            states = self.trunk(tokens.to(text.device), text, mask, past)
        places = [step - tokens.shape[-1] - 1 for step in steps]
        return self.reward_mean + self.reward_spread * self.head(states[:, places])[..., 0]

    @property
    def step_bytes(self) -> int:
        """Keys and values in fp32, which a selection holds twice."""
        return 2 * self.shape["layers"] * 2 * self._width * 4

    def critic(self, job: Job) -> "TransformerCritic":
        return TransformerCritic(self, job)


class TransformerCritic:
    def __init__(self, network: TransformerNetwork, job: Job) -> None:
        self._network, self._texts = network, network.read(job.prompts)
        self._past: list[Tensor] = []

    @torch.inference_mode()
    def values(self, candidates: Candidates) -> Tensor:
        assert isinstance(candidates, ShowsTokens)
        tokens = candidates.tokens()
        return self._network.values(self._texts, tokens, [tokens.shape[-1]], self._past)[:, 0].cpu()

    def select(self, parents: Tensor) -> None:
        self._past = [layer[parents.to(layer.device)] for layer in self._past]
