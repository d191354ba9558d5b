"""Stock transformers on the work that the benchmarks give plancritic."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest import mock

import soxr
import torch
import transformers
from torch import Tensor

from plancritic.engine.backend import DTYPES
from plancritic.engine.sampling import Sampling

PROMPT = "a warm upbeat jazz piano solo with soft drums and bass"
SAMPLING = Sampling(guidance=3.0, top_k=250)


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return round(time.perf_counter() - started, 3)


class _LoopDone(Exception):
    pass


class StockMusicgen:
    def __init__(self, name: str, precision: str, device: torch.device) -> None:
        self._model: Any = transformers.MusicgenForConditionalGeneration.from_pretrained(name, dtype=DTYPES[precision])
        self._model.to(device)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.sample_rate = self._model.audio_encoder.config.sampling_rate

    @torch.inference_mode()
    def _generate(self, rows: int, steps: int) -> None:
        """The prompt is encoded once, as we do, not once a row."""
        inputs = self._tokenizer([PROMPT], return_tensors="pt").to(self._model.device)
        states = self._model.text_encoder(**inputs).last_hidden_state.expand(rows, -1, -1)
        mask = inputs["attention_mask"].expand(rows, -1)
        self._model.generate(
            inputs["input_ids"].expand(rows, -1),
            encoder_outputs=(torch.cat([states, torch.zeros_like(states)]),),
            attention_mask=torch.cat([mask, torch.zeros_like(mask)]),
            do_sample=True,
            guidance_scale=SAMPLING.guidance,
            top_k=SAMPLING.top_k,
            max_new_tokens=steps,
        )

    def tokens(self, rows: int, steps: int) -> None:
        """Stops where the codec would start."""
        with mock.patch.object(self._model.audio_encoder, "decode", side_effect=_LoopDone), suppress(_LoopDone):
            self._generate(rows, steps)

    @torch.inference_mode()
    def decode(self, rows: int, frames: int) -> Tensor:
        """The rest of `generate`, on random codes."""
        codec, codebooks = self._model.audio_encoder, self._model.decoder.num_codebooks
        codes = torch.randint(codec.config.codebook_size, (1, rows, codebooks, frames), device=codec.device)
        return codec.decode(codes, [None]).audio_values


class StockClap:
    def __init__(self, name: str, precision: str, device: torch.device) -> None:
        self._model: Any = transformers.ClapModel.from_pretrained(name, dtype=DTYPES[precision])
        self._model.to(device)
        self._processor: Any = transformers.ClapProcessor.from_pretrained(name)

    @torch.inference_mode()
    def best(self, audio: Tensor, sample_rate: int) -> int:
        rate = self._processor.feature_extractor.sampling_rate
        waves = [soxr.resample(wave, sample_rate, rate) for wave in audio.float().mean(1).cpu().numpy()]
        inputs = self._processor(text=[PROMPT], audio=waves, sampling_rate=rate, return_tensors="pt")
        return int(self._model(**inputs.to(self._model.device, self._model.dtype)).logits_per_text.argmax())
