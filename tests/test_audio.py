import io

import numpy as np
import pyloudnorm
import pytest
import soundfile
import torch

from plancritic import PlancriticError
from plancritic.audio.files import FORMATS, encode, read_audio
from plancritic.audio.loudness import CEILING, TARGET_LUFS, normalise
from plancritic.audio.mel import MelSpectrogram, to_log, to_power

NOISE = np.random.default_rng(0).normal(size=32000).astype(np.float32)


@pytest.mark.parametrize("level", [0.001, 5])
def test_loudness_reaches_its_target(level):
    audio = normalise(NOISE * level, 16000, "loudness")
    assert pyloudnorm.Meter(16000).integrated_loudness(audio) == pytest.approx(TARGET_LUFS, abs=0.05)


@pytest.mark.parametrize("method", ["loudness", "peak"])
@pytest.mark.parametrize("samples", [1600, 6400, 6401, 32000])
def test_one_gain_and_no_clipping(method, samples):
    audio = np.zeros((samples, 2), np.float32)
    audio[100:103, 0] = [0.5, 1.25, 1.75]
    result = normalise(audio, 16000, method)
    assert 0.1 < result.max() <= CEILING + 1e-6
    np.testing.assert_allclose(result, audio * result.max() / 1.75, rtol=1e-5)
    assert not normalise(audio * 0, 16000, method).any()


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("peak", [CEILING, 1.75])
def test_no_format_clips(file_format, peak):
    harsh = np.sign(NOISE) * np.float32(peak)
    decoded, rate = soundfile.read(io.BytesIO(encode(harsh, 16000, file_format)))
    assert (len(decoded), rate) == (len(harsh), 16000)
    assert 0.5 < np.abs(decoded).max() < 1
    assert np.corrcoef(decoded, harsh)[0, 1] > 0.5


def test_a_spectrogram_survives_inversion():
    mel, time = MelSpectrogram(), torch.arange(32000) / 16000
    power = mel((0.3 * torch.sin(3000 * time * (1 + time)) + 0.02 * torch.from_numpy(NOISE) * (time > 1))[None])
    level = to_log(power)
    wave = mel.invert(to_power(level), 16)
    assert wave.shape == (1, 32000)
    assert (mel(wave).sqrt() - power.sqrt()).norm() < 0.15 * power.sqrt().norm()
    assert not mel.invert(power * 0, 4).any()


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix):
    content = encode(np.random.default_rng(0).normal(0, 0.1, 80_000).astype(np.float32), 16000, suffix)
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    assert len(read_audio(path)[0]) == 80_000
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(PlancriticError, match=rf"a\.{suffix}"):
        read_audio(path)
