"""How well values rank the rollouts of one prompt, which is all that a search asks of them."""

import numpy as np
from scipy.stats import rankdata


def within_prompt_spearman(values: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """[prompts, steps] from values [prompts, rollouts, steps] and rewards [prompts, rollouts]."""
    ours, true = (rankdata(array, axis=1) - (array.shape[1] + 1) / 2 for array in (values, rewards[..., None]))
    scale = np.sqrt(np.square(ours).sum(1) * np.square(true).sum(1))
    return np.nan_to_num((ours * true).sum(1) / np.maximum(scale, 1e-12))
