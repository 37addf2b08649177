"""The disk holds what is queued and little else, and a node that is behind is sent a snapshot."""

from storage.stored import SMALL_SEGMENTS, consume, declare, files, purge_log, stock, stored_bytes
from support import Inbox, eventually


def test_an_unacked_message_pins_nothing_but_itself(new_node, channel_on):
    node = new_node(flags=SMALL_SEGMENTS).start()
    channel = declare(channel_on(node), "old", "busy")
    stock(channel, "old", [7])
    Inbox(channel_on(node), "old").one()
    for _ in range(8):
        stock(channel, "busy", range(16), 64_000)
        assert consume(channel, "busy") == list(range(16))
    eventually(lambda: stored_bytes(node) < 400_000)
    assert files(node, "pack")

    node.restart()
    assert consume(channel_on(node), "old") == [7]


def test_draining_a_backlog_frees_its_space_with_no_further_traffic(new_node, channel_on):
    node = new_node(flags=SMALL_SEGMENTS).start()
    channel = declare(channel_on(node), "backlog")
    stock(channel, "backlog", range(60), 64_000)
    eventually(lambda: bool(files(node, "snapshot")))
    node.restart()
    assert stored_bytes(node) > 3_800_000
    assert consume(channel_on(node), "backlog") == list(range(60))
    eventually(lambda: stored_bytes(node) < 400_000)


def test_a_wiped_node_is_refilled_from_a_snapshot_and_then_counts_for_the_majority(new_cluster, channel_on):
    cluster = new_cluster(flags=SMALL_SEGMENTS).start()
    leader, _, wiped = cluster.roles()
    channel = declare(channel_on(leader), "kept")
    purge_log(channel, cluster)
    stock(channel, "kept", range(200))
    wiped.kill()
    wiped.wipe()
    wiped.start()
    assert "received a snapshot" in wiped.log()

    eventually(lambda: f"node {wiped.id} has caught up and now votes" in cluster.log())
    leader.kill()
    assert consume(channel_on(wiped), "kept") == list(range(200))


def test_a_node_that_is_down_does_not_fill_the_others_disks_and_catches_up_later(new_cluster, channel_on):
    cluster = new_cluster(flags=SMALL_SEGMENTS).start()
    leader, other, absent = cluster.roles()
    channel = declare(channel_on(leader), "kept", "busy")
    absent.kill()
    stock(channel, "kept", range(5))
    for _ in range(6):
        stock(channel, "busy", range(16), 64_000)
        channel.queue_purge("busy")
    eventually(lambda: max(stored_bytes(leader), stored_bytes(other)) < 1_600_000)

    absent.start()
    assert "received a snapshot" in absent.log()
    absent.restart()
    assert consume(channel_on(absent), "kept") == list(range(5))
