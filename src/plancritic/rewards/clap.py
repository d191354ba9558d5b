"""CLAP in transformers' format, with its mel features batched and its randomness removed."""

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.checkpoint import Checkpoint
from plancritic.engine.linear import pack_layers
from plancritic.fingerprint import weights_fingerprint
from plancritic.rewards.interface import Windows
from plancritic.text.tokens import roberta_limit, tokenise

_BATCH = 8


class Clap:
    event_windows = Windows(2.0, 1.0)
    heard_above = 0.2

    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        from transformers import ClapConfig, ClapFeatureExtractor, ClapModel

        config = checkpoint.config_as(ClapConfig)
        with checkpoint.reading():
            self._extractor = extractor = ClapFeatureExtractor.from_pretrained(checkpoint.folder)
        self._tokenizer, self._model = checkpoint.tokenizer(), checkpoint.module(ClapModel, config).to(device)
        self._device, self._fused = device, self._model.config.audio_config.enable_fusion
        self._most_tokens = roberta_limit(self._model.config.text_config)
        filters = extractor.mel_filters if extractor.truncation == "fusion" else extractor.mel_filters_slaney
        self._filters = torch.from_numpy(filters).float().to(device)
        self._window = torch.hann_window(extractor.fft_window_size, device=device)
        self.name, self.sample_rate = checkpoint.name, extractor.sampling_rate
        self.fingerprint = weights_fingerprint(dict(self._model.named_parameters()))
        pack_layers(self._model.audio_model)
        self.clip_windows = Windows(extractor.max_length_s, extractor.max_length_s)

    @torch.inference_mode()
    def embed_text(self, text: str) -> Tensor:
        ids = tokenise(self._tokenizer, text, self._most_tokens).to(self._device)
        return self._model.get_text_features(input_ids=ids).pooler_output[0].cpu()

    @torch.inference_mode()
    def embed_audio(self, waves: Tensor) -> Tensor:
        return torch.cat([self._embed(batch.to(self._device)).cpu() for batch in waves.split(_BATCH)])

    def _embed(self, waves: Tensor) -> Tensor:
        features = self._log_mel(self._fill(waves))[:, None].expand(-1, 4 if self._fused else 1, -1, -1)
        # The processor marks a random clip of each batch as longer, and so every clip that is alone.
        is_longer = torch.full((len(waves), 1), self._fused, device=self._device)
        return self._model.get_audio_features(input_features=features, is_longer=is_longer).pooler_output

    def _fill(self, waves: Tensor) -> Tensor:
        length = self._extractor.nb_max_samples
        whole_repeats = length // waves.shape[1]
        repeats = {"repeatpad": whole_repeats, "repeat": whole_repeats + 1}.get(self._extractor.padding, 1)
        return F.pad(waves.repeat(1, repeats), (0, length - repeats * waves.shape[1]))

    def _log_mel(self, waves: Tensor) -> Tensor:
        spectrum = torch.stft(
            waves, len(self._window), self._extractor.hop_length, window=self._window, return_complex=True
        )
        return 10 * ((spectrum.real.square() + spectrum.imag.square()).mT @ self._filters).clamp(min=1e-10).log10()
