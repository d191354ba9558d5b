"""Peak resident memory of `rollouts`, one pass of `train`, and `evaluate`, for a job and one ten times its size."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import soundfile


def peak(*arguments: object) -> float:
    """Of one command, in MB, on Linux."""
    command = [sys.executable, "-m", "plancritic", *map(str, arguments)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet), 0)
    if status:
        sys.exit(f"plancritic {arguments[0]} failed")
    return usage.ru_maxrss / 1000


def scoring_peak(folder: Path, clips: int, duration: float) -> float:
    (audio := folder / "audio").mkdir()
    for number in range(clips):
        soundfile.write(
            audio / f"{number}.wav", np.random.default_rng(number).normal(0, 0.1, int(16000 * duration)), 16000
        )
    (prompts := folder / "scored.txt").write_text("rain falls\n" * clips)
    against = ("--reference", audio, "--vggish", "none", "--cnn14", "none")
    return peak("evaluate", "--prompts", prompts, "--audio", audio, "-o", folder / "evaluation", *against)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("--prompts", type=int, default=100, help="in the smaller store")
    parser.add_argument("--duration", type=float, default=5.76)
    arguments = parser.parse_args()
    peaks: dict[str, list[float]] = {"rollouts": [], "train": [], "evaluate": []}
    for count in (arguments.prompts, 10 * arguments.prompts):
        prompts, store, critic = (arguments.folder / str(count) / name for name in ("p.jsonl", "rollouts", "critic"))
        peak("prompts", "-o", prompts, "--count", count, "--held-out", 0)
        peaks["rollouts"].append(peak("rollouts", "--prompts", prompts, "-o", store, "--duration", arguments.duration))
        peaks["train"].append(peak("train", store, "-o", critic, "--steps", max(count // 8, 1)))
        peaks["evaluate"].append(scoring_peak(prompts.parent, 2 * count, arguments.duration))
    for name, (small, large) in peaks.items():
        print(f"{name}: {small:.0f} MB, then {large:.0f} MB ({large / small:.2f}x)")


if __name__ == "__main__":
    main()
