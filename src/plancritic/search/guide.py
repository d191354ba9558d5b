"""Which critic judges which search: a trained one only where it is valid, and `listen` elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass

from plancritic.critics.find import UNTRAINED, find_default, find_trained
from plancritic.critics.folder import TrainedCritic
from plancritic.critics.interface import Critic
from plancritic.critics.job import Job
from plancritic.critics.setup import Setup, model_fingerprint
from plancritic.errors import PlancriticError
from plancritic.generators.interface import Generator
from plancritic.rewards.embedding import EmbeddingReward
from plancritic.search.strategies import Plan, plan_search


@dataclass(frozen=True)
class Guidance:
    plan: Plan
    critic: str
    make_critic: Callable[[Job], Critic]
    notes: tuple[str, ...] = ()
    trained: TrainedCritic | None = None  # if it is what judges

    @property
    def critic_identity(self) -> str | None:
        """The same wherever a critic is kept; None for a search that asks no critic."""
        if not self.plan.needs_critic:
            return None
        return repr((self.trained.config.training, self.trained.config.validation)) if self.trained else self.critic


class Guide:
    """Made with no name, it takes the generator's default critic, which gives way to `listen` without a note."""

    def __init__(self, generator: Generator, name: str | None) -> None:
        self.name, self._trained = find_default(generator.name) if name is None else (name, find_trained(name))
        self._was_named = name is not None
        if self._trained and (setup := self._trained.config.setup).model_fingerprint != model_fingerprint(generator):
            raise PlancriticError(
                f"The critic '{self.name}' was trained for the model '{setup.model}', and '{generator.name}' has other "
                "weights. Use --critic listen, or train one with 'plancritic fit'."
            )

    def lay_out(self, job: Job, search: str, budget: int | None, critic_selects: bool) -> Guidance:
        # Unless `listen` can hear just the new audio, more cuts for a longer clip would take quadratic time.
        hears_in_parts = isinstance(job.reward, EmbeddingReward) and job.generator.context_frames is not None
        window = job.generator.max_frames if hears_in_parts else None

        def plan(auto: str | None = None, interval: int = 1) -> Plan:
            laid_out = plan_search(search, job.frames, job.generator.extra_steps, budget, auto, interval, window)
            return laid_out.chosen_by_critic() if critic_selects else laid_out

        if not (trained := self._trained):
            return Guidance(plan(), self.name, UNTRAINED[self.name])
        config, auto = trained.config, trained.config.auto or {}
        if job.slides:
            return self._listening(plan(), "knows only clips that begin afresh and fit the model's window")
        if differences := config.setup.differences(Setup.of(job)):
            return self._listening(plan(), f"was trained with {'; '.join(differences)}")
        chosen = plan(auto.get("search"), config.interval)
        if auto.get("listen") and chosen.is_auto:
            return self._listening(chosen, "lost its trial")
        if any(stage.end % config.interval for stage in chosen.stages if stage.end < job.steps):
            return self._listening(chosen, f"can judge only every {config.interval} steps")
        return Guidance(chosen, self.name, trained.network(job).critic, trained=trained)

    def _listening(self, plan: Plan, reason: str) -> Guidance:
        notes = (f"The critic '{self.name}' {reason}, so 'listen' judges instead.",)
        return Guidance(plan, "listen", UNTRAINED["listen"], notes if self._was_named and plan.needs_critic else ())
