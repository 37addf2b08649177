"""The first program that a new user runs."""

import subprocess
import sys
from pathlib import Path

from support import PATIENCE, drain


def test_the_example_uses_nothing_deprecated_and_takes_the_urgent_job(single, channel_on):
    example = (Path(__file__).parents[2] / "README.md").read_text().split("```python")[1].split("```")[0]
    before, after = example.split('"localhost"')
    program = f"{before}{single.amqp.host!r}, {single.amqp.number}{after}"
    command = [sys.executable, "-Werror::DeprecationWarning", "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.stdout, result.stderr) == ("b'first'\n", "")
    assert drain(channel_on(single), "jobs") == ["later"]
