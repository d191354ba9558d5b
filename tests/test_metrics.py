import pickle

import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.special import softmax
from scipy.stats import entropy

from plancritic.evaluation.metrics import Moments, frechet, inception_score, paired_kl


def normal(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape)


def moments(rows, at_once=7):
    found = Moments()
    for first in range(0, len(rows), at_once):
        found.add(rows[first : first + at_once])
    return found


@pytest.mark.parametrize("at_once", [1, 7, 1000])
def test_moments_are_exact_beside_a_large_mean(at_once):
    rows = normal(0, 700, 5) + np.linspace(0, 3, 700)[:, None]
    found = moments(rows + 1e8, at_once)
    assert (found.count, found.width) == (700, 5)
    np.testing.assert_allclose(found.mean - 1e8, rows.mean(0), atol=1e-6)
    np.testing.assert_allclose(found.covariance, np.cov(rows.T), atol=1e-6)


def test_moments_do_not_keep_their_rows():
    few, many = (len(pickle.dumps(moments(normal(0, count, 8), 8))) for count in (512, 5120))
    assert many == few < 2000


def test_moments_can_be_read_between_additions_from_a_reused_array():
    rows, found, reused = normal(0, 9, 3), Moments(), np.empty((3, 3))
    found.add(rows[:0])
    for stop in (3, 6, 9):
        reused[:] = rows[stop - 3 : stop]
        found.add(reused)
        reused[:] = 0
        np.testing.assert_allclose(found.covariance, np.cov(rows[:stop].T))


@pytest.mark.parametrize("rows", [np.ones(3), np.ones((2, 4)), np.full((1, 3), np.nan)])
def test_moments_refuse_bad_rows(rows):
    found = moments(normal(0, 5, 3))
    with pytest.raises(ValueError, match=r"width|finite"):
        found.add(rows)
    assert found.count == 5


def test_a_shift_of_one_in_four_dimensions_is_four():
    rows = normal(0, 100, 4)
    assert frechet(moments(rows), moments(rows + 1)) == pytest.approx(4, abs=1e-12)


@pytest.mark.parametrize(
    "rows",
    [normal(0, 600, 16), normal(1, 20, 512).clip(0) * 1e3, normal(2, 2, 9), np.full((300, 4), 0.1), np.zeros((2, 4))],
    ids=["full rank", "singular", "two rows", "constant", "zero"],
)
def test_a_set_against_itself_is_exactly_zero_in_any_order(rows):
    assert frechet(moments(rows), moments(rows)) == 0.0
    assert frechet(moments(rows), moments(rows[::-1], 100)) == 0.0


def test_frechet_follows_its_definition():
    a, b = normal(0, 300, 12) @ normal(1, 12, 12), normal(2, 200, 12) @ normal(3, 12, 12) + 0.5
    first, second = np.cov(a.T), np.cov(b.T)
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(first + second - 2 * sqrtm(first @ second).real)
    assert frechet(moments(a), moments(b)) == pytest.approx(expected, rel=1e-9)
    assert frechet(moments(b), moments(a)) == pytest.approx(expected, rel=1e-9)


def test_frechet_is_exact_for_singular_covariances():
    rows = normal(0, 10, 200)
    rows -= rows.mean(0)
    variance = rows.var(0, ddof=1).sum()
    assert frechet(moments(rows), moments(3 * rows)) == pytest.approx(4 * variance, rel=1e-12)
    assert frechet(moments(rows), moments(np.zeros((2, 200)))) == pytest.approx(variance, rel=1e-12)
    assert frechet(moments(rows), moments(1.001 * rows)) == pytest.approx(1e-6 * variance, rel=1e-6)


def test_inception_score_matches_audioldm_eval():
    assert inception_score(3 * normal(0, 137, 20)) == pytest.approx((4.42961925385, 0.40141328389), rel=1e-9)


def test_inception_score_counts_the_distinct_sure_classes_of_a_split():
    assert inception_score(2000 * np.eye(50)) == pytest.approx((5, 0))
    assert inception_score(np.tile(normal(0, 6), (50, 1))) == pytest.approx((1, 0))


@pytest.mark.parametrize("clips", [1, 3, 10])
def test_inception_score_of_one_clip_a_split_is_one(clips):
    assert inception_score(normal(0, clips, 6)) == (1.0, 0.0)


def test_kl_runs_from_reference_to_generated():
    reference, generated = 3 * normal(0, 8, 20), normal(1, 8, 20)
    expected = entropy(softmax(reference, 1), softmax(generated, 1), axis=1)
    np.testing.assert_allclose(paired_kl(reference, generated), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="cannot be paired"):
        paired_kl(reference, generated[:1])


def test_kl_is_never_negative_or_infinite():
    logits = normal(0, 200, 20)
    alike = paired_kl(logits, logits + 0.3)
    assert 0 <= alike.min() <= alike.max() < 1e-14
    assert paired_kl(np.array([[2000.0, 0]]), np.array([[0, 2000.0]])) == pytest.approx([2000])
