"""One run of one row on one broker, and the `warren bench` processes that load it."""

import json
import signal
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.brokers import START_SECONDS, Broker, Warren, connect
from harness import BINARY, spawn, wait_until

Values = dict[str, float]


class Placement(NamedTuple):
    """The nodes that clients connect to. Node 0 leads."""

    publishers: Sequence[int]
    consumers: Sequence[int]


ON_LEADER = Placement([0], [1])
ON_FOLLOWER = Placement([1], [2])
ON_FOLLOWERS = Placement([1, 2], [2])
EVERYWHERE = Placement([0, 1, 2], [1, 2, 0])


class LoadFailed(Exception):
    pass


class Load:
    """A running `warren bench`."""

    def __init__(self, arguments: Sequence[str], log: Path) -> None:
        self._log = log
        self.process = spawn([BINARY, "bench", "--json", *arguments], log)

    def wait_measuring(self) -> None:
        def is_measuring() -> bool:
            if self.process.poll():
                self.result()
            return "Measuring." in self._log.read_text()

        wait_until(is_measuring, "the load to begin", START_SECONDS)

    def stop(self) -> Values:
        self.process.send_signal(signal.SIGINT)
        return self.result()

    def result(self) -> Values:
        """Waits for the report, and gives its numbers names such as `confirm_ms.p99`."""
        status, output = self.process.wait(), self._log.read_text()
        if status != 0:
            raise LoadFailed(output.strip().rpartition("/s\n")[2] or f"warren bench exited with {status}")
        report = json.loads(output[output.index("{\n") :])
        if report["nacked"]:
            raise LoadFailed(f"the broker nacked {report['nacked']} messages")
        values: Values = {}
        for name, value in report.items():
            if isinstance(value, dict):
                values |= {f"{name}.{part}": number for part, number in value.items()}
            elif value is not None:
                values[name] = value
        return values


@dataclass
class Trial:
    broker: Broker
    directory: Path
    placement: Placement
    seconds: float
    scale: float
    _loads: list[Load] = field(default_factory=list)
    _queues: list[str] = field(default_factory=list)

    @property
    def warren(self) -> Warren:
        assert isinstance(self.broker, Warren), "this row has no peer"
        return self.broker

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def queue(self) -> str:
        """A name for a queue that outlasts a load, and goes with the trial."""
        self._queues.append(f"bench-{uuid.uuid4().hex[:8]}")
        return self._queues[-1]

    def start(self, flags: str, placement: Placement | None = None) -> Load:
        """Starts a load. It lasts for the trial's seconds unless `flags` give it a length."""
        arguments, urls = flags.split(), self.broker.urls
        publishers, consumers = placement or self.placement
        arguments += ["--declare-url", urls[0]]
        for option, nodes in (("--url", publishers), ("--consumer-url", consumers)):
            if option not in arguments:
                arguments += [f"{option}={urls[node % len(urls)]}" for node in nodes]
        if "--messages" not in arguments and "--duration" not in arguments:
            arguments += ["--duration", str(self.seconds)]
        if self.broker.disposable and "--queue" not in arguments:
            arguments += ["--queue", self.queue()]  # Spares the load from deleting its queues.
        if self.broker.queue_type:
            arguments += ["--queue-arg", f"x-queue-type={self.broker.queue_type}"]
        if self.broker.queue_type == "quorum" and "--queues" in arguments:
            arguments += ["--queue-arg", "x-queue-leader-locator=balanced"]
        if self.broker.queue_type == "quorum" and "--priorities" in arguments:
            arguments += ["--no-max-priority"]
        self._loads.append(Load(arguments, self.directory / f"load-{len(self._loads)}.log"))
        return self._loads[-1]

    def load(self, flags: str) -> Values:
        return self.start(flags).result()

    def start_measuring(self, flags: str, placement: Placement | None = None) -> Load:
        """A load that is warm, and goes on until it is stopped."""
        load = self.start(f"{flags} --duration 86400", placement)
        load.wait_measuring()
        return load

    def fill(self, queue: str, messages: int, flags: str = "") -> Values:
        return self.load(f"--queue {queue} --messages {messages} --consumers 0 {flags}")

    def depth(self, queue: str) -> int:
        with connect(self.broker.urls[0]) as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count or 0

    def close(self) -> None:
        for load in self._loads:
            load.process.kill()
            load.process.wait()
        if self._queues and not self.broker.disposable:
            with connect(self.broker.urls[0]) as connection:
                channel = connection.channel()
                for queue in self._queues:
                    channel.queue_delete(queue)
