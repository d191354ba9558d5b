"""What must hold for every family of generator, a user's own included."""

import numpy as np
import pytest
import torch
from conftest import PROMPTS, exact
from own_generator import Tunes, Walks

import plancritic
from plancritic import PlancriticError, Sampling, Window

ON_THE_ENGINE = ["builtin", "mono", "stereo", "audiogen", "siren"]


@pytest.fixture(scope="module")
def generator(request):
    family = request.param
    return (
        Tunes()
        if family == "own"
        else exact(family if family == "builtin" else request.getfixturevalue(family)).generator
    )


@pytest.mark.parametrize("generator", [*ON_THE_ENGINE, "own"], indirect=True)
def test_every_family_keeps_the_contract(generator):
    assert plancritic.check_generator(generator) is None


@pytest.mark.parametrize(
    ("owner", "method", "fault", "promise"),
    [
        (Walks, "select", lambda self, parents: None, "select reorders"),
        (Walks, "codes", lambda self: self.notes, "codes are"),
        (Tunes, "start", lambda self, prompts, seeds, rows, *_: Walks(range(len(seeds)), rows), "whatever else"),
        (Tunes, "decode", lambda self, codes, draft: codes.float(), "audio is"),
    ],
)
def test_a_broken_promise_is_named(monkeypatch, owner, method, fault, promise):
    monkeypatch.setattr(owner, method, fault)
    with pytest.raises(PlancriticError, match=promise):
        plancritic.check_generator(Tunes())


@pytest.mark.parametrize("generator", ON_THE_ENGINE, indirect=True)
@pytest.mark.parametrize("given", [1, 34])
def test_going_on_from_given_codes_is_as_if_they_had_just_been_drawn(generator, given):
    greedy, steps = Sampling(generator.sampling.guidance, temperature=0), 40 + generator.extra_steps
    whole = generator.start(["rain", "a dog barks"], [0, 0], 1, 40, greedy)
    whole.advance(steps)
    resumed = generator.resume(
        ["rain", "a dog barks"], [0, 0], 2, Window(40, whole.codes()[..., :given], 0, 40), greedy
    )
    resumed.advance(steps)
    assert torch.equal(resumed.codes(), whole.codes().repeat_interleave(2, 0))


@pytest.mark.parametrize("family", ["audiogen", "siren"])
def test_rollouts_both_critics_and_fit_run(request, family, clap, tmp_path):
    asked = {"model": request.getfixturevalue(family), "reward": clap, "per_prompt": 2, "duration": 0.4}
    store = plancritic.rollouts(PROMPTS[:4], tmp_path / "store", **asked)
    for kind in ("state", "transformer"):
        plancritic.train(store, tmp_path / kind, kind=kind, steps=3, interval=16)
        clip = plancritic.load(critic=tmp_path / kind).generate("rain", search="beam:3/1@16", duration=0.4)
        assert (clip.critic, np.isfinite(clip.audio).all()) == (str(tmp_path / kind), True)
    assert plancritic.fit(tmp_path / "fit", hours=0.001, budget=40, **asked).auto["trial"]


@pytest.mark.parametrize("generator", ["mono", "siren"], indirect=True)
@torch.inference_mode()
def test_pooled_states_are_means_of_the_penultimate_layer_which_a_transformer_critic_copies(generator):
    candidates = generator.start(["rain"], [0], 2, 20, generator.sampling)
    candidates.advance(20)
    (trunk, _), text = generator.trunk(generator.layers - 1), generator.text_states("rain", 20).expand(2, -1, -1)
    tokens, branches = candidates.tokens()[..., :-1], [text, text * 0][: 1 + generator.has_guidance]
    states, past = torch.cat([trunk(tokens, heard) for heard in branches], -1), []
    means = torch.stack([part.mean(1) for part in states.split(16, 1)], 1)
    torch.testing.assert_close(candidates.pooled_states(), means.half(), atol=1e-2, rtol=2e-3)
    in_parts = torch.cat([trunk(tokens[..., :end], text, None, past) for end in (7, 19)], 1)
    torch.testing.assert_close(in_parts, trunk(tokens, text), atol=1e-4, rtol=1e-4)
