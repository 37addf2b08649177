"""Who gets in, how many, and what an idle connection costs."""

import resource
import socket
import subprocess
import time

import pika
import pytest
from pika.spec import Basic, Connection

from harness import warren
from support import eventually, get, publish, round_trip
from wire import HEARTBEAT, PROTOCOL_HEADER, frame


def test_handshake_has_a_time_limit_that_dribbling_does_not_extend(new_node, dial):
    node = new_node(flags=["--handshake-timeout-ms", "500"]).start()
    silent, dribbling = dial(on=node), dial(on=node)
    dribbling.start()
    with pytest.raises(ConnectionError):
        for _ in range(200):
            dribbling.write(frame(HEARTBEAT, 0, b""))
            time.sleep(0.05)
    assert silent.read() is None


def test_frame_before_the_login_is_small(single, dial):
    wire = dial()
    wire.start()
    wire.write(b"\x01\x00\x00\x00\x01\x00\x00")
    wire.connection_error(501, None, "frame_too_large")


@pytest.mark.parametrize(
    ("greeting", "logged"), [(b"GET / HTTP/1.1\r\n\r\n", "HTTP"), (b"AMQP\x03\x01\x00\x00", "AMQP 1.0")]
)
def test_client_of_another_protocol_is_named_in_the_log(single, dial, greeting, logged):
    wire = dial()
    wire.write(greeting)
    assert wire.stream.read() == PROTOCOL_HEADER
    assert f"it speaks {logged}" in single.log()


def test_refused_login_logs_the_user_as_text_and_no_password(single, dial):
    for response in ("\0ann\nERROR forged\0hunter2", "no separator hunter2"):
        wire = dial()
        wire.login(response=response)
        list(iter(wire.read, None))
    assert r'"ann\nERROR forged"' in single.log()
    assert "hunter2" not in single.log()


def own_address():
    addresses = subprocess.run(["hostname", "-I"], capture_output=True, text=True).stdout.split()
    return next((a for a in addresses if "." in a), None) or pytest.skip("this host has only loopback")


@pytest.mark.parametrize("from_anywhere", [False, True])
def test_guest_is_admitted_from_loopback_only_unless_told_otherwise(new_node, dial, monkeypatch, from_anywhere):
    node, source = new_node(flags=["--guest-from-anywhere"] * from_anywhere).start(), (own_address(), 0)
    create = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda address, timeout: create(address, timeout, source))
    wire = dial(on=node)
    wire.login(capabilities=["authentication_failure_close"])
    if from_anywhere:
        assert wire.expect(Connection.Tune, 0)
    else:
        wire.connection_error(403, None, "can only connect via localhost")


def try_open(wire):
    wire.login()
    wire.tune()
    wire.send(Connection.Open("/"), 0)
    return wire.expect(Connection.OpenOk | Connection.Close, 0)


def test_connection_beyond_the_limit_is_told_so_until_one_closes(new_node, dial):
    node = new_node(flags=["--max-connections", "2"]).start()
    first, _ = dial(on=node).open(), dial(on=node).open()
    refusal = try_open(dial(on=node))
    assert (refusal.reply_code, "node connection limit (2) is reached" in refusal.reply_text) == (530, True)
    first.close()
    eventually(lambda: type(try_open(dial(on=node))), Connection.OpenOk)


def test_crowd_of_sockets_leaves_the_node_files_to_work_with(new_node, dial, channel_on):
    node = new_node(wrapper=["prlimit", "--nofile=256"]).start()
    channel = channel_on(node)
    crowd = [dial(on=node) for _ in range(400)]
    publish(channel, channel.queue_declare("q").method.queue, *[bytes(8 << 20)] * 10)
    assert node.is_ready() and "Too many open files" not in node.log()
    for wire in crowd:
        wire.close()
    round_trip(channel_on(node))


def test_message_size_limit_can_be_set(new_node, dial, open_connection):
    node = new_node(flags=["--max-message-size", "128MiB"]).start()
    parameters = pika.URLParameters(node.amqp_url)
    parameters.max_inbound_message_body_size = 128 << 20
    channel, body = open_connection(parameters).channel(), b"0123456789abcdef" * (8 << 20)
    publish(channel, channel.queue_declare("q").method.queue, body)
    assert get(channel, "q").body == body
    wire = dial(on=new_node(flags=["--max-message-size", "1000"]).start()).open()
    wire.publish("q", bytes(1001))
    wire.channel_error(406, Basic.Publish, "message size 1001 is larger than configured max size 1000")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--max-message-size", "129MiB"], "between 1 byte and 128MiB"),
        (["--max-connections", "4000000000"], "open files"),
    ],
)
def test_limit_that_cannot_be_kept_stops_the_start(tmp_path, flags, words):
    result = warren("serve", "--data-dir", tmp_path, *flags)
    assert result.returncode != 0 and words in result.stderr


def test_stopping_node_closes_its_clients_with_320(single, dial):
    wire = dial().open()
    assert single.stop() == 0
    wire.connection_error(320, None, "shutting down")


def test_idle_connection_costs_under_50_kb_even_after_it_was_busy(single, dial):
    count = 500
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def connect_and_work(count):
        for _ in range(count):
            wire = dial().open()
            wire.publish("nowhere", bytes(100_000), mandatory=True)
            wire.expect(Basic.Return)
            wire.content()

    connect_and_work(count)  # The log's cache fills up with these.
    before = single.memory_bytes()
    connect_and_work(count)
    eventually(lambda: single.memory_bytes() - before < count * 50_000)
