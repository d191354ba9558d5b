"""Make autoregressive text-to-audio models follow their prompts.

import plancritic
clip = plancritic.load().generate("a dog barks, then rain falls", seed=7)
clip.save("dog.wav")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plancritic.batch.run import Batch
    from plancritic.builtin import sounds
    from plancritic.clip import Clip
    from plancritic.engine.sampling import Sampling
    from plancritic.errors import PlancriticError
    from plancritic.evaluation.run import evaluate
    from plancritic.fitting import fit
    from plancritic.generators.contract import check_generator
    from plancritic.generators.interface import Candidates, Generator, Window
    from plancritic.options import Options
    from plancritic.page.server import serve
    from plancritic.pipeline import Pipeline, load
    from plancritic.probing.run import probe
    from plancritic.scoring import score
    from plancritic.study.tally import votes
    from plancritic.text.prompts import read_prompts
    from plancritic.training.collection import rollouts
    from plancritic.training.synthesis import prompts
    from plancritic.training.trainer import train

__all__ = [
    "Batch",
    "Candidates",
    "Clip",
    "Generator",
    "Options",
    "Pipeline",
    "PlancriticError",
    "Sampling",
    "Window",
    "check_generator",
    "evaluate",
    "fit",
    "load",
    "probe",
    "prompts",
    "read_prompts",
    "rollouts",
    "score",
    "serve",
    "sounds",
    "train",
    "votes",
]

# Imported on first use: torch takes seconds, which `--help` and a typo should not wait for.
_HOMES = {
    "Batch": "batch.run",
    "Candidates": "generators.interface",
    "Generator": "generators.interface",
    "Window": "generators.interface",
    "Sampling": "engine.sampling",
    "check_generator": "generators.contract",
    "Clip": "clip",
    "Options": "options",
    "Pipeline": "pipeline",
    "PlancriticError": "errors",
    "load": "pipeline",
    "evaluate": "evaluation.run",
    "fit": "fitting",
    "probe": "probing.run",
    "prompts": "training.synthesis",
    "rollouts": "training.collection",
    "train": "training.trainer",
    "read_prompts": "text.prompts",
    "score": "scoring",
    "serve": "page.server",
    "votes": "study.tally",
    "sounds": "builtin",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'plancritic' has no attribute '{name}'")
    return getattr(import_module(f"plancritic.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
