"""Numbered messages whose bodies can be checked, and ways to look at and spoil a data directory."""

import subprocess
from contextlib import suppress

import pytest

from support import Inbox, publish

# Snapshots, compaction and transfers then begin after kilobytes, not tens of megabytes.
SMALL_SEGMENTS = ["--segment-size", "128KiB"]
BODY_BYTES = 8000


def body(number, size=BODY_BYTES):
    return (b"<%07d>" % number * size)[:size]


def declare(channel, *queues):
    for queue in queues:
        channel.queue_declare(queue, durable=True)
    return channel


def stock(channel, queue, numbers, size=BODY_BYTES):
    publish(channel, queue, *(body(number, size) for number in numbers))


def consume(channel, queue, count=None):
    """Takes `count` messages, or all, checks their bodies and returns their numbers."""
    count = channel.queue_declare(queue, passive=True).method.message_count if count is None else count
    inbox = Inbox(channel, queue, prefetch=count)
    messages = inbox.take(count)
    channel.basic_cancel(inbox.tag)
    if messages:
        channel.basic_ack(messages[-1].tag, multiple=True)
    numbers = [int(message.body[1:8]) for message in messages]
    assert all(
        message.body == body(number, len(message.body)) for number, message in zip(numbers, messages, strict=True)
    )
    return numbers


def after_mounting(source, directory):
    """The start of a command line that runs the rest with a mount of its own on `directory`."""
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs user namespaces, to mount a file system")
    return ["unshare", "-rm", "sh", "-c", f'mount {source} "$0" && exec "$@"', directory]


def files(node, *kinds):
    return sorted(path for kind in kinds for path in (node.data_dir / "raft").glob(f"*.{kind}"))


def stored_bytes(node):
    total = 0
    for path in files(node, "segment", "pack"):
        with suppress(FileNotFoundError):
            # A segment may end in zeros that were written ahead.
            total += len(path.read_bytes().rstrip(b"\0"))
    return total


def is_purged(node):
    """Whether the start of the log is gone, so that an empty peer needs a snapshot."""
    return not (node.data_dir / "raft/0000000001.segment").exists()


def purge_log(channel, nodes):
    """Sends traffic past whatever is queued until these nodes have collected the start of their logs."""
    declare(channel, "passing")
    for _ in range(200):
        if all(map(is_purged, nodes)):
            return
        stock(channel, "passing", range(4), 64_000)
        channel.queue_purge("passing")
        channel.connection.sleep(0.05)
    raise AssertionError("the log was never purged")


def flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        (byte,) = file.read(1)
        file.seek(offset)
        file.write(bytes([byte ^ 0x10]))


def flip_in_message(node, number):
    """Flips a bit of that message's body, and returns the files that hold it: two, if a kill hit a compaction."""
    offsets = {path: path.read_bytes().find(body(number, 90)) for path in files(node, "pack", "segment")}
    holders = [path for path, offset in offsets.items() if offset >= 0]
    assert holders, f"{node} does not hold message {number}"
    for path in holders:
        flip(path, offsets[path] + 50)
    return holders


def contents(directory):
    """Every file but the index, which a start may rewrite."""
    paths = (path for path in directory.rglob("*") if path.is_file() and "index" not in path.parts)
    return {path: path.read_bytes() for path in paths}
