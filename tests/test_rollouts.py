import json
import shutil
import threading

import duckdb
import numpy as np
import pandas as pd
import psutil
import pytest
import safetensors.torch
from conftest import PROMPTS
from killing import killed_at

import plancritic
from plancritic import PlancriticError
from plancritic.files import claim
from plancritic.training.store import Store


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*") if path.name != ".lock"}


def assert_same_rollouts(folder, other):
    assert contents(folder).keys() == contents(other).keys()
    ours, theirs = (pd.read_parquet(store / "shards") for store in (folder, other))
    names = ["prompt_index", "prompt", "seed", "sample", "reward"]
    pd.testing.assert_frame_equal(ours[names], theirs[names], atol=1e-5)
    assert [np.stack(codes).tolist() for codes in ours.codes] == [np.stack(codes).tolist() for codes in theirs.codes]


def test_pandas_and_duckdb_read_a_store(store):
    table = pd.read_parquet(store / "shards")
    assert table.groupby("prompt").size().to_dict() == dict.fromkeys(PROMPTS, 3)
    # 35 frames take 38 steps, which make three pools; each has both branches' states.
    shapes = {name: np.stack(table[name][0]).shape for name in ("codes", "states", "windows")}
    assert shapes == {"codes": (4, 35), "states": (3, 128), "windows": (1, 512)}
    query = f"select count(*), avg(reward - reward_cosine), max(len(states)) from '{store}/shards/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(len(table), 0, 3)]
    manifest = json.loads((store / "manifest.json").read_text())
    assert (manifest["version"], manifest["seed"], manifest["setup"]["sampling"]["guidance"]) == (1, 0, 3)


def test_a_prompts_rollouts_are_the_candidates_of_best_of_n_with_its_seed(store, tiny):
    rows = pd.read_parquet(store / "shards").query("prompt_index == 2")
    best = rows.loc[rows.reward.idxmax()]
    clip = tiny.generate(best.prompt, search="best-of:3", seed=int(best.seed), duration=0.7)
    assert clip.score == pytest.approx(best.reward, abs=1e-5)
    np.testing.assert_array_equal(clip.codes, np.stack(best.codes))


def test_killed_runs_lose_and_duplicate_nothing(store, collecting, tmp_path):
    made = []
    for rename in (2, 5, 4):
        killed_at(rename, "rollouts", PROMPTS, tmp_path, **collecting)
        made += [(path, path.stat().st_mtime_ns) for path in tmp_path.glob("shards/*.parquet")]
    plancritic.rollouts(PROMPTS, tmp_path, **collecting)
    assert len(dict(made)) == 3
    assert all(path.stat().st_mtime_ns == written for path, written in made)
    assert_same_rollouts(tmp_path, store)


def test_a_ray_cluster_that_loses_a_worker_fills_the_same_store(store, collecting, tmp_path, capsys):
    def kill_a_busy_worker():
        while not done.wait(0.005):
            for child in psutil.Process().children(recursive=True) if any(tmp_path.glob("shards/*.parquet")) else []:
                if child.is_running() and "_Worker.call" in " ".join(child.cmdline()):
                    return child.kill()

    done = threading.Event()
    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    try:
        plancritic.rollouts(PROMPTS, tmp_path, ray="local", workers=2, **collecting)
    finally:
        done.set()
    assert "A worker was lost" in capsys.readouterr().err
    assert_same_rollouts(tmp_path, store)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"per_prompt": 4}, "3 rollouts a prompt, not 4"),
        ({"seed": 1}, "seed 0, not 1"),
        ({"guidance": 2}, "guidance 3, not 2"),
        ({"duration": 1}, "duration 0.7, not 1"),
        ({"prompts": PROMPTS[1:]}, "other prompts"),
        ({"reward": "builtin"}, "not 'events:builtin'"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(store, collecting, change, named):
    before = contents(store)
    with pytest.raises(PlancriticError, match=named):
        plancritic.rollouts(**{"prompts": PROMPTS, "output": store} | collecting | change)
    assert contents(store) == before


def test_a_reward_that_embeds_all_texts_alike_is_refused_before_any_rollout(collecting, clap, tmp_path):
    broken = shutil.copytree(clap, tmp_path / "clap") / "model.safetensors"
    weights = safetensors.torch.load(broken.read_bytes())
    weights["text_projection.linear2.bias"] += 100
    safetensors.torch.save_file(weights, broken)
    with pytest.raises(PlancriticError, match="embeds all texts alike"):
        plancritic.rollouts(PROMPTS, tmp_path / "store", **collecting | {"reward": broken.parent})
    assert not (tmp_path / "store").exists()


def test_prompts_outside_the_models_range_are_left_out_and_repeats_count_once(tmp_path, capsys):
    prompts = ["A dog barks.", "a dog  barks", "a saxophone solo", "rain"]
    folder = plancritic.rollouts(prompts, tmp_path, per_prompt=2, duration=0.3)
    assert sorted(Store(folder).prompts) == ["A dog barks.", "rain"]
    assert "Left out 1 of 4" in capsys.readouterr().err


def test_a_folder_in_use_is_left_alone(collecting, tmp_path):
    with claim(tmp_path), pytest.raises(PlancriticError, match="Another run"):
        plancritic.rollouts(PROMPTS, tmp_path, **collecting)
    (tmp_path / "prompts.json").write_text("mine")
    with pytest.raises(PlancriticError, match="is in use"):
        plancritic.rollouts(PROMPTS, tmp_path, **collecting)
    assert contents(tmp_path) == {"prompts.json": b"mine"}


def test_a_damaged_shard_and_a_newer_manifest_are_named(store, tmp_path):
    copy = Store(shutil.copytree(store, tmp_path / "store"))
    copy.path(1).write_bytes(copy.path(1).read_bytes()[:-40])
    with pytest.raises(PlancriticError, match=r"00001\.parquet is missing or damaged"):
        copy.read(1, ["codes"])
    manifest = copy.folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(PlancriticError, match="Upgrade plancritic"):
        Store(copy.folder)
