"""Runs the seeded simulation in tests/simulation."""

import json
import os
import subprocess
from pathlib import Path

from chaos.checker import History

SIMULATION = Path(
    os.environ.get("SIMULATION_BINARY") or Path(__file__).parents[2] / "target/debug/examples/warren-simulation"
)


def simulate(seed: int, *sabotage: str) -> History:
    run = subprocess.run([SIMULATION, str(seed), *sabotage], capture_output=True, text=True, timeout=300)
    crash = [{"event": "failure", "what": f"exit status {run.returncode}"}] if run.returncode else []
    return History([*map(json.loads, run.stdout.splitlines()), *crash])
