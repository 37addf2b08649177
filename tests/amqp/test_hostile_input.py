"""Input that no client library sends. It ends its own connection at worst."""

import random
import socket
from contextlib import suppress

import pytest
from pika.spec import Basic, Channel, Confirm, Queue, Tx

from support import drain, get, publish, ready
from wire import BODY, frame, header_frame, method_frame, with_headers

TABLE_DEPTH_MAX = 64


def nested(depth):
    return {"x": ("F", nested(depth - 1))} if depth > 1 else {}


def test_tables_may_nest_up_to_the_limit(queue, wire, consumer):
    wire.publish(queue, b"deep", with_headers(nested(TABLE_DEPTH_MAX)))
    wire.publish(queue, b"too deep", with_headers(nested(TABLE_DEPTH_MAX + 1)))
    wire.connection_error(501, Basic.Publish, "nested more than 64 deep")
    assert ready(consumer, queue) == 1  # pika cannot read so deep a table.


def test_claimed_sizes_take_no_memory(single, dial):
    wire, before = dial().open(), single.memory_bytes("VmSize")
    for channel in range(2, 2001):
        wire.call(Channel.Open(), channel)
        wire.write(method_frame(Basic.Publish(), channel), header_frame(16 << 20, channel), frame(BODY, channel, b"x"))
    wire.round_trip()
    assert single.memory_bytes("VmSize") - before < 2 << 30  # A sixteenth of what was claimed.


def test_body_longer_than_its_header_says_is_not_enqueued(queue, wire, consumer):
    wire.write(method_frame(Basic.Publish(routing_key=queue)), header_frame(1), frame(BODY, 1, b"xx"))
    wire.connection_error(501, Basic.Publish, "exceeds remaining content size")
    assert drain(consumer, queue) == []


@pytest.mark.parametrize("reset", [False, True])
def test_hang_up_keeps_whole_messages_and_drops_the_torn_one(queue, wire, consumer, reset):
    wire.publish(queue, b"whole")
    wire.write(method_frame(Basic.Publish(routing_key=queue)), header_frame(9), frame(BODY, 1, b"torn"))
    if reset:
        wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\x01\0\0\0\0\0\0\0")
    wire.close()
    assert drain(consumer, queue, at_least=1) == ["whole"]


def test_garbled_conversations_harm_no_other_client(single, queue, dial, publisher, consumer):
    conversation = b"".join(
        [
            method_frame(Queue.Declare(queue="garbled"), arguments={"x-max-length": ("I", 5)}),
            method_frame(Confirm.Select()),
            method_frame(Basic.Consume(queue="garbled")),
            method_frame(Basic.Publish(routing_key="garbled", mandatory=True)),
            header_frame(4, properties=with_headers({"CC": ("A", [("S", b"garbled")])})),
            frame(BODY, 1, b"body"),
            method_frame(Basic.Nack(0, multiple=True)),
            method_frame(Tx.Select()),
        ]
    )
    for seed in range(200):
        chance, garbled, wire = random.Random(seed), bytearray(conversation), dial().open()
        for _ in range(chance.randint(1, 3)):
            garbled[chance.randrange(len(garbled))] = chance.randrange(256)
        wire.write(garbled)
        with suppress(OSError):
            wire.socket.shutdown(socket.SHUT_WR)
        list(iter(wire.read, None))
        wire.close()
    publish(publisher, queue, "m")
    assert get(consumer, queue).text == "m"
