"""The options and the report that several commands share."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from plancritic.errors import PlancriticError
from plancritic.terminal import printable

Reward = Annotated[
    str | None,
    Option(
        help="[cosine:|events:]SCORER, where that is builtin or CLAP by hub id or folder; "
        "your module:name; or a sum such as '0.7*events + 0.3*cosine'."
    ),
]
MODELS = "builtin; MusicGen, AudioGen or Siren by hub id or folder; or your module:name."
Model = Annotated[str, Option(help=MODELS)]
Avoid = Annotated[list[str] | None, Option(metavar="TEXT", help="A sound that counts against a clip. Repeatable.")]
Critic = Annotated[
    str | None, Option(help="A trained one's folder or hub id; listen, random, likelihood; state or transformer.")
]
Column = Annotated[str | None, Option(help="The file's column that holds the prompts.")]
Budget = Annotated[int | None, Option(help="A search's candidate steps; by default 16 times the frames.")]
Duration = Annotated[float, Option(help="Seconds.")]
Temperature = Annotated[float | None, Option(help="0 is greedy.")]
TopK = Annotated[int | None, Option(help="0 turns it off.")]
TopP = Annotated[float | None, Option(help="1 turns it off.")]
Guidance = Annotated[float | None, Option(help="Classifier-free guidance; 1 turns it off.")]
Precision = Annotated[str, Option(help="auto, fp32, bf16, fp16 or int8.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A rerun goes on from what is there.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Work on Ray: local, auto or a cluster's address.")]
Workers = Annotated[int | None, Option(help="With --ray; by default one a GPU, or else one a machine.")]
LlmModel = Annotated[str | None, Option(help="Needed if the API has several.")]
Select = Annotated[str, Option(help="What picks among the completed clips: reward or critic.")]
SkipMissing = Annotated[bool, Option("--skip-missing", help="Leave out prompts whose audio is at fault.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a clip, and nothing else.")]


def numbers(option: str, text: str, kind: Callable[[str], float]) -> list[float]:
    try:
        return [kind(number) for number in text.split(",") if text]
    except ValueError:
        raise PlancriticError(f"{option} must be numbers with commas between, as 1,2,2, not '{text}'.") from None


def report(result: Mapping[str, Any], details: list[str], as_json: bool) -> None:
    """Print one clip's line, and under it which events were heard, and when."""
    if as_json:
        print(json.dumps(result), flush=True)
        return
    score = [] if result["score"] is None else [f"score {result['score']:.3f}"]
    lines = [f"{result['audio']}  {', '.join(score + details)}"]
    for event in result["events"]:
        when = f"{event['start']:.1f} to {event['end']:.1f} s" if event["heard"] else "not heard"
        verdict = "unknown, not judged" if event["presence"] is None else f"{when:<14} {event['presence']:4.2f}"
        lines.append(f"  {verdict}  {event['text']}")
    print("\n".join(map(printable, lines if result["events"] else [*lines, f"  {result['prompt']}"])), flush=True)
