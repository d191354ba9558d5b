import numpy as np
import pytest
import soxr
import torch
import transformers
from random_checkpoints import CLAP_TINY, save_clap

from plancritic.rewards.find import find_reward

PROMPT = "a dog barks"


def load(folder):
    return find_reward(str(folder), False, torch.device("cpu"))()


def sounds(seconds, rate):
    """Three unlike clips, [3, 1, samples]."""
    time, noise = np.arange(round(seconds * rate)) / rate, np.random.default_rng(0).normal(size=round(seconds * rate))
    waves = [0.2 * noise, 0.5 * np.sin(2000 * time * (1 + time)) + 0.01 * noise, 0.05 * noise * (time % 0.4 < 0.1)]
    return torch.tensor(np.stack(waves), dtype=torch.float32)[:, None]


@torch.inference_mode()
def reference(folder, waves):
    processor, model = (
        transformers.ClapProcessor.from_pretrained(folder),
        transformers.ClapModel.from_pretrained(folder),
    )
    outputs = [
        model(**processor(text=[PROMPT], audio=wave, sampling_rate=48000, return_tensors="pt")) for wave in waves
    ]
    return torch.cat([output.audio_embeds for output in outputs]), outputs[0].text_embeds[0]


@pytest.mark.parametrize(
    ("seconds", "rate", "fused"), [(5.76, 32000, False), (0.58, 16000, False), (10, 48000, False), (3, 48000, True)]
)
def test_scores_match_transformers_processor_and_model(tmp_path, seconds, rate, fused):
    folder, audio = save_clap(tmp_path, CLAP_TINY, fused), sounds(seconds, rate)
    embeddings, text = reference(folder, [soxr.resample(row[0].numpy(), rate, 48000) for row in audio])
    reward = load(folder)
    assert (embeddings[0] - embeddings[1]).norm() > 0.01
    torch.testing.assert_close(reward.embed(audio, rate, [(0, audio.shape[-1])])[:, 0], embeddings, atol=1e-4, rtol=0)
    torch.testing.assert_close(reward.score(PROMPT, audio, rate, seconds), embeddings @ text, atol=1e-4, rtol=0)


def test_a_long_clip_has_one_score_and_all_of_it_counts(clap):
    reward, audio = load(clap), sounds(25, 16000)
    batch = reward.score(PROMPT, audio, 16000, 25)
    for _ in range(2):
        assert abs(reward.score(PROMPT, audio[:1], 16000, 25) - batch[0]) < 1e-6
    for second in (0, 12, 24):
        changed = audio[:1].clone()
        changed[..., second * 16000 : (second + 1) * 16000] = 0
        assert abs(reward.score(PROMPT, changed, 16000, 25) - batch[0]) > 1e-5


def test_stereo_is_scored_as_its_mean(clap):
    reward, audio = load(clap), sounds(1, 32000).transpose(0, 1)[:, :2]
    assert reward.score(PROMPT, audio, 32000, 1) == reward.score(PROMPT, audio.mean(1, keepdim=True), 32000, 1)
