"""Child processes that cannot outlive the test run, and ports that nobody else can take."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TypeVar

BINARY = Path(os.environ.get("BROKER_BINARY") or Path(__file__).parents[2] / "target/debug/warren").absolute()
PATIENCE_SECONDS = 60.0
LOOPBACK = "127.0.0.1"

T = TypeVar("T")

# The kernel sends the parent-death signal when the *thread* that started the child ends, so one thread starts them all.
_parent_thread = ThreadPoolExecutor(max_workers=1)


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment without the developer's own Warren settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("WARREN_")} | dict(extra or {})


def spawn(command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None) -> subprocess.Popen[bytes]:
    """Starts a command that appends its output to `log`, and is killed when this process ends in any way."""

    def start() -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            return subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment(env),
            )

    return _parent_thread.submit(start).result()


def warren(
    *arguments: str | Path, env: Mapping[str, str] | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs a `warren` command to its end."""
    return subprocess.run(
        [BINARY, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        env=environment(env),
        timeout=PATIENCE_SECONDS,
    )


def wait_until(probe: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS) -> T:
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.02)
    return result


def open_files(pid: int) -> set[str]:
    """Paths, and names such as `socket:[123]`."""
    targets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # Closed since the listing.
            targets.add(os.readlink(link))
    return targets


def listening_addresses(pid: int) -> set[str]:
    process, listen_state = Path(f"/proc/{pid}"), "0A"
    sockets = open_files(pid)
    addresses = set()
    for table in (process / "net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == listen_state and f"socket:[{row[9]}]" in sockets:
                host, port = row[1].split(":")
                words = (int(host[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(host), 8))
                addresses.add(f"{ip_address(b''.join(words))}:{int(port, 16)}")
    return addresses


class Port:
    """A free loopback port, reserved until `release`, even while the node that listens on it is down.

    Linux lets a server listen beside a socket that is only bound if both set SO_REUSEADDR, and gives the port to
    nobody who asks for any free one.
    """

    def __init__(self, host: str = LOOPBACK) -> None:
        self.host = host
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((LOOPBACK, 0))
        self.number: int = self._reservation.getsockname()[1]

    def __str__(self) -> str:
        return f"{self.host}:{self.number}"

    def release(self) -> None:
        self._reservation.close()
