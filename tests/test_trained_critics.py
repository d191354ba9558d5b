import json
import shutil
from dataclasses import replace

import pytest
import torch
from conftest import PROMPTS

import plancritic
from plancritic import Options, Pipeline, PlancriticError
from plancritic.critics.find import find_trained
from plancritic.fingerprint import prompt_key

KINDS = ["state", "transformer"]
BEAM = {"search": "beam:4/2@16", "duration": 0.7, "seed": 0}


@pytest.fixture(params=[(model, kind) for model in ("tiny", "builtin") for kind in KINDS], ids=" ".join)
def judged(request):
    """A job for two prompts, and a trained network for it."""
    model, kind = request.param
    name = str(request.getfixturevalue("critics")[kind]) if model == "tiny" else kind
    trained = find_trained(name)
    job, _ = request.getfixturevalue(model).lay_out(Options("sample", duration=trained.config.setup.duration))
    job = replace(job, prompts=["rain", "a dog barks, then a cat meows"], seeds=[1, 2])
    return job, trained.network(job), [trained.config.interval, 2 * trained.config.interval, job.steps]


def test_a_value_is_the_same_in_a_search_with_forks_and_in_training(judged):
    job, network, steps = judged
    candidates, critic = job.generator.start(job.prompts, job.seeds, 2, job.frames, job.sampling), network.critic(job)
    live = torch.empty(4, 0)
    for step, parents in zip(steps, torch.tensor([[1, 0, 3, 3], [1, 1, 3, 2], [0, 1, 2, 3]]), strict=True):
        candidates.advance(step)
        live = torch.cat([live, critic.values(candidates)[:, None]], 1)[parents]
        candidates.select(parents)
        critic.select(parents)
    stored = {"codes": candidates.codes().short(), "states": candidates.pooled_states().clone()}
    torch.testing.assert_close(live, network(job.prompts, stored, steps).values, atol=1e-5, rtol=0)
    assert len(live[:, -1].unique()) == 4


def test_a_value_cannot_depend_on_later_tokens(judged):
    job, network, steps = judged
    candidates = job.generator.start(job.prompts, job.seeds, 1, job.frames, job.sampling)
    candidates.advance(steps[0])
    candidates.select(torch.tensor([0, 0, 1, 1]))
    candidates.advance(job.steps)
    stored = {"codes": candidates.codes(), "states": candidates.pooled_states().clone()}
    values = network(job.prompts, stored, steps).values
    gaps = (values[::2] - values[1::2]).abs()
    assert gaps[:, 0].max() < 1e-6 < gaps[:, -1].min()


@pytest.mark.parametrize("kind", KINDS)
def test_a_critic_brings_its_model_and_reward_and_follows_them_when_they_move(critics, kind, mono, clap, tmp_path):
    clip = plancritic.load(critic=critics[kind]).generate("rain", **BEAM)
    assert (clip.model, clip.reward, clip.critic) == (str(mono), f"cosine:{clap}", str(critics[kind]))
    moved = plancritic.load(shutil.copytree(mono, tmp_path / "moved"), critic=critics[kind]).generate("rain", **BEAM)
    assert (moved.score, moved.critic) == (clip.score, clip.critic)
    assert find_trained(str(critics[kind])).prompt_keys() == set(map(prompt_key, PROMPTS))


def test_another_generator_is_refused(critics, stereo, mono, clap):
    for model, critic in ((stereo, critics["state"]), ("builtin", critics["state"]), (mono, "state")):
        with pytest.raises(PlancriticError, match="was trained for the model"):
            plancritic.load(model, reward=clap, critic=critic)


@pytest.mark.parametrize(
    ("change", "reason"),
    [({"duration": 1}, "duration 0.7, not 1"), ({"top_k": 5}, "top_k"), ({"search": "beam:4/2@20"}, "every 16 steps")],
)
def test_where_a_critic_is_not_valid_listen_judges_and_the_output_says_so(critics, tiny, change, reason):
    with pytest.warns(UserWarning, match=reason):
        clip = Pipeline(tiny.generator, tiny.reward, str(critics["state"])).generate("rain", **BEAM | change)
    assert (clip.critic, clip.score) == ("listen", tiny.generate("rain", **BEAM | change).score)


def test_the_default_critic_gives_way_to_listen_without_a_warning(builtin):
    clip = builtin.generate("rain", **BEAM)
    assert (clip.critic, clip.notes) == ("listen", [])


@pytest.mark.parametrize("listen", [False, True])
def test_auto_means_the_trials_winner_sized_to_the_budget(critics, tiny, tmp_path, listen):
    path = shutil.copytree(critics["state"], tmp_path / "critic") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"auto": {"search": "beam:16/8@16,4", "listen": listen}}))
    pipeline = Pipeline(tiny.generator, tiny.reward, str(path.parent))
    _, guidance = pipeline.lay_out(Options(duration=0.7, budget=8 * 35))
    assert (guidance.plan.name, guidance.critic) == ("beam:8/4@16,2", "listen" if listen else str(path.parent))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", lambda old: old.replace(b'"version": 1', b'"version": 2'), "Upgrade plancritic"),
        ("config.json", lambda old: old.replace(b'"interval"', b'"step"'), "damaged"),
        ("config.json", lambda old: b'{"model_type": "musicgen"}', "format is not plancritic-critic"),
        ("model.safetensors", lambda old: old[:-100], "cannot be read"),
    ],
)
def test_a_damaged_or_newer_critic_gets_a_message(critics, tiny, tmp_path, name, damage, message):
    path = shutil.copytree(critics["state"], tmp_path / "critic") / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(PlancriticError, match=message):
        Pipeline(tiny.generator, tiny.reward, str(path.parent)).generate("rain", **BEAM)
