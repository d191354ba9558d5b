"""The CUDA path. Without a GPU, a recording of torch's operators stands in for the graph."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import plancritic
from plancritic.engine import graphs, machine

# A fork in place, a prune and a fork that end with as many rows, a prune, and a fork that outgrows its bucket.
STAGES = [(5, [[3, 0, 0, 1]]), (12, [[2, 1], [0, 0, 1, 1]]), (18, [[3, 0]]), (24, [[1, 1, 0]]), (40, [])]


class Recording(TorchDispatchMode):
    """Like a graph, it repeats the same operators on the same memory, and runs no Python of the step's."""

    def __init__(self):
        super().__init__()
        self.calls, self.has_run = [], True

    def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        assert all(isinstance(part, torch.Tensor) for part in tree_leaves(result)), f"{operator} reads a value back"
        self.calls.append((operator, (arguments, options or {}), result))
        return result

    def replay(self):
        if self.has_run:  # Unlike a capture, recording took the step.
            self.has_run = False
            return
        fresh = {}
        for operator, given, result in self.calls:
            arguments, options = tree_map(lambda part, fresh=fresh: fresh.get(id(part), part), given)
            fresh |= zip(map(id, tree_leaves(result)), tree_leaves(operator(*arguments, **options)), strict=True)


def record(step, _device):
    with Recording() as recording:
        step()
    return recording.replay


def search(generator):
    candidates, rows = (
        generator.start(["rain", "a dog barks"], [1, 2], 4, 40 - generator.extra_steps, generator.sampling),
        4,
    )
    for step, selections in STAGES:
        candidates.advance(step)
        for chosen in selections:
            candidates.select(torch.tensor([prompt * rows + row for prompt in range(2) for row in chosen]))
            rows = len(chosen)
    return candidates.codes(), candidates.log_likelihood(), candidates.pooled_states()


@pytest.fixture(params=["cpu", *["cuda"] * torch.cuda.is_available()])
def device(request, monkeypatch):
    monkeypatch.setattr(machine, "is_x86", lambda _: False)
    monkeypatch.setattr(graphs, "can_capture", lambda _: False)
    if request.param == "cpu":
        monkeypatch.setattr(graphs, "capture", record)
    return request.param


@pytest.mark.filterwarnings("error:CUDA graphs")
@pytest.mark.parametrize("family", ["mono", "siren"])
def test_a_replayed_step_equals_an_eager_one_across_prunes_and_forks(request, monkeypatch, device, family):
    generator = plancritic.load(request.getfixturevalue(family), reward="none", device=device).generator
    eager, capture, captures = search(generator), graphs.capture, []
    monkeypatch.setattr(graphs, "can_capture", lambda _: True)
    monkeypatch.setattr(graphs, "capture", lambda *given: captures.append(given) or capture(*given))
    torch.testing.assert_close(search(generator), eager)
    assert len(captures) == 4, "one for each of three numbers of rows, and one for the second bucket"


def test_a_failed_capture_says_so_once_and_goes_on_eagerly(monkeypatch, device, mono):
    def fail(*_):
        raise RuntimeError("operation not permitted\nCompile with TORCH_USE_CUDA_DSA")

    generator = plancritic.load(mono, reward="none", device=device).generator
    eager = search(generator)
    monkeypatch.setattr(graphs, "can_capture", lambda _: True)
    monkeypatch.setattr(graphs, "capture", fail)
    with pytest.warns(UserWarning, match=r"CUDA graphs failed \(operation not permitted\)") as said:
        torch.testing.assert_close(search(generator), eager)
    assert len(said) == 1
