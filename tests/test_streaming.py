from dataclasses import replace

import pytest
import torch
import transformers
from conftest import exact

from plancritic import Options
from plancritic.critics import listen
from plancritic.critics.listen import ListenCritic
from plancritic.generators import codecs


@pytest.mark.parametrize("family", ["mono", "stereo", "audiogen", "siren"])
def test_streamed_audio_equals_a_whole_decoding_across_prunes_and_forks(request, family):
    generator = exact(request.getfixturevalue(family)).generator
    shape, hop, stream = generator.decoder.shape, round(generator.sample_rate / 50), generator.audio_stream()
    torch.manual_seed(0)
    codes = torch.empty(3, shape.codebooks, 0, dtype=torch.long)
    for frames, since, parents in [(5, 0, [0, 1]), (40, 0, [1, 1, 0]), (0, 3, [2]), (33, 44, [0, 0]), (9, 86, [1])]:
        codes = torch.cat([codes, torch.randint(shape.codebook_size, (*codes.shape[:2], frames))], 2)
        whole = generator.decode(codes)
        assert (stream.audio(codes, since) - whole[..., since * hop :]).abs().max() < 1e-5 * whole.abs().max()
        stream.select(torch.tensor(parents))
        codes = codes[parents]


@pytest.mark.parametrize("kept", [10**6, 40_000])
def test_listen_decodes_each_frame_about_once_if_it_may_keep_the_audio(monkeypatch, tiny, kept):
    monkeypatch.setattr(listen, "_MOST_SAMPLES_KEPT", kept)
    job, _ = tiny.lay_out(Options(duration=4))
    job = replace(job, prompts=["rain"], seeds=[0])
    candidates, critic, upsample, frames = job.start(1), ListenCritic(job), codecs.Encodec._upsample, []
    monkeypatch.setattr(codecs.Encodec, "_upsample", lambda self, x: frames.append(x.shape[-1]) or upsample(self, x))
    for step in range(43, 204, 40):
        candidates.advance(step)
        value = critic.values(candidates)
    assert (sum(frames) < 1.4 * job.frames) == (kept > job.samples)
    whole = tiny.reward.score("rain", tiny.generator.decode(candidates.codes()), 32_000, 4)
    torch.testing.assert_close(value, whole, atol=2e-3, rtol=0)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("pad_mode", ["reflect", "constant"])
@torch.no_grad()
def test_encodec_of_other_settings_equals_transformers_across_pieces(causal, pad_mode):
    torch.manual_seed(0)
    settings = {"use_causal_conv": causal, "use_conv_shortcut": causal, "pad_mode": pad_mode, "num_residual_layers": 2}
    model = transformers.EncodecModel(transformers.EncodecConfig(num_filters=2, hidden_size=8, **settings))
    for layer in model.quantizer.layers:
        layer.codebook.embed.normal_()
    codes = torch.randint(1024, (2, 2, 180))
    expected = model.decode(codes[None], [None]).audio_values
    torch.testing.assert_close(codecs.Encodec(model).decode(codes), expected, atol=1e-5, rtol=0)
