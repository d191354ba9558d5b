"""Input that is far past a limit is refused before it is held in memory, and before any model is loaded."""

import os
import struct
import sys
import zipfile

import pytest
from apart import run_apart

import plancritic
from plancritic import PlancriticError
from plancritic.evaluation import items

CAP = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Each thread's buffer would count.
resource.setrlimit(resource.RLIMIT_DATA, (600 * 10**6,) * 2)
"""


def sparse(path, size, start=b""):
    path.write_bytes(start)
    os.truncate(path, size)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
def test_past_a_limit_the_refusal_comes_under_a_memory_cap_and_before_torch_is_imported(tmp_path):
    for name in ("huge.csv", "huge.json"):
        sparse(tmp_path / name, 2 * 10**9)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/worksheets/sheet1.xml", bytes(51 * 10**6))
    (tmp_path / "long.txt").write_text("rain, " * 10**6)
    (tmp_path / "long.csv").write_text("prompt\n" + "rain " * 10**6)
    (tmp_path / "many.txt").write_text("rain\n" * 8 * 10**6)
    (tmp_path / "many.csv").write_text("prompt\n" + "rain\n" * 8 * 10**6)
    (tmp_path / "many.jsonl").write_text('"rain"\n' * 7 * 10**6)
    cases = {
        ("rain", "--duration", "1e12"): "to 600",
        ("rain", "--budget", str(10**30)): "to 10000000",
        ("rain", "--search", "best-of:999999999"): "4096 candidates",
        ("rain", "--takes", str(10**12)): "to 1000",
        ("rain " * 10**5,): "the limit is 2000",
        ("--prompts", "long.txt"): "the limit is 2000",
        ("--prompts", "long.csv"): "limit of 2000",
        ("--prompts", "huge.csv"): "limit of 50 MB",
        ("--prompts", "packed.xlsx"): "limit of 50 MB",
        ("--continue", "huge.json"): "limit of 50 MB",
        **{("--prompts", f"many.{kind}", "--takes", "20"): "100,000 clips" for kind in ("txt", "csv", "jsonl")},
    }
    results = run_apart(tmp_path, CAP, (["generate", *arguments] for arguments in cases))
    for message, (status, err, has_torch) in zip(cases.values(), results, strict=True):
        assert (status, message in err, err.count("\n"), has_torch) == (2, True, 1, False), err
    for path in tmp_path.glob("many.*"):
        path.unlink()


def test_hours_of_audio_are_refused_unread(builtin, tmp_path, monkeypatch):
    size = 2 * 10**9
    header = struct.pack(
        "<4sI8sIHHIIHH4sI", b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data", size
    )
    sparse(path := tmp_path / "a.wav", len(header) + size, header)
    monkeypatch.setattr("soundfile.SoundFile.read", lambda *_, **__: pytest.fail("It was read."))
    with pytest.raises(PlancriticError, match="limit of 600 s"):
        plancritic.score(path, "rain", reward=builtin.reward)
    with pytest.raises(PlancriticError, match="limit of 600 s"):
        builtin.generate("rain", continue_from=path)


@pytest.mark.parametrize(
    ("prompt", "message"), [("rain, " * 10**4, "limit is 2000"), (7, "must be text")], ids=["long", "7"]
)
def test_an_evaluation_checks_its_prompts_before_it_splits_any(tmp_path, monkeypatch, prompt, message):
    monkeypatch.setattr(items, "split_events", lambda _: pytest.fail("It was split."))
    with pytest.raises(PlancriticError, match=f"Prompt 2: .*{message}"):
        plancritic.evaluate(["rain", prompt], tmp_path)


@pytest.mark.parametrize("model", ["builtin", "tiny"])
def test_a_text_too_long_for_a_scorers_encoder_is_refused_not_cut(request, model):
    pipeline, text = request.getfixturevalue(model), "rain " + "x y " * 400
    for use in (
        lambda: pipeline.reward.check(text),
        lambda: pipeline.generate(text),
        lambda: pipeline.generate("rain", avoid=text),
    ):
        with pytest.raises(PlancriticError, match=r"tokens long, and the text encoder reads \d+"):
            use()
