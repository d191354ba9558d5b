import csv
import errno
import json
import os
from pathlib import Path

import pytest
import soundfile

import plancritic
from plancritic import pipeline

QUICK = ("--search", "sample", "--duration", "0.3", "--json")


@pytest.fixture
def batch(command, builtin, monkeypatch):
    """Runs a sheet into out/, and gives the status, the lines and the messages."""
    monkeypatch.setattr(plancritic, "load", lambda *_, **__: builtin, raising=False)

    def run(sheet, *options, name="p.csv"):
        Path(name).write_text(sheet, encoding="utf-8")
        status, out, err = command("generate", "--prompts", name, "-o", "out", *QUICK, *options)
        return status, [json.loads(line) for line in out.splitlines()], err

    return run


def clips():
    return {path.name: path.read_bytes() for path in Path("out").iterdir() if path.suffix != ".csv"}


def index(name="index.csv"):
    with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_repeated_prompt_and_two_takes_give_six_files_and_a_rerun_adds_none(batch):
    prompts = ["rain", "=../a dog/barks 🐕 [bold]", "rain"]
    _, lines, _ = batch(sheet := "\n".join(prompts), *(options := ("--takes", 2, "--seed", 2**32 - 2)), name="p.txt")
    assert [line["prompt"] for line in lines] == [prompt for prompt in prompts for _ in range(2)]
    assert [line["seed"] for line in lines] == [2**32 - 2, 2**32 - 1, 0, 1, 2, 3]
    assert (Path(lines[2]["audio"]), len(set((before := clips()).values()))) == (
        Path("out/002-a-dog-barks-bold-1.wav"),
        12,
    )
    assert [(row["row"], row["take"], row["prompt"][:2]) for row in index()[1:3]] == [
        ("1", "2", "ra"),
        ("2", "1", "'="),
    ]
    assert (batch(sheet, *options, name="p.txt")[1], clips()) == (lines, before)


@pytest.mark.parametrize(
    ("name", "sheet"),
    [
        ("p.csv", "Sounds\nName;Prompt;Duration (s);SEED;takes\n../My Rain.wav;rain;0,5;7.0;2\ncon;wind;;;\n"),
        (
            "p.json",
            '{"name": "Sounds", "prompts": [{"name": "../My Rain.wav", "prompt": "rain", "duration": 0.5, "seed": 7, '
            '"takes": 2}, {"name": "con", "prompt": "wind", "seed": null}]}',
        ),
    ],
)
def test_a_rows_own_cells_win_over_the_options(batch, builtin, name, sheet):
    _, lines, _ = batch(sheet, "--seed", 100, name=name)
    found = [(Path(line["audio"]).name, line["seed"], soundfile.info(line["audio"]).duration) for line in lines]
    assert found == [("My Rain-1.wav", 7, 0.5), ("My Rain-2.wav", 8, 0.5), ("_con.wav", 102, 0.3)]
    assert builtin.generate("rain", search="sample", duration=0.5, seed=8).score == lines[1]["score"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("rain,soon,,", "duration must be a number of seconds"),
        ("rain,601,,", "to 600"),
        ("rain,,1.000,", "seed must be a whole number"),
        ("rain,,4294967296,", "seed must be"),
        ("rain,,,0", "takes must be"),
        ("a saxophone,,,", "knows no sound"),
        ("rain,2,,", "over the budget"),
    ],
)
def test_every_row_is_checked_before_the_first_clip(batch, row, message):
    status, lines, err = batch(f"prompt,duration,seed,takes\nwind,,,\n\n{row}", "--budget", 50)
    assert (status, lines, "p.csv, line 4: " in err, message in err, Path("out").exists()) == (2, [], True, True, False)


def test_after_an_edit_only_rows_with_the_same_prompt_take_and_settings_are_skipped(batch):
    _, first, _ = batch("name,prompt,duration,takes\na,rain,,\nb,wind,,\nc,a dog,,\n,a cat,,\n,a cat,,")
    before = clips()
    _, second, err = batch("name,prompt,duration,takes\n,a cat,,\na,rain,,2\nb,thunder,,\nc,a dog,0.4,")
    assert (second[:2], "2 of the 5" in err) == ([first[3], first[0]], True)
    assert [Path(line["audio"]).name for line in second[2:]] == ["a-2.wav", "b_2.wav", "c_2.wav"]
    assert before.items() <= clips().items()
    assert [row["row"] for row in index()] == ["1", "2", "2", "3", "4", "", "", ""]
    for change in (("--top-k", 5), ("--seed", 1), ("--format", "flac"), ("--avoid", "wind")):
        assert batch("name,prompt\na,rain", *change)[1][0]["audio"] != first[0]["audio"]


def test_the_command_takes_a_column_by_name(batch):
    assert [line["prompt"] for line in batch("prompt,Sound\nwind,rain", "--column", "sound")[1]] == ["rain"]


def test_an_index_that_is_not_ours_or_has_gained_a_column_is_left_alone(batch):
    batch("prompt\nrain")
    Path("out/index.csv").write_bytes(rated := Path("out/index.csv").read_bytes().replace(b"\r\n", b",stars\r\n"))
    batch("prompt\nrain\nwind")
    assert (Path("out/index.csv").read_bytes(), len(index("index_2.csv"))) == (rated, 2)


@pytest.mark.parametrize(
    ("owner", "method", "calls", "fault"),
    [(pipeline, "make_clips", 1, KeyboardInterrupt), (os, "fsync", 3, KeyboardInterrupt), (os, "fsync", 3, OSError)],
    ids=["Ctrl-C", "Ctrl-C in a write", "a full disk"],
)
def test_a_stopped_batch_keeps_whole_clips_only_and_a_rerun_goes_on(batch, monkeypatch, owner, method, calls, fault):
    monkeypatch.setattr(pipeline, "clips_at_once", lambda *_: 1)
    original, left = getattr(owner, method), list(range(calls))

    def failing(*arguments, **options):
        if not left:
            raise fault(errno.ENOSPC, "No space left on device")
        left.pop()
        return original(*arguments, **options)

    with monkeypatch.context() as patched:
        patched.setattr(owner, method, failing)
        status, first, _ = batch("prompt\nrain\nwind")
    assert (status != 0, sorted(clips())) == (True, ["001-rain.wav", "001-rain.wav.json"])
    assert (batch("prompt\nrain\nwind")[1][0], len(clips()), len(index())) == (first[0], 4, 2)


def test_a_moved_row_is_kept_under_one_seed_but_another_unit_or_a_newer_record_is_refused(batch):
    _, (first,), _ = batch("name,prompt\nकुत्ता,rain", "--seed", 7)
    assert (batch("name,prompt\n,wind\nकुत्ता,rain", "--seed", 7)[1][1], Path(first["audio"]).stem) == (first, "कुत्ता")
    assert "must be in seconds" in batch("prompt,Duration (ms)\nrain,500")[2]
    record = Path(first["audio"] + ".json")
    record.write_text(record.read_text().replace('"version": 1', '"version": 2'))
    assert "Upgrade plancritic" in batch("prompt\nrain")[2]
