import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plancritic import Generator, Pipeline, PlancriticError
from plancritic.critics.job import Job
from plancritic.critics.listen import ListenCritic
from plancritic.engine.sampling import Sampling
from plancritic.search.loop import run_search
from plancritic.search.strategies import check_search, plan_search


class Walks(Generator):
    """A generator of random walks, whose audio is its steps. It counts the steps that it takes."""

    sample_rate = frame_rate = 1
    taken = 0

    def start(self, prompts, seeds, rows, frames, sampling):
        self.streams = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.steps = torch.zeros(len(prompts) * rows, 1, 0)
        return self

    def advance(self, step, on_step):
        shape = (len(self.steps) // len(self.streams), 1, step - self.steps.shape[-1])
        new = torch.cat([torch.randn(shape, generator=stream) for stream in self.streams])
        self.steps, self.taken = torch.cat([self.steps, new], 2), self.taken + new.numel()

    def select(self, parents):
        self.steps = self.steps[parents]

    def codes(self):
        return self.steps

    def decode(self, codes, draft):
        return codes


class Height:
    name = "height"

    def check(self, prompt):
        pass

    def score(self, prompt, audio, sample_rate, duration):
        return audio.sum((1, 2)) * (-1 if prompt == "down" else 1)


def walk(search, prompts=("up",), seeds=(0,), frames=288, reward=None, critic=ListenCritic, critic_selects=False):
    job = Job(Walks(), reward or Height(), prompts, seeds, frames, frames, Sampling())
    plan = plan_search(search, frames, 0)
    stages = (plan.chosen_by_critic() if critic_selects else plan).stages
    return run_search(job, stages, critic(job), lambda _: None), job.generator


@pytest.mark.parametrize(
    ("search", "tokens"),
    [
        ("sample", 291),
        ("best-of:16", 4656),
        ("paper", 4614),
        ("prune:128@32,16@64,2", 128 * 32 + 16 * 32 + 2 * 227),
        (" Beam:16/4 @32", 4656),
        ("importance:16@32", 4656),
        ("tree", 4656),
        ("auto", 4656),
    ],
)
def test_token_counts(search, tokens):
    assert plan_search(search, 288, 3).tokens == tokens


ROWS, STEPS = st.integers(5, 12), st.integers(1, 40)
SEARCHES = st.one_of(
    st.sampled_from(["auto", "sample", "paper", "tree"]),
    st.builds("best-of:{}".format, ROWS),
    st.builds("beam:{}/{}@{}".format, ROWS, st.integers(1, 4), STEPS),
    st.builds("importance:{}@{}".format, ROWS, STEPS),
    st.builds("prune:{}@{},3@41,{}".format, ROWS, STEPS, st.integers(1, 2)),
)


@given(SEARCHES, st.integers(1, 80))
def test_the_count_is_what_the_generator_did(search, frames):
    outcome, generator = walk(search, frames=frames)
    plan = plan_search(search, frames, 0)
    assert outcome.tokens == generator.taken == plan.tokens
    assert outcome.winners[0].audio.shape == (1, frames)
    assert plan_search(plan.name, frames, 0).stages == plan.stages


@given(st.sampled_from(["auto", "tree"]), st.integers(5, 1500), st.floats(1, 100))
def test_sized_searches_fill_their_budget(search, frames, clips):
    budget = int(frames * clips)
    assert budget - frames < plan_search(search, frames, 0, budget).tokens <= budget


def test_a_budget_caps_a_fixed_search():
    assert plan_search("paper", 288, 3, budget=4608).tokens == 4614
    for search, budget in (("paper", 4607), ("auto", 287)):
        with pytest.raises(PlancriticError, match="over the budget"):
            plan_search(search, 288, 3, budget)


@pytest.mark.parametrize(
    "search",
    [
        "",
        "best",
        "best-of:0",
        "best-of:-1",
        "best-of:99999",
        "beam:4/8@32",
        "beam:16/4",
        "beam:16/4@0",
        "prune:2@32,8",
        "prune:8@32",
        "prune:8@64,4@32,2",
        "importance:16@32/0",
        "paper:2",
    ],
)
def test_a_malformed_search_is_refused(search):
    with pytest.raises(PlancriticError, match="search"):
        check_search(search)


@given(
    st.builds(
        "{}:{}".format,
        st.sampled_from(["beam", "prune", "best-of", "importance"]),
        st.text("0123456789@/,.٣-", max_size=12),
    )
)
def test_any_text_is_planned_or_refused(search):
    try:
        stages = plan_search(search, 288, 3).stages
    except PlancriticError:
        return
    assert stages[-1].end == 291
    assert all(stage.rows >= stage.keep >= 1 for stage in stages)


def test_guided_searches_beat_best_of_n_on_the_same_tokens():
    def mean(search):
        return sum(winner.score for winner in walk(search, ["up"] * 30, range(30))[0].winners) / 30

    assert mean("sample") < mean("best-of:16") < mean("tree") < mean("beam:16/4@32")
    assert mean("importance:16@32/1000") < mean("best-of:16") + 8 < mean("importance:16@32/2")


@pytest.mark.parametrize("search", ["paper", "beam:8/2@16", "importance:8@16/1"])
def test_prompts_in_a_batch_are_searched_apart(search):
    up, down = walk(search, ["up", "down"], [1, 2])[0].winners
    assert torch.equal(up.codes, walk(search, ["up"], [1])[0].winners[0].codes)
    assert torch.equal(down.codes, walk(search, ["down"], [2])[0].winners[0].codes)


@pytest.mark.parametrize("search", ["best-of:16", "beam:16/2@32", "importance:16@32"])
@pytest.mark.parametrize("broken", [torch.nan, torch.inf])
def test_a_nan_never_wins(search, broken):
    class Patchy(Height):
        def score(self, prompt, audio, sample_rate, duration):
            return torch.where(audio[:, 0, 0] > 0, broken, audio.sum((1, 2)))

    (winner,) = walk(search, reward=Patchy())[0].winners
    assert winner.score == pytest.approx(float(winner.audio.sum()))


def test_the_critic_can_make_the_final_choice():
    class Contrary(ListenCritic):
        def values(self, candidates):
            return -super().values(candidates)

    outcome, generator = walk("best-of:8", critic=Contrary, critic_selects=True)
    assert outcome.winners[0].score == pytest.approx(float(generator.steps.sum(2).min()))


def test_listen_hears_only_the_critics_shortlist_and_the_reward_only_the_finalists():
    class Counting(Height):
        def score(self, prompt, audio, sample_rate, duration):
            heard.append(len(audio))
            return super().score(prompt, audio, sample_rate, duration)

    class Sum:
        def __init__(self, job):
            self.select = lambda parents: None

        def values(self, candidates):
            return candidates.codes().sum((1, 2))

    heard = []
    shortlisted, walks = walk("beam:16/8/4@96,2", reward=Counting(), critic=Sum)
    assert (heard, walks.taken, shortlisted.tokens) == ([8, 8, 8, 2], 16 * 288, 16 * 288)
    assert shortlisted.winners[0].score == walk("beam:16/4@96")[0].winners[0].score
    heard.clear()
    walk("beam:16/8/4@96,2", reward=Counting(), critic=Sum, critic_selects=True)
    assert heard == [8, 8, 1]


@pytest.mark.parametrize("critic", ["listen", "random", "likelihood"])
@pytest.mark.parametrize("search", ["auto", "prune:6@2,3@8,2", "importance:4@5"])
def test_every_critic_runs_on_the_engine_and_repeats(tiny, critic, search):
    pipeline = Pipeline(tiny.generator, tiny.reward, critic)
    first, second = (pipeline.generate("rain", search=search, duration=0.5, budget=100, seed=3) for _ in range(2))
    assert (first.critic, first.tokens) == (critic, plan_search(search, 25, 3, 100).tokens)
    assert (first.codes == second.codes).all()


def test_likelihood_follows_its_rows_and_is_highest_for_greedy(tiny):
    def start(temperature):
        candidates = tiny.generator.start(["rain"], [0], 4, 20, Sampling(temperature=temperature))
        candidates.advance(12)
        return candidates

    sampled = start(2)
    values = sampled.log_likelihood()
    assert values.max() < start(0).log_likelihood().min() < 0
    sampled.select(torch.tensor([3, 3, 1]))
    assert torch.equal(sampled.log_likelihood(), values[[3, 3, 1]])


@pytest.mark.parametrize(("model", "tolerance"), [("tiny", 1e-5), ("builtin", 0.06)])
def test_listening_in_parts_agrees_with_hearing_the_whole(request, model, tolerance):
    pipeline, prompt = request.getfixturevalue(model), "a dog barks, then rain falls"
    generator, reward = pipeline.generator, pipeline.reward
    job = Job(generator, reward, [prompt], [0], 200, 4 * generator.sample_rate, generator.sampling)
    candidates, critic = generator.start([prompt], [0], 4, 200, job.sampling), ListenCritic(job)
    for step in (32, 96, 160, 203):
        candidates.advance(step)
        whole = reward.score(prompt, generator.decode(candidates.codes(), draft=True), generator.sample_rate, 4)
        assert (critic.values(candidates) - whole).abs().mean() < tolerance
        for holder in (candidates, critic):
            holder.select(torch.tensor([2, 0, 0, 3]))
