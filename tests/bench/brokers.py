"""The two brokers under measurement, behind one interface."""

import os
import shlex
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import pika
from pika.exceptions import AMQPError

from harness import Cluster, wait_until

START_SECONDS = 300.0


class Unavailable(Exception):
    """A row needs something of a broker that the options do not give."""


class Broker(Protocol):
    """A running cluster. Its nodes are numbered from 0, which leads."""

    queue_type: str | None
    disposable: bool  # It is thrown away after this run, so nothing in it needs deleting.

    @property
    def urls(self) -> list[str]: ...

    def pids(self) -> list[int]: ...

    def kill(self, *nodes: int) -> None: ...

    def revive(self, *nodes: int) -> None:
        """Starts killed nodes on their data, and does not wait for them."""


def connect(url: str) -> pika.BlockingConnection:
    parameters = pika.URLParameters(url)
    parameters.heartbeat = 0
    return pika.BlockingConnection(parameters)


def wait_serving(broker: Broker) -> None:
    def all_serve() -> bool:
        try:
            for url in broker.urls:
                connect(url).close()
        except (AMQPError, OSError):
            return False
        return True

    wait_until(all_serve, "every node to serve", START_SECONDS)


class Warren:
    queue_type: str | None = None
    disposable = True

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.nodes = cluster.roles()

    @property
    def urls(self) -> list[str]:
        return [node.amqp_url for node in self.nodes]

    def pids(self) -> list[int]:
        return [node.pid for node in self.nodes]

    def kill(self, *nodes: int) -> None:
        for number in nodes:
            self.nodes[number].freeze()
        for number in nodes:
            self.nodes[number].kill()

    def revive(self, *nodes: int) -> None:
        for number in nodes:
            self.nodes[number].start(wait=False)


class Peer:
    """Another broker: a running one at `urls`, or clusters that `command` starts. See docs/benchmarking.md."""

    def __init__(self, urls: Sequence[str], command: str | None, reuse: bool) -> None:
        self.queue_type: str | None = None
        self.disposable = False
        self._urls = list(urls)
        self._is_ours = not urls
        self._command = shlex.split(command or "")
        self._reuse = reuse
        self._env: Mapping[str, str] = {}
        self._size = len(urls)

    @property
    def urls(self) -> list[str]:
        return self._urls[: self._size]

    @contextmanager
    def serve(self, size: int, queue_type: str, env: Mapping[str, str], fresh: bool) -> Iterator[Broker]:
        """A cluster for one run. A single node is served by the first of a larger cluster that is there anyway."""
        self.queue_type, self._size, self._env = queue_type, size, env
        self.disposable = self._is_ours and (fresh or bool(env) or not self._reuse)
        if not self._is_ours and (env or len(self._urls) < size):
            raise Unavailable("it needs a peer started for it: give --peer-command, and no --peer-url")
        try:
            if self.disposable or len(self._urls) < size:
                self.stop()
                self._urls = self._run("up", str(size)).split()
            yield self
        except Unavailable:
            raise
        except BaseException:
            self.stop()
            raise
        finally:
            if self.disposable:
                self.stop()

    def stop(self) -> None:
        if self._is_ours and self._urls:
            self._urls = []
            self._run("down")

    def pids(self) -> list[int]:
        return [int(pid) for pid in self._run("pids").split()][: self._size]

    def kill(self, *nodes: int) -> None:
        pids = self.pids()
        for number in nodes:
            os.kill(pids[number], signal.SIGKILL)
        wait_until(lambda: not any(is_alive(pids[number]) for number in nodes), "the peer's nodes to die")

    def revive(self, *nodes: int) -> None:
        for number in nodes:
            self._run("revive", str(number))

    def _run(self, *arguments: str) -> str:
        if not self._command:
            raise Unavailable("it needs the peer's processes: give --peer-command")
        command = [*self._command, *arguments]
        return subprocess.run(
            command, stdout=subprocess.PIPE, text=True, check=True, env={**os.environ, **self._env}
        ).stdout


def is_alive(pid: int) -> bool:
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False
