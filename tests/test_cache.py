import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plancritic.engine.backend import Backend
from plancritic.engine.cache import DenseCache, SharedCache

FP32 = Backend(torch.device("cpu"), "fp32")
STAGE = st.tuples(st.sampled_from([1, 5, 31, 32, 33]), st.lists(st.integers(0, 5), min_size=1, max_size=5))

pytestmark = pytest.mark.skipif(not FP32.runs_loops, reason="the shared cache needs x86 and Linux")


@given(st.lists(STAGE, min_size=1, max_size=4), st.integers(1, 3))
def test_the_shared_cache_equals_the_dense_one_across_buckets_prunes_and_forks(stages, first_steps):
    torch.manual_seed(0)
    rows, caches = 2, [kind(2, 2, 3, 16, FP32) for kind in (DenseCache, SharedCache)]

    def step(steps):
        for layer, qkv in enumerate(torch.randn(2, rows * steps, 144)):
            torch.testing.assert_close(caches[1].attend(layer, qkv, steps), caches[0].attend(layer, qkv, steps))
        for cache in caches:
            cache.move_on(steps)

    for cache in caches:
        cache.reserve(first_steps)
    step(first_steps)
    for steps, parents in stages:
        for cache in caches:
            cache.select(torch.tensor(parents) % rows)
            cache.reserve(cache.length + steps)
        rows = len(parents)
        for _ in range(steps):
            step(1)


def test_forks_share_their_parents_past():
    cache = SharedCache(1, 4, 1, 16, FP32)
    cache.reserve(70)
    cache.move_on(70)
    cache.select(torch.zeros(8, dtype=torch.long))
    cache.reserve(96)
    assert cache._layers[0].shape[2] == 70 + 8 * 26


def test_threads_share_the_work_without_changing_it():
    qkv, results = torch.randn(5, 7, 144), []
    try:
        for threads in (1, 4):
            torch.set_num_threads(threads)
            cache = SharedCache(1, 7, 3, 16, FP32)
            cache.reserve(5)
            for step in qkv:
                mixed = cache.attend(0, step)
                cache.move_on()
            results.append(mixed)
    finally:
        torch.set_num_threads(1)
    assert torch.equal(*results)


def test_a_loop_gives_the_same_freshly_compiled_and_off_the_disk_beside_another(tmp_path):
    code = """if True:
        import sys, torch
        from plancritic.engine.loops import attend_to_slots
        for width in map(int, sys.argv[1:]):
            torch.manual_seed(0)
            qkv, store = torch.randn(8, 3 * width), torch.randn(2, 1, 800, width)
            print(attend_to_slots(qkv, store, torch.arange(800).view(8, 100), 99).tolist())
    """
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": "0"}
    narrow, wide, both = (
        subprocess.check_output([sys.executable, "-c", code, *widths], env=settings)
        for widths in (["16"], ["64"], ["16", "64"])
    )
    assert both == narrow + wide
