"""Runs Python in a fresh process, from the root of the checkout."""

import json
import os
import subprocess
import sys

from tests.paths import ROOT

TIMEOUT = 600


def run_python(*arguments, **environment):
    """Gives what it printed, once it has ended without an error."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment, timeout=TIMEOUT
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def in_fresh_process(program, *arguments, **environment):
    """Gives the findings of one of `tests/programs`."""
    printed = run_python("-m", f"tests.programs.{program}", *arguments, **environment)
    return json.loads(printed.splitlines()[-1])
