"""A backup of a running cluster starts a new one, and a damaged backup starts nothing."""

import pytest

from harness import warren
from storage.stored import SMALL_SEGMENTS, consume, declare, purge_log, stock
from support import Inbox, exists


def back_up(node, file):
    status, content = node.request("/api/backup")
    assert status == 200
    file.write_bytes(content)
    return file


def test_a_restored_cluster_has_what_was_confirmed_before_the_backup(new_cluster, channel_on, tmp_path):
    old = new_cluster(flags=SMALL_SEGMENTS).start()
    channel = declare(channel_on(old[0]), "kept")
    channel.queue_declare("private", exclusive=True)
    stock(channel, "kept", range(5))
    purge_log(channel, old)
    stock(channel, "kept", range(5, 150))
    assert consume(channel, "kept", 2) == [0, 1]
    Inbox(channel, "kept", prefetch=3).take(3)
    backup = back_up(old[1], tmp_path / "backup")
    stock(channel, "kept", [999])
    old.kill()

    new = new_cluster()
    result = warren("restore", backup, "--data-dir", new[1].data_dir, "--node-id", "2")
    assert "messages: 148." in result.stdout, result.stderr
    channel = channel_on(new.start()[0])
    assert consume(channel, "kept") == list(range(2, 150))
    assert not exists(channel.connection, queue="private")


@pytest.fixture
def backup(single, channel_on, tmp_path):
    stock(declare(channel_on(single), "kept"), "kept", range(3))
    return back_up(single, tmp_path / "backup")


def test_a_file_that_is_no_whole_backup_is_refused_and_leaves_nothing(backup, tmp_path):
    whole, target = backup.read_bytes(), tmp_path / "target"
    spoiled = {
        b"": "not a file that `warren backup` wrote",
        b'{"queues": []}': "not a file that `warren backup` wrote",
        whole[:-1]: "ends early",
        whole[:9000] + b"?" + whole[9001:]: "fails its checksum",
    }
    for content, complaint in spoiled.items():
        backup.write_bytes(content)
        result = warren("restore", backup, "--data-dir", target)
        assert result.returncode == 1
        assert complaint in result.stderr
        assert {path.name for path in target.glob("*")} <= {"lock"}


def test_restoring_never_overwrites_a_node(backup, single):
    assert "in use" in warren("restore", backup, "--data-dir", single.data_dir).stderr
    single.kill()
    assert "already holds" in warren("restore", backup, "--data-dir", single.data_dir).stderr
