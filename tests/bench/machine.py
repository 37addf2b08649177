"""What Linux says about processes and files, and the handicaps that some rows impose."""

import os
import platform
import signal
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from harness.process import open_files

MB = 1e6


def proc_field(file: str, name: str) -> str | None:
    fields = (line.partition(":") for line in Path("/proc", file).read_text().splitlines())
    return next((value.strip() for key, _, value in fields if key.strip() == name), None)


def proc_bytes(file: str, name: str) -> int:
    number, _, unit = (proc_field(file, name) or "").partition(" ")
    return int(number) * (1024 if unit == "kB" else 1)


def resident_bytes(pid: int) -> int:
    return proc_bytes(f"{pid}/status", "VmRSS")


def peak_resident_bytes(pid: int) -> int:
    return proc_bytes(f"{pid}/status", "VmHWM")


def written_bytes(pid: int) -> int:
    return proc_bytes(f"{pid}/io", "write_bytes")


def describe() -> str:
    processor = proc_field("cpuinfo", "model name") or platform.machine()
    memory_gib = proc_bytes("meminfo", "MemTotal") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB, Linux {platform.release()}"


def files_under(directory: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(directory) for name in names]


def disk_bytes(directory: Path) -> int:
    total = 0
    for file in files_under(directory):
        with suppress(FileNotFoundError):
            total += file.stat().st_blocks * 512
    return total


def data_directory(pid: int) -> Path:
    """Where a node has a file of its Raft log open: a segment of Warren's, or RabbitMQ's write-ahead log."""
    opened = [Path(target) for target in open_files(pid)]
    logs = [file for file in opened if file.suffix == ".wal" and file.parent.parent.name == "quorum"]
    return (logs or [file for file in opened if file.suffix == ".segment"])[0].parent


def evict_from_page_cache(directory: Path) -> None:
    for file in files_under(directory):
        with file.open("rb") as opened:
            os.fsync(opened)
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def slow_sync_environment(directory: Path) -> dict[str, str]:
    """An environment in which every fsync takes 3 ms longer."""
    library = directory / "slow_sync.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("slow_sync.c")], check=True)
    return {"LD_PRELOAD": str(library)}


@contextmanager
def frozen(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def repeating(step: Callable[[], object], pause_seconds: float) -> Iterator[None]:
    """Does `step` again and again in the background."""
    is_over = Event()

    def repeat() -> None:
        step()
        while not is_over.wait(pause_seconds):
            step()

    with ThreadPoolExecutor(max_workers=1) as pool:
        repeated = pool.submit(repeat)
        try:
            yield
        finally:
            is_over.set()
        repeated.result()
