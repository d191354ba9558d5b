"""Runs several commands in one fresh process, which has imported nothing yet."""

import json
import subprocess
import sys

_RUNNER = """
import contextlib, io, json, sys
{setup}
from plancritic.cli.app import main
for arguments in json.load(sys.stdin):
    sys.argv, err = ["plancritic", *arguments], io.StringIO()
    try:
        with contextlib.redirect_stderr(err):
            main()
    except SystemExit as stopped:
        print(json.dumps([stopped.code, err.getvalue(), "torch" in sys.modules]))
"""


def run_apart(folder, setup, commands):
    """For each command: its status, its messages, and whether torch has been imported by its end."""
    runner = [sys.executable, "-c", _RUNNER.format(setup=setup)]
    result = subprocess.run(runner, input=json.dumps(list(commands)), cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]
