"""Runs fault tests for as long as asked. docs/guarantees.md explains."""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from chaos import network, processes
from chaos.checker import History, violations
from chaos.simulation import SIMULATION, simulate


def summary(history: History) -> str:
    return ", ".join(f"{len(history.of[kind])} {kind}" for kind in ("fault", "confirm", "deliver"))


def run_seeds(seeds: range) -> bool:
    failed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for seed, found in zip(seeds, pool.map(lambda seed: violations(simulate(seed)), seeds), strict=True):
            if found:
                failed += 1
                print(f"{found}; replay it with `{SIMULATION} {seed}`", flush=True)
    print(f"Simulation: {failed} of {len(seeds)} seeds failed.")
    return failed == 0


def run_processes(minutes: float, output: Path) -> bool:
    output.mkdir(parents=True, exist_ok=True)
    directory = Path(tempfile.mkdtemp(dir=output)).absolute()
    history = processes.run(directory, minutes * 60)
    if found := violations(history):
        (directory / "history.json").write_text(json.dumps(history.events), encoding="utf-8")
    print(f"Processes: {found or 'no violation'} in {summary(history)} events. The logs are in {directory}.")
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(prog="chaos", description=__doc__)
    parser.add_argument("--minutes", type=float, help="run real processes so long, and through each fault once")
    parser.add_argument("--seeds", type=int, default=0, help="simulate so many seeds")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("target/chaos"), help="for logs and histories")
    options = parser.parse_args()
    if options.minutes is None and not options.seeds:
        parser.error("give --minutes, --seeds or both")
    outcomes = []
    if options.minutes is not None:
        network.enter_sandbox()
        outcomes.append(run_processes(options.minutes, options.output))
    if options.seeds:
        outcomes.append(run_seeds(range(options.first_seed, options.first_seed + options.seeds)))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
