"""One `warren serve` process."""

import base64
import json
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Self

from harness.process import BINARY, LOOPBACK, PATIENCE_SECONDS, Port, listening_addresses, spawn, wait_until


class Node:
    """A node with ports and a directory of its own. Changes to `flags`, `env` and `wrapper` hold from its next start.

    `wrapper` is a command to run it under, which must exec it: `prlimit --nofile=64`, say.
    """

    def __init__(
        self,
        directory: Path,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
        node_id: int = 1,
        host: str = LOOPBACK,
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.id, self.binary = node_id, BINARY
        self.data_dir, self.log_file = directory / "data", directory / "log"
        self.amqp, self.http, self.cluster = Port(host), Port(host), Port(host)
        self.flags, self.env, self.wrapper = list(flags), dict(env or {}), list(wrapper)
        self.login = self.env.get("WARREN_DEFAULT_USER", "guest"), self.env.get("WARREN_DEFAULT_PASS", "guest")
        self.process: subprocess.Popen[bytes] | None = None
        self.frozen = False

    def __repr__(self) -> str:
        return f"node {self.id}"

    @property
    def amqp_url(self) -> str:
        return f"amqp://{':'.join(self.login)}@{self.amqp}/%2f"

    @property
    def http_url(self) -> str:
        return f"http://{self.http}"

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def pid(self) -> int:
        return self._started().pid

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def listening(self) -> set[str]:
        """The HOST:PORT of every TCP socket that it listens on."""
        return listening_addresses(self.pid)

    def memory_bytes(self, kind: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{kind}:"))

    def start(self, wait: bool = True) -> Self:
        assert not self.running, f"{self} is already running"
        listen = ["--amqp-listen", str(self.amqp), "--http-listen", str(self.http)]
        command = [*self.wrapper, str(self.binary), "serve", "--data-dir", str(self.data_dir), *listen, *self.flags]
        self.process = spawn(command, self.log_file, self.env)
        if wait:
            self.wait_ready()
        return self

    def wait_ready(self) -> None:
        def ready() -> bool:
            if not self.running:
                raise ChildProcessError(f"{self} exited with {self._started().returncode}:\n{self.log()[-2000:]}")
            return self.is_ready()

        wait_until(ready, f"{self} to be ready")

    def wait_exit(self) -> int:
        """Waits for the process to end, and returns its exit status."""
        status = self._started().wait(PATIENCE_SECONDS)
        self.process, self.frozen = None, False
        return status

    def kill(self) -> None:
        """`kill -9`."""
        self._started().kill()
        self.wait_exit()

    def stop(self) -> int:
        """Stops it gracefully, and returns its exit status."""
        self._started().terminate()
        return self.wait_exit()

    def restart(self, wait: bool = True) -> None:
        self.kill()
        self.start(wait)

    def freeze(self) -> None:
        self._started().send_signal(signal.SIGSTOP)
        self.frozen = True

    def thaw(self) -> None:
        self._started().send_signal(signal.SIGCONT)
        self.frozen = False

    def wipe(self) -> None:
        assert not self.running, f"{self} is still running"
        shutil.rmtree(self.data_dir)

    def close(self) -> None:
        """Kills it and deletes its data."""
        if self.process:
            self.kill()
        shutil.rmtree(self.data_dir, ignore_errors=True)
        for port in (self.amqp, self.http, self.cluster):
            port.release()

    def request(self, path: str) -> tuple[int | None, bytes]:
        """The status and body of a GET as the administrator; no status if the node does not answer."""
        connection = HTTPConnection(self.http.host, self.http.number, timeout=10)
        authorization = "Basic " + base64.b64encode(":".join(self.login).encode()).decode()
        try:
            connection.request("GET", path, headers={"Authorization": authorization})
            response = connection.getresponse()
            return response.status, response.read()
        except (OSError, HTTPException):
            return None, b""
        finally:
            connection.close()

    def get_json(self, path: str) -> Any:
        """What the node answers to a GET, or None unless that is a 200."""
        status, body = self.request(path)
        return json.loads(body) if status == 200 else None

    def is_ready(self) -> bool:
        return self.request("/readyz")[0] == 200

    def _started(self) -> subprocess.Popen[bytes]:
        assert self.process, f"{self} is not started"
        return self.process
