import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from plancritic.training.gae import checkpoints, gae_targets
from plancritic.training.learner import value_loss
from plancritic.training.settings import choose_settings
from plancritic.training.validation import within_prompt_spearman


def test_the_worked_example():
    targets = gae_targets(torch.tensor([[0.1, 0.2, 0.3]], requires_grad=True), torch.tensor([0.5]), 1, 0.5)
    assert targets.tolist()[0] == pytest.approx([0.3, 0.4, 0.5])
    assert not targets.requires_grad


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=12), st.floats(-2, 2), st.floats(0.01, 1), st.floats(0, 1))
def test_targets_equal_the_explicit_sum_of_discounted_errors(values, reward, gamma, smoothing):
    errors = [gamma * after - before for before, after in itertools.pairwise(values)] + [reward - values[-1]]
    sums = [v + sum((gamma * smoothing) ** n * e for n, e in enumerate(errors[t:])) for t, v in enumerate(values)]
    targets = gae_targets(torch.tensor([values]), torch.tensor([reward]), gamma, smoothing)
    assert targets.tolist()[0] == pytest.approx(sums, abs=1e-5)


def test_checkpoints_end_at_the_last_step_once():
    assert checkpoints(32, 99) == [32, 64, 96, 99]
    assert checkpoints(32, 64) == [32, 64]
    assert checkpoints(32, 8) == [8]


def test_the_papers_loss_is_half_the_squared_error_and_flat_targets_are_the_reward():
    values, rewards = torch.randn(3, 4, 5), torch.randn(3, 4)
    paper = choose_settings(paper=True, targets="flat")
    assert (paper.kind, paper.learning_rate, paper.steps, paper.interval) == ("transformer", 1e-4, 40_000, 32)
    torch.testing.assert_close(value_loss(values, rewards, paper), (values - rewards[..., None]).square().mean() / 2)


def test_without_the_between_term_a_prompts_offset_costs_nothing():
    rewards, settings = torch.randn(3, 4), choose_settings(between_weight=0)
    values = (rewards + torch.tensor([[1.0], [-2], [3]]))[..., None].expand(-1, -1, 5)
    assert value_loss(values, rewards, settings) < 1e-10


def test_spearman_matches_scipy_and_constant_values_give_zero():
    rng = np.random.default_rng(0)
    values, rewards = rng.integers(4, size=(3, 9, 2)), rng.random((3, 9))
    expected = [
        [spearmanr(step, true).statistic for step in ours.T] for ours, true in zip(values, rewards, strict=True)
    ]
    np.testing.assert_allclose(within_prompt_spearman(values, rewards), expected)
    assert not within_prompt_spearman(np.ones((3, 9, 2)), rewards).any()
