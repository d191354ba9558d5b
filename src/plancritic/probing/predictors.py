"""Small MLPs that predict a clip's attributes, each tested on prompts that it has not seen."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.manifold import TSNE
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from plancritic.evaluation.figures import bootstrap, mean_figure

_CORRELATIONS = {"kendall": stats.kendalltau, "spearman": stats.spearmanr, "pearson": stats.pearsonr}
_FOLDS, _MOST_POINTS, _MOST_STEPS = 4, 1500, 1500
_BATCH = 64


def _predict(kind: Any, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's prediction comes from a network that was trained on the other folds."""
    passes = max(min(_MOST_STEPS * _BATCH // len(labels), 100), 5)
    network = kind(
        hidden_layer_sizes=(128,), alpha=1.0, batch_size=min(_BATCH, len(labels) // 2), max_iter=passes, random_state=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        folds = KFold(_FOLDS, shuffle=True, random_state=0)
        return cross_val_predict(
            make_pipeline(StandardScaler(), network), features.astype(np.float32), labels, cv=folds
        )


def _correlation(name: str, predicted: np.ndarray, counts: np.ndarray) -> float:
    return float(_CORRELATIONS[name](predicted, counts).statistic) if np.ptp(counts) and np.ptp(predicted) else 0.0


def regress_counts(
    sources: Mapping[str, tuple[np.ndarray, np.ndarray]],
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """For each source's features and counts: the three correlations with intervals, and the predictions."""
    figures, predictions = {}, {}
    for source, (features, counts) in sources.items():
        predicted = predictions[source] = _predict(MLPRegressor, features, counts - counts.mean()) + counts.mean()
        figures[source] = {
            name: bootstrap(lambda *pair, name=name: _correlation(name, *pair), predicted, counts)  # type: ignore[misc]
            for name in _CORRELATIONS
        }
    return figures, predictions


def correlation_gain(predicted: np.ndarray, control: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    """In Pearson's, paired. A rank correlation would count a control's arbitrary order within its ties against it."""
    return bootstrap(
        lambda ours, theirs, true: _correlation("pearson", ours, true) - _correlation("pearson", theirs, true),
        predicted,
        control,
        counts,
    )


def classify_objects(sources: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, Any]:
    """Each source's accuracy, and its confusion matrix with a row for each true object."""
    figures = {}
    for source, features in sources.items():
        predicted = _predict(MLPClassifier, features, labels)
        matrix = confusion_matrix(labels, predicted).tolist()
        figures[source] = {"accuracy": mean_figure((predicted == labels).astype(float)), "confusion": matrix}
    return figures


def lay_flat(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """t-SNE's two coordinates for an even sample of the rows, and their labels."""
    every = -(-len(labels) // _MOST_POINTS)
    scaled = StandardScaler().fit_transform(features[::every].astype(np.float32))
    return TSNE(perplexity=min(30, len(scaled) / 4), random_state=0).fit_transform(scaled), labels[::every]
