"""Runs rows of the benchmark on Warren and on a peer in turn. docs/benchmarking.md explains."""

import argparse
import os
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from bench import machine
from bench.brokers import Broker, Peer, Unavailable, Warren
from bench.chart import chart
from bench.results import Results, Series, quantity, table
from bench.row import Row
from bench.rows import GROUPS
from bench.trial import Trial, Values
from harness import BINARY, Cluster


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < 1e6:
        raise argparse.ArgumentTypeError("expected a number above 0")
    return number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["main"], metavar="ROW", help="a row, a group, a pattern or `all` (default: main)")
    add("--list", action="store_true", help="list the rows")
    add("--runs", type=int, default=3, help="runs of each row (default: 3); 0 only writes the table and charts")
    add("--seconds", type=positive, default=5, help="length of a timed load (default: 5)")
    add("--scale", type=positive, default=1, help="multiplies the size of backlogs and the like (default: 1)")
    add("--only", choices=["warren", "peer"], help="measure one broker, and keep the other's results")
    add(
        "--output",
        type=Path,
        default=Path("target/bench"),
        help="for results and Warren's data (default: target/bench)",
    )
    add("--peer-url", action="append", default=[], metavar="URL", help="a node of a running peer; repeat for each")
    add("--peer-command", metavar="COMMAND", help="takes `up NODES`, `down`, `pids` and `revive NODE`")
    add("--peer-name", default="RabbitMQ", metavar="NAME", help="what to call the peer (default: RabbitMQ)")
    add("--reuse-peer", action="store_true", help="start the peer once, except for rows that read its memory")
    options = parser.parse_args()
    if unknown := [name for name in options.names if not select([name])]:
        parser.error(f"no row matches {', '.join(unknown)}: see --list")
    if options.only == "peer" and not (options.peer_url or options.peer_command):
        parser.error("--only peer needs --peer-url or --peer-command")
    if options.runs and not options.list and not BINARY.exists():
        parser.error(f"{BINARY} is missing: build it, or set BROKER_BINARY")
    return options


def select(names: Sequence[str]) -> list[Row]:
    def matches(name: str, group: str, row: Row) -> bool:
        return name in ("all", group) or fnmatchcase(row.name, name) or row.name.startswith(f"{name}/")

    return [row for group, rows in GROUPS.items() for row in rows if any(matches(name, group, row) for name in names)]


@contextmanager
def serve(row: Row, peer: Peer | None, directory: Path) -> Iterator[Broker]:
    env = machine.slow_sync_environment(directory) if row.slow_sync else {}
    if peer and row.peer_queues:
        with peer.serve(row.nodes, row.peer_queues, env, row.fresh) as broker:
            yield broker
        return
    with Cluster(directory, row.nodes, env=env) as cluster:
        try:
            yield Warren(cluster)
        except Exception:
            for node in cluster:
                print(f"The log of {node} ends:\n{node.log()[-1000:]}", file=sys.stderr)
            raise


def run_once(row: Row, peer: Peer | None, options: argparse.Namespace) -> Values:
    # Freeing the last run's files can stall the disk.
    os.sync()
    # Not under /tmp, which is often in memory.
    with tempfile.TemporaryDirectory(dir=options.output) as name:
        directory = Path(name).absolute()
        with (
            serve(row, peer, directory) as broker,
            closing(Trial(broker, directory, row.placement, options.seconds, options.scale)) as trial,
        ):
            return row.run(trial)


def measure(row: Row, peer: Peer | None, options: argparse.Namespace, results: Results) -> bool:
    """Alternates between the brokers, so that both meet the same noise. Tells whether every run finished."""
    sides = ["warren", "peer"] if peer and row.peer_queues else ["warren"]
    series = {
        side: Series(options.seconds, options.scale, machine.describe())
        for side in sides
        if options.only in (None, side)
    }
    for side in [*series] * options.runs:
        if side not in series or series[side].error:
            continue
        start = time.monotonic()
        try:
            values = run_once(row, peer if side == "peer" else None, options)
            series[side].runs.append(values)
            outcome = ", ".join(f"{each.label} {quantity(values[each.key], each.unit)}" for each in row.figures)
        except Unavailable as reason:
            print(f"{row.name:<24}{side:<7}skipped: {reason}", file=sys.stderr)
            del series[side]
            continue
        except Exception as error:
            outcome = series[side].error = f"{type(error).__name__}: {error}"
        print(f"{row.name:<24}{side:<7}{outcome}  ({time.monotonic() - start:.0f} s)", file=sys.stderr)
        results.rows.setdefault(row.name, {})[side] = series[side]
        results.save()
    return not any(each.error for each in series.values())


def publish(results: Results, options: argparse.Namespace) -> None:
    sections = []
    for group, rows in GROUPS.items():
        if lines := list(results.lines(rows)):
            sections.append(f"## {group.title()}\n\n{table(lines, options.peer_name)}")
        if picture := chart(lines, options.peer_name):
            (options.output / f"{group}.svg").write_text(picture, encoding="utf-8")
    (options.output / "results.md").write_text("\n".join(sections), encoding="utf-8")
    print(table(list(results.lines(select(options.names))), options.peer_name), end="")


def main() -> int:
    options = parse_options()
    if options.list:
        print(*(f"{group:<8}{row.name:<26}{row.title}" for group, rows in GROUPS.items() for row in rows), sep="\n")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    options.output.mkdir(parents=True, exist_ok=True)
    results = Results(options.output / "results.json")
    has_peer = options.peer_url or options.peer_command
    peer = Peer(options.peer_url, options.peer_command, options.reuse_peer) if has_peer else None
    try:
        finished = [measure(row, peer, options, results) for row in select(options.names)]
        return 0 if all(finished) else 1
    except KeyboardInterrupt:
        return 130
    finally:
        if peer:
            peer.stop()
        publish(results, options)


if __name__ == "__main__":
    sys.exit(main())
