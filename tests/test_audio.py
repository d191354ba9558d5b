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


@pytest.mark.parametrize("file_format", FORMATS)
def test_silence_stays_silence_and_samples_that_are_not_numbers_are_refused(file_format):
    assert np.abs(soundfile.read(io.BytesIO(encode(NOISE * 0, 16000, file_format)))[0]).max() < 1e-9
    for fault in (np.nan, np.inf):
        with pytest.raises(PlancriticError, match="not numbers"):
            encode(np.append(NOISE, fault), 16000, file_format)


def test_loud_samples_that_are_not_normalised_are_saved_with_one_gain():
    saved, _ = soundfile.read(io.BytesIO(encode(np.float32([0.5, 1.25, 1.75]), 16000, "wav")))
    np.testing.assert_allclose(saved, np.array([0.5, 1.25, 1.75]) * CEILING / 1.75, atol=1e-4)


def tone(rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples[:, 0])).argmax() * rate / len(samples)


@pytest.mark.parametrize(
    ("file_format", "subtype"),
    [
        # A raw file has no header, and SD2 keeps its own in a second file.
        *((name, None) for name in sorted(soundfile.available_formats().keys() - {"RAW", "SD2"})),
        *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_24", "DOUBLE", "ULAW", "IMA_ADPCM", "GSM610", "G721_32")),
        ("OGG", "OPUS"),
    ],
)
def test_every_format_is_read(tmp_path, file_format, subtype):
    rate = 44100 if file_format == "XI" else 8000  # XI knows no other.
    soundfile.write(path := tmp_path / f"a.{file_format}", tone(rate), rate, subtype)
    assert pitch(*read_audio(path)) == pytest.approx(440, abs=3)


@pytest.mark.parametrize(("rate", "channels"), [(4000, 1), (22051, 2), (384_000, 6)])
def test_any_rate_and_channel_count_is_read(tmp_path, rate, channels):
    soundfile.write(tmp_path / "a.wav", tone(rate)[:, None] * np.eye(channels)[-1], rate, "FLOAT")
    samples, found = read_audio(tmp_path / "a.wav")
    np.testing.assert_allclose(samples[:, 0], tone(found) / channels, atol=1e-6)


def test_a_file_with_no_header_gets_a_message(tmp_path):
    (tmp_path / "a.RAW").write_bytes(NOISE.tobytes())
    with pytest.raises(PlancriticError, match="does not state its rate"):
        read_audio(tmp_path / "a.RAW")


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
