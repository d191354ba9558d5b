import hashlib
import math
import pickle
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch

from plancritic.audio.resample import resample
from plancritic.errors import PlancriticError
from plancritic.evaluation import cnn14, embedders, weight_files
from plancritic.evaluation.embedders import ScorerEmbedder, Unreachable, load_cnn14, load_vggish
from plancritic.evaluation.vggish import VGGish
from plancritic.rewards import builtin as builtin_scorer

CPU = torch.device("cpu")
# `summary` of what torchvggish and PANNs' own Cnn14 give for `sound(3.1, rate)` on `random_weights`.
RECORDED = {
    "vggish": [-0.0267, 0.155, -0.1482, -0.0624],
    "cnn14": [-0.2462, -0.2771, -0.0481, 0.2238, -0.482, 0.2659, 0.5076, -0.1393],
    "cnn14-32k": [-0.2357, -0.2452, -0.0843, 0.207, -0.4483, 0.3182, 0.544, -0.1321],
}


def sound(seconds, rate=16_000):
    """A rising tone over swelling noise."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.RandomState(0).standard_normal(len(time)) * (1.1 + np.sin(5 * time))
    return (0.3 * np.sin(2 * np.pi * (200 + 300 * time) * time) + 0.02 * noise).astype(np.float32)


def summary(values):
    return np.random.RandomState(0).standard_normal((4, values.size)) @ values.ravel() / math.sqrt(values.size)


def random_weights(kind, *arguments):
    """A matrix's rows overlap in memory, so 80M weights are quick to draw and make a small file."""
    with torch.device("meta"):
        shapes = {key: value.shape for key, value in kind(*arguments).state_dict().items()}
    random, weights = np.random.RandomState(0), {}
    for key, shape in sorted(shapes.items()):
        inputs = math.prod(shape[1:])
        pool = torch.from_numpy(random.standard_normal(math.prod(shape[:1]) + inputs)).float()
        if not shape:
            weights[key] = torch.tensor(1)
        elif len(shape) == 1:
            weights[key] = 0.1 * pool[1:] + key.endswith(("weight", "running_var"))
        else:
            pool = pool.abs() if key.endswith("melW") else pool - pool.mean()
            weights[key] = (pool * math.sqrt(2 / inputs)).as_strided((shape[0], inputs), (1, 1)).view(shape)
    return weights


def save_legacy(content, file):
    """As torch and NumPy wrote files in 2020."""
    torch.save(content, file, _use_new_zipfile_serialization=False)
    file.write_bytes(file.read_bytes().replace(b"cnumpy._core.", b"cnumpy.core."))
    return str(file)


def cnn14_checkpoint(window):
    sampler = {"indexes_per_class": [np.arange(5), np.arange(3)], "queue": [np.int64(2)], "pointer": np.zeros(2)}
    return {"iteration": 7, "model": random_weights(cnn14.Cnn14, window), "sampler": sampler}


@pytest.fixture(scope="module")
def vggish_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("vggish") / "weights.pth"
    save_legacy(random_weights(VGGish), file)
    return file


@pytest.fixture(scope="module")
def vggish(vggish_file):
    return load_vggish(str(vggish_file), CPU)


@pytest.fixture(scope="module")
def panns(tmp_path_factory):
    return load_cnn14(save_legacy(cnn14_checkpoint(512), tmp_path_factory.mktemp("cnn14") / "weights.pth"), CPU)


@pytest.fixture(scope="module")
def stand_in():
    return ScorerEmbedder(CPU)


def test_vggish_matches_its_reference(vggish):
    rows, logits = vggish.embed(sound(3.1), 16_000)
    assert (vggish.name, rows.shape, logits) == ("vggish", (3, 128), None)
    np.testing.assert_allclose(summary(rows), RECORDED["vggish"], atol=1e-3)


def test_cnn14_matches_its_reference_at_both_rates(panns, tmp_path):
    torch.save(cnn14_checkpoint(1024), tmp_path / "weights.pth")
    wide = load_cnn14(str(tmp_path / "weights.pth"), CPU)
    assert wide.fingerprint != panns.fingerprint
    for embedder, name, rate in [(panns, "cnn14", 16_000), (wide, "cnn14-32k", 32_000)]:
        rows, logits = embedder.embed(sound(3.1, rate), rate)
        assert (embedder.name, rows.shape, logits.shape) == (name, (1, 2048), (527,))
        np.testing.assert_allclose([*summary(rows), *summary(logits)], RECORDED[name], atol=1e-3)


def test_cnn14_in_pieces_equals_one_pass(panns, monkeypatch):
    whole = panns.embed(sound(3.7), 16_000)
    monkeypatch.setattr(cnn14, "_STEPS_AT_ONCE", 6)
    np.testing.assert_allclose(panns.embed(sound(3.7), 16_000).rows, whole.rows, atol=1e-5 * whole.rows.max())


@pytest.mark.parametrize("name", ["vggish", "panns"])
def test_a_short_clip_loses_its_offset_and_is_padded_with_silence(name, request):
    embedder, clip = request.getfixturevalue(name), sound(0.1)
    padded = embedder.embed(np.pad(clip - clip.mean(), (0, 30_400)), 16_000).rows
    np.testing.assert_allclose(embedder.embed(clip + 0.25, 16_000).rows, padded, atol=1e-3 * padded.max())


def test_the_stand_in_hears_what_the_scorer_does(stand_in, monkeypatch):
    monkeypatch.setattr(builtin_scorer, "load_text_encoder", lambda: None)
    scorer, clip = builtin_scorer.BuiltinScorer(CPU), sound(17.5)
    rows, logits = stand_in.embed(clip, 16_000)
    assert (stand_in.name, stand_in.fingerprint, rows.shape) == ("builtin", scorer.fingerprint, (18, 256))
    windows = torch.from_numpy(clip - clip.mean())[: 18 * 15_360].view(18, -1)
    np.testing.assert_allclose(np.exp(logits), scorer.embed_audio(windows).square().mean(0), atol=1e-5)


def test_the_stand_in_takes_a_short_clip_silence_and_any_rate(stand_in):
    assert stand_in.embed(sound(0.1, 8000), 8000).rows.shape == (1, 256)
    assert np.exp(stand_in.embed(np.zeros(16_000, np.float32), 16_000).logits).sum() == pytest.approx(1)
    clip = sound(2, 44_100)
    expected = stand_in.embed(resample(clip, 44_100, 16_000), 16_000).rows
    np.testing.assert_allclose(stand_in.embed(clip + 0.25, 44_100).rows, expected, atol=1e-3 * expected.max())


def test_an_embedding_that_is_not_finite_is_refused(stand_in):
    with pytest.raises(PlancriticError, match="not finite"):
        stand_in.embed(np.full(1600, np.nan, np.float32), 16_000)


def test_a_missing_or_damaged_file_is_named(vggish_file, tmp_path):
    file, whole = tmp_path / "weights.pth", vggish_file.read_bytes()
    with pytest.raises(PlancriticError, match=r"weights\.pth' cannot be read: No such file"):
        load_vggish(str(file), CPU)
    torch.save({"weight": torch.zeros(999)}, file)
    for content in [file.read_bytes()[:-99], b"", b"version https://git-lfs", b"<html>", whole[:999], whole[:-9]]:
        file.write_bytes(content)
        with pytest.raises(PlancriticError, match=r"weights\.pth' is cut short"):
            load_vggish(str(file), CPU)


def test_another_network_is_refused(vggish_file, tmp_path):
    with pytest.raises(PlancriticError, match=r"another network: it lacks the weight bn0\.bias"):
        load_cnn14(str(vggish_file), CPU)
    weights = random_weights(VGGish)
    for content, problem in [
        (weights | {"pca": torch.zeros(1)}, "extra weight pca"),
        (weights | {"features.0.bias": torch.zeros(3)}, r"features\.0\.bias has shape \[3\], not \[64\]"),
        ([1, 2], "does not hold a network's weights"),
    ]:
        with pytest.raises(PlancriticError, match=problem):
            load_vggish(save_legacy(content, tmp_path / "weights.pth"), CPU)


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    (tmp_path / "bare.pth").write_bytes(pickle.dumps(Trap(), protocol=2))
    for source in [save_legacy({"model": {}, "sampler": Trap()}, tmp_path / "weights.pth"), tmp_path / "bare.pth"]:
        with pytest.raises(PlancriticError, match="unsafe to open"):
            load_cnn14(str(source), CPU)
    assert not (tmp_path / "sprung").exists()


@pytest.fixture
def host(vggish_file, tmp_path, monkeypatch):
    """A local server in place of VGGish's, which behaves as its `mode` says."""
    content, finished = vggish_file.read_bytes(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.server.asked += 1
            if self.server.mode == "silent":
                finished.wait()
            elif self.server.mode != "hangs up":
                self.send_response(404 if self.server.mode == "gone" else 200)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            if self.server.mode == "stalls":
                finished.wait()
            self.wfile.write({"whole": content, "cut": content[:999]}.get(self.server.mode, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.mode = 0, "whole"
        url, digest = f"http://127.0.0.1:{server.server_port}/weights", hashlib.sha256(content).hexdigest()
        monkeypatch.setattr(embedders, "_VGGISH", embedders._VGGISH._replace(url=url, sha256=digest))
        monkeypatch.setenv("TORCH_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        finished.set()
        server.shutdown()


def test_weights_are_downloaded_once(host, vggish, tmp_path):
    assert load_vggish("download", CPU).fingerprint == vggish.fingerprint
    asked = host.asked
    (file,) = (tmp_path / "hub" / "checkpoints").iterdir()
    assert file.name == "vggish-10086976.pth"
    file.write_bytes(b"")
    with pytest.raises(PlancriticError, match="Delete it to download it again"):
        load_vggish("download", CPU)
    assert host.asked == asked


@pytest.mark.parametrize(
    ("mode", "cause", "shortened"),
    [
        ("gone", "Not Found", None),
        ("cut", "cut short", None),
        ("hangs up", "closed connection", None),
        ("silent", "no answer", "_PATIENCE_SECONDS"),
        ("stalls", "timed out", "_STALL_SECONDS"),
    ],
)
def test_a_failed_download_leaves_nothing(host, mode, cause, shortened, tmp_path, monkeypatch):
    host.mode, usual = mode, socket.getdefaulttimeout()
    if shortened:
        monkeypatch.setattr(weight_files, shortened, 0.1)
    with pytest.raises(Unreachable, match=f"Cannot download VGGish .*{cause}"):
        load_vggish("download", CPU)
    assert not list((tmp_path / "hub" / "checkpoints").iterdir())
    assert socket.getdefaulttimeout() == usual
