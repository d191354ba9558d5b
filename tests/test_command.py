import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import plancritic

PROMPT = "a dog barks, then rain falls"
QUICK = ("--search", "sample", "--duration", "0.5")


def test_the_main_job_repeats_in_another_process(builtin, tmp_path):
    arguments = [sys.executable, "-m", "plancritic", "generate", PROMPT, "-o", "dog.wav", "--json", "--device", "cpu"]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True)
    line, record = json.loads(result.stdout), json.loads((tmp_path / "dog.wav.json").read_text())
    assert result.stderr == ""
    assert line.items() <= record.items()
    assert (line["audio"], line["model"], line["critic"], record["version"]) == ("dog.wav", "builtin", "state", 1)
    assert 4000 < line["tokens"] <= 4656
    assert 0 < line["decode_seconds"] < line["seconds"]
    assert soundfile.info(tmp_path / "dog.wav").duration == 5.76

    clip = builtin.generate(PROMPT, seed=record["seed"])
    assert clip.codes.tolist() == record["codes"]
    assert clip.save(tmp_path / "again.wav").read_bytes() == (tmp_path / "dog.wav").read_bytes()


def test_help_and_mistakes_do_not_wait_for_torch():
    code = "import sys, plancritic.cli.app, plancritic.batch.run; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "prompt is empty"),
        ([], "either a prompt"),
        (["x" * 2001], "limit is 2000"),
        (["--prompts", "absent.txt"], "Cannot read absent.txt"),
        (["--prompts", "taken.wav.json", "-o", "x.wav"], "must be a folder"),
        (["rain", "--search", "beam:16"], "Unknown search"),
        (["rain", "--duration", "nan"], "duration must be"),
        (["rain", "--duration", "601"], "to 600"),
        (["rain", "--avoid", " "], "avoid: The prompt is empty"),
        (["rain", "--continue", "absent.wav"], "no file absent.wav"),
        (["--continue", "taken.wav.json"], "format is not plancritic-clip"),
        (["rain", "--seed", "4294967296"], "seed must be"),
        (["rain", "--takes", "0"], "takes must be"),
        (["rain", "--normalize", "loud"], "normalize must be"),
        (["rain", "-o", "x.m4a"], "Unknown audio format"),
        (["rain", "-o", "x.wav", "--format", "mp3"], "contradicts"),
        (["rain", "-o", "x.mp3", "--sample-rate", "96000"], "mp3 has no 96000 Hz"),
        (["rain", "-o", "taken.wav.json/x.wav"], "Cannot write"),
        (["rain", "-o", "x" * 252 + ".wav"], "Cannot write"),
        (["rain", "-o", "taken.wav"], "in the way"),
    ],
)
def test_a_mistake_gets_one_message_before_the_model_loads(command, monkeypatch, arguments, message):
    monkeypatch.setattr(plancritic, "load", None, raising=False)
    Path("taken.wav.json").write_text('["rain"]')
    status, out, err = command("generate", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert [path.name for path in Path().iterdir()] == ["taken.wav.json"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "./no/such/folder"], "is not 'builtin', a folder"),
        (["--model", "."], "no config.json"),
        (["--critic", "wise"], "Unknown critic"),
        (["--precision", "fp8"], "Unknown precision"),
        (["--avoid", "a saxophone"], "knows no sound"),
        (["--reward", "none", "--search", "paper"], "needs a reward"),
    ],
)
def test_a_setting_that_cannot_work_gets_one_message(command, arguments, message):
    status, out, err = command("generate", "rain", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("name", ["a.wav", "a.FLAC", "new/folder/a.ogg", "a.mp3"])
def test_formats_and_sample_rate(command, stereo, name):
    assert (
        command("generate", "rain", "-o", name, "--model", stereo, "--reward", "none", "--sample-rate", 44100, *QUICK)[
            0
        ]
        == 0
    )
    audio, rate = soundfile.read(name)
    assert (audio.shape, rate, soundfile.info(name).format) == ((22050, 2), 44100, name.partition(".")[2].upper())


def test_only_a_named_file_is_replaced(command):
    for name in ("dog.wav", "dog-1.wav", "rain.wav"):
        Path(name).write_text("mine")
    command("generate", "rain", *QUICK)
    command("generate", "rain", "-o", "dog.wav", "--takes", 2, *QUICK)
    assert {path.name for path in Path().glob("*.wav") if path.read_bytes() != b"mine"} == {
        "rain_2.wav",
        "dog-1_2.wav",
        "dog-2.wav",
    }
    for seed in (1, 2):
        command("generate", "rain", "-o", "dog.wav", "--seed", seed, *QUICK)
    assert json.loads(Path("dog.wav.json").read_text())["seed"] == 2


def test_a_prompt_is_printed_as_text(command):
    out = command("generate", "[bold]rain\x1b[2J falls", *QUICK)[1]
    assert "[bold]rain\\x1b[2J falls" in out


def test_a_terminal_shows_progress_with_time_left(command, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    status, out, err = command("generate", "rain", "--json", *QUICK)
    assert (status, json.loads(out)["prompt"]) == (0, "rain")
    assert "100%" in err
    assert "left" in err


def test_score_agrees_with_generate_at_any_rate(command):
    made = json.loads(command("generate", PROMPT, "-o", "a.wav", "--seed", 0, "--search", "best-of:2", "--json")[1])
    command("generate", PROMPT, "-o", "b.flac", "--seed", 0, "--search", "best-of:2", "--sample-rate", 48000)
    lines = [
        json.loads(line) for line in command("score", "a.wav", "b.flac", "--prompt", PROMPT, "--json")[1].splitlines()
    ]
    assert [line["score"] for line in lines] == pytest.approx([made["score"]] * 2, abs=0.03)
    assert [event["text"] for event in lines[0]["events"]] == ["a dog barks", "rain falls"]


@pytest.mark.parametrize(
    ("name", "message"), [("absent.wav", "no file"), ("text.wav", "as audio"), ("empty.wav", "no usable")]
)
def test_score_names_a_bad_file(command, name, message):
    Path("text.wav").write_text("not audio")
    soundfile.write("empty.wav", np.zeros(0), 16000)
    status, _, err = command("score", name, "--prompt", "rain")
    assert (status, name in err, message in err) == (2, True, True)
