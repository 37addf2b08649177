"""Clients that stop reading, and publishers that an alarm stops."""

import pytest
from pika.spec import Basic, Channel, Confirm, Connection, Queue

from support import consumers, eventually, get, publish, ready, stays
from wire import BODY, frame, header_frame, method_frame

BLOCKED = ["connection.blocked"]


@pytest.mark.parametrize("no_ack", [False, True])
def test_consumer_that_stops_reading_takes_little_and_slows_nobody(single, queue, dial, publisher, consumer, no_ack):
    stalled = dial().open()
    stalled.call(Basic.Consume(queue=queue, no_ack=no_ack))
    publish(publisher, queue, *(b"%d " % n + bytes(100_000) for n in range(400)))
    assert ready(consumer, queue) > 200
    last = get(consumer, queue, auto_ack=True).text.split()[0]
    numbers = [stalled.delivery().text.split()[0] for _ in range(399)]
    assert numbers == [str(n) for n in range(400) if str(n) != last]


def test_ack_is_read_while_the_clients_socket_is_full(single, make, queue, wire, publisher):
    other = make.queue()
    publish(publisher, other, "m")
    wire.call(Basic.Get(queue=other))
    wire.send(Basic.Consume(queue=queue))
    publish(publisher, queue, *[bytes(1 << 20)] * 20)
    wire.send(Basic.Reject(1, requeue=True))
    eventually(lambda: ready(publisher, other), 1)


def test_publisher_that_never_reads_its_returns_is_made_to_wait(single, queue, wire, publisher, consumer):
    body = bytes(100_000)
    message = method_frame(Basic.Publish(mandatory=True)) + header_frame(len(body)) + frame(BODY, 1, body)
    wire.socket.settimeout(2)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            wire.write(message)
    publish(publisher, queue, "m")
    assert get(consumer, queue).text == "m"


def test_consumer_that_neither_reads_nor_beats_loses_its_messages(single, queue, dial, publisher):
    publish(publisher, queue, *[bytes(1 << 20)] * 20)
    dial().open(heartbeat=1).call(Basic.Consume(queue=queue))
    eventually(lambda: (ready(publisher, queue), consumers(publisher, queue)), (20, 0))


def test_alarm_blocks_publishes_until_the_same_connections_acks_clear_it(new_node, dial):
    node = new_node(flags=["--memory-limit", "1"]).start()
    wire, probe = dial(on=node).open(capabilities=BLOCKED), dial(on=node).open()
    wire.call(Queue.Declare(queue="q"))
    wire.call(Confirm.Select())
    wire.publish("q", b"first")
    wire.expect(Basic.Ack)
    wire.call(Basic.Get(queue="q"))
    wire.content()

    def is_blocked():
        wire.publish("nowhere")
        return wire.read()[1] == 0

    eventually(is_blocked)
    wire.publish("q", b"held")
    wire.call(Channel.Open(), 2)
    stays(lambda: probe.call(Queue.Declare(queue="q", passive=True)).message_count, 0)
    wire.send(Basic.Ack(1))
    wire.expect(Connection.Unblocked, 0)
    assert probe.receive("q")[1] == [b"held"]
