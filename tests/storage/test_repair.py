"""A damaged node refills itself from its peers. Without them it deletes nothing, and salvage saves what it can."""

import os
import shutil
import subprocess

import pika
import pytest
from pika.exceptions import AMQPConnectionError

from harness import BINARY, warren
from storage.stored import (
    SMALL_SEGMENTS,
    after_mounting,
    body,
    consume,
    contents,
    declare,
    files,
    flip,
    flip_in_message,
    purge_log,
    stock,
)
from support import Api, eventually, stays


def set_aside(node):
    return list(node.data_dir.glob("damaged-*"))


def stocked_and_purged(new_cluster, channel_on):
    cluster = new_cluster(flags=SMALL_SEGMENTS).start()
    leader, _, victim = cluster.roles()
    channel = declare(channel_on(leader), "kept")
    stock(channel, "kept", range(3))
    purge_log(channel, cluster)
    return cluster, victim


def flip_snapshot(node):
    # A kill may leave one more, unfinished or replaced, and the names do not tell which one counts.
    for path in files(node, "snapshot"):
        if path.stat().st_size > 200:
            flip(path, 200)


def shorten_packs(node):
    for path in files(node, "pack"):
        os.truncate(path, 100)


def delete_newest_segment(node):
    # One that has only just begun holds nothing to miss. The one that a start begins holds the node's lease.
    node.start().kill()
    files(node, "segment")[-1].unlink()


def flip_identity(node):
    flip(node.data_dir / "raft/identity", 60)


def test_damage_found_at_start_is_repaired_whatever_the_file(new_cluster, channel_on):
    cluster, victim = stocked_and_purged(new_cluster, channel_on)
    for repairs, harm in enumerate([flip_snapshot, shorten_packs, delete_newest_segment, flip_identity], 1):
        victim.kill()
        harm(victim)
        victim.start()
        assert victim.log().count("refilling from the other nodes") == repairs
        eventually(lambda: cluster.log().count("has caught up and now votes"), repairs)
    assert len(set_aside(victim)) == 1
    assert consume(channel_on(victim), "kept") == [0, 1, 2]


def test_damage_found_while_delivering_is_repaired_and_never_delivered(cluster, channel_on):
    victim = cluster.leader()
    stock(declare(channel_on(victim), "kept"), "kept", range(20))
    victim.restart()
    channel = channel_on(victim)
    (path,) = flip_in_message(victim, 10)
    with pytest.raises(AMQPConnectionError):
        consume(channel, "kept")
    eventually(lambda: bool(set_aside(victim)) and victim.is_ready())
    assert f"{path} is damaged at offset" in victim.log()
    assert consume(channel_on(victim), "kept", 20) == list(range(20))


def test_a_node_under_a_disk_alarm_does_not_keep_its_damaged_data(cluster, channel_on):
    victim = cluster.leader()
    stock(declare(channel_on(victim), "kept"), "kept", range(20))
    victim.flags += ["--disk-free-limit", "1000000GB"]
    victim.restart()
    eventually(lambda: "disk alarm:" in victim.log())
    channel = channel_on(victim)
    flip_in_message(victim, 10)
    with pytest.raises(AMQPConnectionError):
        consume(channel, "kept")
    eventually(lambda: "refilling from the other nodes" in victim.log() and victim.is_ready())
    eventually(lambda: set_aside(victim), [])
    assert consume(channel_on(victim), "kept", 20) == list(range(20))


def test_damage_to_what_nobody_reads_is_found_and_repaired(new_cluster, channel_on):
    _, victim = stocked_and_purged(new_cluster, channel_on)
    victim.kill()
    paths = flip_in_message(victim, 1)
    victim.start()
    eventually(lambda: bool(set_aside(victim)) and victim.is_ready())
    assert any(f"{path} is damaged at offset" in victim.log() for path in paths)


def test_nothing_is_set_aside_until_the_others_have_a_majority(cluster, channel_on):
    stock(declare(channel_on(cluster[0]), "kept"), "kept", range(5))
    cluster.kill()
    flip_identity(cluster[0])
    cluster[0].start(wait=False)
    cluster[1].start(wait=False)
    eventually(lambda: "is damaged" in cluster[0].log())
    stays(lambda: set_aside(cluster[0]), [], seconds=1.5)
    cluster.start()
    assert consume(channel_on(cluster[0]), "kept") == list(range(5))


def test_a_ruined_index_is_rebuilt_even_on_a_single_node(single, channel_on):
    stock(declare(channel_on(single), "kept"), "kept", range(5))
    single.restart()
    single.kill()
    (single.data_dir / "raft/index/db").write_bytes(os.urandom(4096))
    (single.data_dir / "raft/index/conf").write_bytes(b"nonsense")
    assert consume(channel_on(single.start()), "kept") == list(range(5))


@pytest.fixture
def salvage(new_node):
    """salvage(node) gives the command's output and a running node on the copy."""

    def salvage(node):
        before, heir = contents(node.data_dir), new_node()
        result = warren("salvage", "--data-dir", node.data_dir, "--to", heir.data_dir)
        assert result.returncode == 0, result.stderr
        assert contents(node.data_dir) == before
        return result.stdout, heir.start()

    return salvage


def test_a_single_node_stops_at_damage_and_salvage_loses_only_the_message_that_was_hit(single, channel_on, salvage):
    channel = declare(channel_on(single), "kept")
    stock(channel, "kept", range(10))
    assert consume(channel, "kept", 2) == [0, 1]
    stock(channel, "kept", range(10, 20))
    stock(declare(channel_on(single), "later"), "later", [30, 31])
    single.kill()
    (path,) = flip_in_message(single, 12)
    before = contents(single.data_dir)

    assert single.start(wait=False).wait_exit() == 1
    assert f"{path} is damaged at offset" in single.log()
    assert "warren salvage" in single.log()
    assert contents(single.data_dir) == before

    said, heir = salvage(single)
    assert "Damaged entries of the log: 1." in said
    assert consume(channel_on(heir), "kept") == [number for number in range(2, 20) if number != 12]
    assert consume(channel_on(heir), "later") == [30, 31]


@pytest.fixture
def compacted(new_node, channel_on):
    """A stopped node whose queue `kept` has messages 0 to 2 in a pack."""
    node = new_node(flags=SMALL_SEGMENTS).start()
    channel = declare(channel_on(node), "kept")
    stock(channel, "kept", range(3))
    purge_log(channel, [node])
    node.kill()
    return node


def test_salvage_drops_a_message_whose_old_body_is_damaged(compacted, channel_on, salvage):
    flip_in_message(compacted, 1)
    said, heir = salvage(compacted)
    assert "bodies are damaged: 1." in said
    assert consume(channel_on(heir), "kept") == [0, 2]


def test_salvage_shelters_the_messages_when_the_snapshot_is_lost(compacted, open_connection, salvage):
    for snapshot in files(compacted, "snapshot"):
        snapshot.unlink()
    said, heir = salvage(compacted)
    assert "The snapshot is lost" in said
    rights = {"configure": ".*", "write": ".*", "read": ".*"}
    Api(heir.http_url, heir.login).create("permissions/salvaged/guest", rights)
    channel = open_connection(pika.URLParameters(heir.amqp_url.replace("%2f", "salvaged"))).channel()
    assert consume(channel, "salvaged", 3) == [0, 1, 2]


def test_a_cluster_restarts_from_one_survivor(cluster, channel_on):
    survivor = cluster.leader()
    stock(declare(channel_on(survivor), "kept"), "kept", range(5))
    # The other two may have made the majority.
    eventually(lambda: any(body(4) in path.read_bytes() for path in files(survivor, "segment")))
    cluster.kill()
    copy = survivor.data_dir.with_name("copy")
    result = warren("salvage", "--data-dir", survivor.data_dir, "--to", copy, "--node-id", str(survivor.id))
    assert "what they confirmed without it is lost" in result.stdout
    for node in cluster:
        node.wipe()
    shutil.move(copy, survivor.data_dir)

    cluster.start()
    joiner = next(node for node in cluster if node is not survivor)
    assert consume(channel_on(joiner), "kept") == list(range(5))


def test_salvage_refuses_a_running_node_and_an_occupied_target(single, tmp_path):
    assert "in use" in warren("salvage", "--data-dir", single.data_dir, "--to", tmp_path / "copy").stderr
    single.kill()
    assert "another directory" in warren("salvage", "--data-dir", single.data_dir, "--to", single.data_dir).stderr
    assert "not a node's data" in warren("salvage", "--data-dir", tmp_path / "none", "--to", tmp_path / "copy").stderr
    assert warren("salvage", "--data-dir", single.data_dir, "--to", tmp_path / "copy").returncode == 0
    assert "already holds" in warren("salvage", "--data-dir", single.data_dir, "--to", tmp_path / "copy").stderr


def test_salvage_reads_a_file_system_that_has_turned_read_only(single, new_node, channel_on):
    stock(declare(channel_on(single), "kept"), "kept", range(3))
    single.kill()
    heir, read_only = new_node(), after_mounting('--bind -o ro "$0"', single.data_dir)
    subprocess.run([*read_only, BINARY, "salvage", "--data-dir", single.data_dir, "--to", heir.data_dir], check=True)
    assert consume(channel_on(heir.start()), "kept") == [0, 1, 2]
