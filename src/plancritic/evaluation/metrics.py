"""Fréchet distance, inception score and paired KL divergence, in float64."""

import numpy as np
from scipy.linalg import lapack, svdvals
from scipy.special import log_softmax, logsumexp

# Each merge passes over the whole D x D matrix, so rows wait until there are enough to pay for that.
_ROWS_A_MERGE = 256
_ROUNDING = 1e-12
# As in audioldm_eval and av-benchmark.
_SPLITS, _SHUFFLE_SEED = 10, 2020


class Moments:
    """The mean and covariance of all the rows added so far, without the rows. `width` is 0 until there are some."""

    def __init__(self) -> None:
        self.count = self.width = self._merged = 0
        self._waiting: list[np.ndarray] = []
        self._mean: np.ndarray = np.zeros(0)
        self._scatter: np.ndarray = np.zeros((0, 0))

    def add(self, rows: np.ndarray) -> None:
        """Rows [n, D]."""
        rows = _table(rows)
        if not len(rows):
            return
        if not self.count:
            self.width = rows.shape[1]
            self._mean, self._scatter = np.zeros(self.width), np.zeros((self.width, self.width))
        elif rows.shape[1] != self.width:
            raise ValueError(f"rows of width {rows.shape[1]} cannot join rows of width {self.width}")
        self._waiting.append(rows)
        self.count += len(rows)
        if self.count - self._merged >= _ROWS_A_MERGE:
            self._merge()

    @property
    def mean(self) -> np.ndarray:
        self._merge()
        return self._mean

    @property
    def covariance(self) -> np.ndarray:
        """Over n - 1."""
        if self.count < 2:
            raise ValueError("a covariance needs at least two rows")
        self._merge()
        return self._scatter / (self.count - 1)

    def _merge(self) -> None:
        """Chan's update: only centred values are squared, so a large mean costs no precision."""
        if not self._waiting:
            return
        rows = np.concatenate(self._waiting)
        centre, share = rows.mean(0), len(rows) / self.count
        shift = centre - self._mean
        deviations = np.vstack([rows - centre, shift * np.sqrt(self._merged * share)])
        self._scatter += deviations.T @ deviations
        self._mean = self._mean + shift * share
        self._merged, self._waiting = self.count, []


def frechet(a: Moments, b: Moments) -> float:
    """The squared distance between two Gaussians, as FAD and FD report it."""
    if a.width != b.width:
        raise ValueError(f"rows of width {a.width} cannot be compared with rows of width {b.width}")
    first, second = _factor(a.covariance), _factor(b.covariance)
    variance = np.square(first).sum() + np.square(second).sum()
    # These singular values sum to tr sqrt(AB). Unlike a matrix root, they stay real and exact if A or B is singular.
    shared = svdvals(first.T @ second).sum() if first.size and second.size else 0
    distance = np.square(a.mean - b.mean).sum() + variance - 2 * shared
    noise = _ROUNDING * variance + np.square(_ROUNDING * a.mean).sum()
    return 0.0 if distance <= noise else float(distance)


def inception_score(logits: np.ndarray) -> tuple[float, float]:
    """Its mean and standard deviation over ten splits of logits [n, C]. It cannot exceed the clips in a split."""
    log_p = log_softmax(_table(logits), axis=1)
    if not (count := len(log_p)):
        raise ValueError("an inception score needs at least one clip")
    splits = min(_SPLITS, count)
    shuffled = log_p[np.random.RandomState(_SHUFFLE_SEED).permutation(count)]
    scores = [
        np.exp(_divergence(split, logsumexp(split, axis=0) - np.log(len(split))).mean())
        for split in np.split(shuffled, np.arange(1, splits) * count // splits)
    ]
    return float(np.mean(scores)), float(np.std(scores))


def paired_kl(reference: np.ndarray, generated: np.ndarray) -> np.ndarray:
    """KL(reference || generated) in nats, [n], between the softmaxes of logits [n, C]."""
    if reference.shape != generated.shape:
        raise ValueError(f"logits of shape {reference.shape} cannot be paired with {generated.shape}")
    return _divergence(log_softmax(_table(reference), axis=1), log_softmax(_table(generated), axis=1))


def _divergence(log_p: np.ndarray, log_q: np.ndarray) -> np.ndarray:
    return np.maximum((np.exp(log_p) * (log_p - log_q)).sum(1), 0)


def _factor(covariance: np.ndarray) -> np.ndarray:
    """F [D, rank] whose F @ F.T is the covariance, by a Cholesky factorisation that stops at the rank."""
    lower, pivots, rank, _ = lapack.dpstrf(covariance, lower=True)
    return np.tril(lower[:, :rank])[np.argsort(pivots)]


def _table(rows: np.ndarray) -> np.ndarray:
    """A float64 copy."""
    table = np.array(rows, dtype=np.float64)
    if table.ndim != 2 or not np.isfinite(table).all():
        raise ValueError("expected a two-dimensional array of finite numbers")
    return table
