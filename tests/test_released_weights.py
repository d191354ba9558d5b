"""Against transformers on the released weights, 3 GB of downloads: PLANCRITIC_RELEASED=1 pytest -k released_weights

PLANCRITIC_MUSICGEN and PLANCRITIC_CLAP name other checkpoints.
"""

import os

import pytest
import torch
import transformers
from conftest import exact
from test_musicgen import PROMPT, assert_matches

from plancritic.audio.resample import resample

pytestmark = pytest.mark.skipif(not os.environ.get("PLANCRITIC_RELEASED"), reason="needs PLANCRITIC_RELEASED=1")
MUSICGEN = os.environ.get("PLANCRITIC_MUSICGEN", "facebook/musicgen-small")
CLAP = os.environ.get("PLANCRITIC_CLAP", "laion/clap-htsat-unfused")


@pytest.mark.parametrize("guidance", [1, 3])
def test_musicgen_gives_transformers_greedy_tokens_and_waveform(guidance):
    assert_matches(MUSICGEN, PROMPT, guidance, fewest_codes=1)


@torch.inference_mode()
def test_clap_gives_transformers_score():
    clip = exact(MUSICGEN, f"cosine:{CLAP}").generate(PROMPT, search="sample", duration=2, seed=0, normalize="none")
    audio = resample(clip.audio.reshape(len(clip.audio), -1).mean(1), clip.sample_rate, 48_000)
    inputs = transformers.ClapProcessor.from_pretrained(CLAP)(
        text=[PROMPT], audio=[audio], sampling_rate=48_000, return_tensors="pt"
    )
    output = transformers.ClapModel.from_pretrained(CLAP)(**inputs)
    assert clip.score == pytest.approx(float(output.audio_embeds[0] @ output.text_embeds[0]), abs=1e-3)
