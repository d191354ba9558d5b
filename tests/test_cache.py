import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plancritic.engine.backend import Backend
from plancritic.engine.cache import DenseCache, PagedCache

FP32 = Backend(torch.device("cpu"), "fp32")
STAGE = st.tuples(st.sampled_from([1, 5, 31, 32, 33]), st.lists(st.integers(0, 5), min_size=1, max_size=5))


@given(st.lists(STAGE, min_size=1, max_size=4))
def test_the_paged_cache_equals_the_dense_one_across_pages_prunes_and_forks(stages):
    torch.manual_seed(0)
    rows, caches = 2, [kind(2, 2, 3, 8, FP32) for kind in (DenseCache, PagedCache)]
    for steps, parents in stages:
        for cache in caches:
            cache.reserve(cache.length + steps)
        for _ in range(steps):
            for layer, qkv in enumerate(torch.randn(2, rows, 72)):
                torch.testing.assert_close(caches[1].attend(layer, qkv), caches[0].attend(layer, qkv))
            for cache in caches:
                cache.length += 1
        for cache in caches:
            cache.select(torch.tensor(parents) % rows)
        rows = len(parents)


@pytest.mark.parametrize(("length", "pages"), [(64, 2 + 8), (70, 2 + 8)])
def test_forks_share_their_parents_full_pages(length, pages):
    cache = PagedCache(1, 4, 1, 8, FP32)
    cache.reserve(length)
    cache.length = length
    cache.select(torch.zeros(8, dtype=torch.long))
    cache.reserve(96)
    assert cache._layers[0].shape[1] == pages
