"""Runs the paper's comparisons and ablations for any model, with the plain cosine as the reward. A rerun goes on.

Tables 1, 2, 5, 6, 7 and 9 use --prompts, and tables 3 and 4 use --other-prompts. Figure 1 is table 1 by event count,
and figures 2, 4 and 5 are in probe/report.html. FOLDER/tables.md sets each result beside the paper's.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import plancritic
from plancritic.evaluation.wording import show_figure, with_interval


@dataclass(frozen=True)
class Scale:
    rows: int  # prompts in each row of a table
    training_prompts: int
    per_prompt: int
    training: dict[str, Any]
    probe: dict[str, Any]


SCALES = {
    "paper": Scale(
        1000, 5000, 32, {}, {"count": 5000, "per_object": 2000, "prefixes": 10_000, "completions": 1000, "lengths": ()}
    ),
    "small": Scale(
        100, 1000, 8, {"hours": 1 / 6}, {"count": 1000, "per_object": 50, "prefixes": 100, "completions": 32}
    ),
    "check": Scale(2, 4, 2, {"steps": 2}, {"count": 20, "per_object": 2, "prefixes": 8, "completions": 2}),
}
_INPUTS = ("prompts", "reference", "audio")
CRITICS: dict[str, dict[str, Any]] = {
    "gae": {"paper": True},
    "flat": {"paper": True, "targets": "flat"},
    "interval-16": {"paper": True, "interval": 16},
    "interval-64": {"paper": True, "interval": 64},
    "state": {"kind": "state"},
}


class Row(NamedTuple):
    label: str
    search: str
    paper: float | None  # its CLAP score, on Siren
    critic: str = "gae"
    select: str = "reward"


def _main_rows(best_of: float, ours: float) -> list[Row]:
    return [
        Row("Best-of-16, by the reward", "best-of:16", None),
        Row("Best-of-16, by the critic", "best-of:16", best_of, select="critic"),
        Row("Plan-Critic", "paper", ours, select="critic"),
        Row("Plan-Critic, the reward picking from its two", "paper", None),
        Row("Its search, with a state critic", "paper", None, "state"),
        Row("Its search, with listen", "paper", None, "listen"),
        Row("One sample", "sample", None),
        Row("A beam judged by listen", "beam:16/4@32", None, "listen"),
    ]


def _decoding_rows(*scores: float) -> list[Row]:
    searches = {"Best-of-16": "best-of:16", "Importance": "importance:16@32", "TreeBoN": "tree", "Plan-Critic": "paper"}
    return [Row(*search, score, select="critic") for search, score in zip(searches.items(), scores, strict=True)]


def _cuts(*rows: tuple[str, str, float, str]) -> list[Row]:
    return [Row(*row, select="critic") for row in rows]


_CUT_STEPS = {32: 27.52, 64: 18.81, 96: 18.56, 224: 18.40, 256: 18.01}
# Table 9's text contradicts its token counts; these searches fit the counts.
TABLES = {
    "Table 1: the main result": ("main", _main_rows(26.67, 36.47)),
    "Table 2: other searches": ("main", _decoding_rows(26.67, 29.72, 34.04, 36.47)),
    "Table 3: other searches, other prompts": ("other", _decoding_rows(25.62, 27.37, 30.90, 35.88)),
    "Table 4: the main result, other prompts": ("other", _main_rows(25.62, 35.88)),
    "Table 5: the training signal": (
        "main",
        _cuts(("GAE", "paper", 36.47, "gae"), ("Flat", "paper", 10.67, "flat"), ("Random", "paper", 12.86, "random")),
    ),
    "Table 6: the interval": (
        "main",
        _cuts(
            ("32", "paper", 36.47, "gae"),
            ("16", "prune:128@16,2", 31.27, "interval-16"),
            ("64", "prune:128@64,2", 37.34, "interval-64"),
        ),
    ),
    "Table 7: when the critic cuts": (
        "main",
        _cuts(*((f"Step {step}", f"prune:8@{step},2", score, "gae") for step, score in _CUT_STEPS.items())),
    ),
    "Table 7 with listen, which needs no training": (
        "main",
        _cuts(*((f"Step {step}", f"prune:8@{step},2", score, "listen") for step, score in _CUT_STEPS.items())),
    ),
    "Table 9: pruning in stages": (
        "main",
        _cuts(
            ("(v)", "paper", 36.47, "gae"),
            ("(i)", "prune:64@32,16@64,4", 32.46, "gae"),
            ("(ii)", "prune:128@32,16@64,4", 36.98, "gae"),
            ("(iii)", "prune:128@32,16@64,2", 36.75, "gae"),
            ("(iv)", "prune:128@32,8@64,2", 36.74, "gae"),
        ),
    ),
}


def train_critics(given: argparse.Namespace, scale: Scale, shared: dict[str, Any]) -> None:
    prompts, held_apart = (
        given.folder / "prompts.jsonl",
        [path for path in (given.prompts, given.other_prompts) if path],
    )
    if not prompts.exists():
        plancritic.prompts(prompts, model=given.model, count=scale.training_prompts, exclude=held_apart, held_out=0)
    store = plancritic.rollouts(
        prompts, given.folder / "rollouts", per_prompt=scale.per_prompt, ray=given.ray, **shared
    )
    for name, settings in CRITICS.items():
        plancritic.train(store, given.folder / name, **scale.training | settings)


def run_table(
    given: argparse.Namespace, scale: Scale, shared: dict[str, Any], which: str, rows: list[Row]
) -> list[str]:
    """In Markdown. Each row is an `evaluate` into one folder, which keeps the clips that the tables share."""
    prompts, reference, audio = (getattr(given, f"other_{name}" if which == "other" else name) for name in _INPUTS)
    asked: dict[str, Any] = shared | {
        "prompts": prompts,
        "output": given.folder / which,
        "reference": reference,
        "first": scale.rows,
    }
    asked |= {"vggish": given.vggish, "cnn14": given.cnn14, "judge": given.judge, "skip_missing": True}
    names: list[str] = []
    for row in rows:
        critic = given.folder / row.critic if row.critic in CRITICS else row.critic
        results = plancritic.evaluate(
            search=row.search,
            select=row.select,
            critic=critic,
            baseline=next(iter(names), None),
            ray=given.ray,
            **asked,
        )
        names.append(results["asked_for"][0])
    if audio and rows[0].select == "reward":
        results = plancritic.evaluate(audio=audio, baseline=names[0], **asked)
        rows, names = rows + [Row(name, "", None) for name in results["asked_for"]], names + results["asked_for"]
    systems = [next(system for system in results["systems"] if system["name"] == name) for name in names]
    others = [name for name in systems[0]["figures"] if name != "score"]
    header = ["", "Paper", "Score", "Against the first", "By events: 1, 2, 3, 4, 5+", *others]
    lines = [header, ["---"] * len(header)]
    for row, system in zip(rows, systems, strict=True):
        figures, gap = system["figures"], system["differences"].get("score")
        lines.append(
            [row.label, show_figure(row.paper, "score"), with_interval(figures["score"], "score")]
            + [with_interval(gap, "score", signed=True) if gap else ""]
            + [", ".join(show_figure(one["value"], "score") for one in system["by_events"].values())]
            + [show_figure(figures.get(name, {}).get("value"), name) for name in others]
        )
    return [
        f"{results['prompts']} prompts, scored by {results['scorer']}.\n",
        *(f"| {' | '.join(line)} |" for line in lines),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", choices=SCALES, default="small", help="check only shows that it runs")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--scorer", default="", help="by default the model's")
    for prefix, source in (("--", "AudioCaps"), ("--other-", "VGGSound")):
        parser.add_argument(f"{prefix}prompts", required=prefix == "--", help=f"{source}' captions, in the paper")
        parser.add_argument(f"{prefix}reference", help="their real audio; spliced.py makes some for the built-in model")
        parser.add_argument(f"{prefix}audio", nargs="+", help="folders of other systems' clips for them")
    for name in ("--vggish", "--cnn14"):
        parser.add_argument(name, default="download")
    parser.add_argument("--judge")
    parser.add_argument("--ray")
    parser.add_argument("--options", type=json.loads, default={}, help='for every step, such as {"guidance": 2}')
    given = parser.parse_args()
    scale = SCALES[given.scale]
    shared = {"model": given.model, "reward": f"cosine:{given.scorer}".rstrip(":"), **given.options}
    train_critics(given, scale, shared)
    page = ["The paper's scores are CLAP's, on Siren. Scores from different scorers are not comparable."]
    for title, (which, rows) in TABLES.items():
        if which == "main" or given.other_prompts:
            page += [f"\n## {title}\n", *run_table(given, scale, shared, which, rows)]
            (given.folder / "tables.md").write_text("\n".join(page) + "\n", encoding="utf-8")
    real = {"real": given.reference, "real_prompts": given.prompts, "skip_missing": True} if given.reference else {}
    page += [
        "\n## Figures 2, 4 and 5\n",
        *plancritic.probe(given.folder / "probe", **scale.probe, **shared, **real)["verdict"],
    ]
    (given.folder / "tables.md").write_text("\n".join(page) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
