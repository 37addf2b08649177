"""Alarms block publishers before the disk or memory runs out, and consumers can always clear them."""

from contextlib import suppress
from pathlib import Path

import pytest
from pika.exceptions import AMQPError

from harness import wait_until, warren
from storage.stored import after_mounting, body, consume, declare, files, stock
from support import eventually, ready

MEGABYTE = 1 << 20


class Publisher:
    """Publishes without waiting for confirms, and knows whether it is blocked."""

    def __init__(self, channel):
        self.channel, self.connection, self.blocked = declare(channel, "work"), channel.connection, False
        self.connection.add_on_connection_blocked_callback(lambda *_: setattr(self, "blocked", True))
        self.connection.add_on_connection_unblocked_callback(lambda *_: setattr(self, "blocked", False))
        self.sent = 0

    def is_blocked(self):
        self.connection.process_data_events(0.02)
        return self.blocked

    def publish_until_blocked(self, size, at_most):
        while not self.is_blocked():
            assert self.sent < at_most, "the publisher was never blocked"
            self.channel.basic_publish("", "work", body(self.sent, size))
            self.sent += 1


def on_small_disk(node):
    """Makes the data directory a file system of 32 MiB."""
    node.data_dir.mkdir()
    node.wrapper = after_mounting("-t tmpfs -o size=32m none", node.data_dir)
    return node


@pytest.fixture
def small_disk_node(new_node):
    return on_small_disk(new_node()).start()


def fill_disk(node):
    filler = Path(f"/proc/{node.pid}/root{node.data_dir}/filler")
    with filler.open("ab", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(MEGABYTE))
    return filler


def test_the_disk_alarm_blocks_publishers_until_consumers_have_drained(small_disk_node, channel_on):
    publisher = Publisher(channel_on(small_disk_node, confirm=False))
    publisher.publish_until_blocked(MEGABYTE // 2, at_most=64)
    assert "disk alarm" in small_disk_node.log()

    consumer = channel_on(small_disk_node)
    taken = consume(consumer, "work")
    eventually(publisher.is_blocked, False)
    assert taken + consume(consumer, "work", publisher.sent - len(taken)) == list(range(publisher.sent))


def test_consumers_can_drain_a_disk_that_something_else_has_filled(small_disk_node, channel_on):
    channel = declare(channel_on(small_disk_node), "work")
    stock(channel, "work", range(20), MEGABYTE)
    fill_disk(small_disk_node)
    eventually(lambda: "disk alarm:" in small_disk_node.log())
    assert consume(channel, "work") == list(range(20))
    eventually(lambda: "the disk alarm has cleared" in small_disk_node.log())
    stock(channel, "work", [20])
    assert consume(channel, "work") == [20]


def test_what_does_not_fit_on_the_disk_is_not_confirmed(small_disk_node, channel_on):
    small_disk_node.kill()
    small_disk_node.flags += ["--disk-free-limit", "0"]
    channel = declare(channel_on(small_disk_node.start()), "work")
    fill_disk(small_disk_node)
    with pytest.raises(AMQPError):
        stock(channel, "work", [0], 10 * MEGABYTE)
    assert small_disk_node.wait_exit() == 1
    assert "No space left on device" in small_disk_node.log()


def test_one_nodes_memory_alarm_blocks_every_publisher_until_the_queues_are_drained(new_cluster, channel_on):
    cluster = new_cluster()
    cluster[2].flags += ["--memory-limit", "1MB"]
    publisher = Publisher(channel_on(cluster.start()[0], confirm=False))
    publisher.publish_until_blocked(100, at_most=500)
    assert "memory alarm" in cluster[2].log()

    consumer = channel_on(cluster[1])
    taken = consume(consumer, "work")
    eventually(publisher.is_blocked, False)
    assert taken + consume(consumer, "work", publisher.sent - len(taken)) == list(range(publisher.sent))
    assert ready(consumer, "work") == 0


@pytest.mark.parametrize("flag", ["--disk-free-limit", "--memory-limit", "--segment-size"])
def test_a_size_that_makes_no_sense_stops_the_start(binary, flag):
    result = warren("serve", flag, "0.6")
    assert result.returncode != 0
    assert flag in result.stderr
    assert "a size like" in result.stderr


@pytest.fixture
def crowded_cluster(new_cluster, channel_on):
    """Its last node is frozen, needs a snapshot, and has no room for that beside its own 40 messages."""
    cluster = new_cluster(flags=["--segment-size", "1MiB", "--disk-free-limit", "0"])
    crowded = on_small_disk(cluster[2])
    channel = declare(channel_on(cluster.start()[0]), "kept", "passing")
    stock(channel, "kept", range(40), MEGABYTE // 2)
    eventually(lambda: ready(channel_on(crowded), "kept"), 40)

    crowded.freeze()
    stock(channel, "passing", [0])
    last_known = [files(node, "segment")[-1] for node in cluster.live()]
    stock(channel, "passing", range(24), MEGABYTE // 2)
    channel.queue_purge("passing")
    following = [path.with_stem(f"{int(path.stem) + 1:010}") for path in last_known]
    eventually(lambda: any(path.exists() for path in following), False)
    return cluster


def test_a_lagging_node_without_room_for_a_second_copy_is_refilled(crowded_cluster, channel_on):
    crowded = crowded_cluster[2]
    crowded.thaw()
    eventually(lambda: "the outdated data has been deleted" in crowded.log() and crowded.is_ready())
    assert consume(channel_on(crowded), "kept") == list(range(40))


def test_a_crowded_node_keeps_its_data_until_the_others_can_spare_it(crowded_cluster, channel_on):
    crowded = crowded_cluster[2]
    crowded_cluster.roles()[1].kill()
    crowded.thaw()
    wait_until(lambda: "no room for the cluster's data beside its own" in crowded.log(), "the node to give up")
    assert "has been deleted" not in crowded.log()

    crowded_cluster.start()
    assert consume(channel_on(crowded), "kept") == list(range(40))
