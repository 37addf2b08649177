"""Frames and methods that are malformed, out of place or not implemented."""

import pytest
from pika.spec import Access, Basic, Channel, Confirm, Connection, Exchange, Queue, Tx

from support import drain, eventually, exists, get, ready
from wire import BODY, HEARTBEAT, METHOD, frame, header_frame, method_frame

PUBLISH = method_frame(Basic.Publish(routing_key="nowhere"))
CLOSE = Channel.Close(200, "bye", 0, 0)
FRAME_MAX = 131072
MESSAGE_MAX = 16 << 20

VIOLATIONS = {
    "method without ids": (frame(METHOD, 1, b"\x00"), 501, None),
    "truncated method": (frame(METHOD, 1, b"\x00\x32\x00\x0a\x00\x00\x09ab"), 501, Queue.Declare),
    "bytes after a method": (frame(METHOD, 1, b"\x00\x5a\x00\x0axx"), 501, Tx.Select),
    "frame over frame_max": (PUBLISH + header_frame(200_000) + frame(BODY, 1, bytes(FRAME_MAX + 1)), 501, None),
    "queue name not UTF-8": (method_frame(Queue.Declare(queue=b"\xff")), 501, None),
    "exchange name not UTF-8": (method_frame(Exchange.Declare(exchange=b"\xff")), 501, None),
    "consumer tag not UTF-8": (method_frame(Basic.Consume(queue="q", consumer_tag=b"\xff")), 501, None),
    "reply sent as a request": (method_frame(Basic.QosOk()), 503, Basic.QosOk),
    "connection method on a channel": (method_frame(Connection.Close(200, "", 0, 0)), 503, Connection.Close),
    "channel method on channel 0": (method_frame(Channel.Open(), 0), 504, Channel.Open),
    "connection opened twice": (method_frame(Connection.Open("/"), 0), 504, Connection.Open),
    "closing an unopened channel": (method_frame(CLOSE, 5), 504, Channel.Close),
    "heartbeat on a channel": (frame(HEARTBEAT, 1, b""), 505, None),
    "header on channel 0": (header_frame(1, 0), 505, None),
    "header without a publish": (header_frame(1), 505, None),
    "body without a publish": (frame(BODY, 1, b"x"), 505, None),
    "method in place of a header": (PUBLISH + method_frame(Basic.Qos()), 505, Basic.Publish),
    "method in place of a body": (PUBLISH + header_frame(3) + method_frame(Basic.Qos()), 505, Basic.Publish),
}


@pytest.mark.parametrize("violation", VIOLATIONS)
def test_violation_closes_the_connection(wire, violation):
    data, code, blamed = VIOLATIONS[violation]
    wire.write(data)
    wire.connection_error(code, blamed)


@pytest.mark.parametrize(
    ("method", "text"),
    [
        (Basic.Qos(prefetch_size=9), "prefetch_size!=0 (9)"),
        (Basic.Recover(requeue=False), "requeue=false"),
        (Basic.RecoverAsync(requeue=False), "requeue=false"),
        (Channel.Flow(active=False), "active=false"),
    ],
    ids=["qos", "recover", "recover-async", "flow"],
)
def test_option_that_is_not_implemented_closes_the_connection(wire, method, text):
    wire.send(method)
    wire.connection_error(540, type(method), f"NOT_IMPLEMENTED - {text}")


def test_immediate_publish_is_not_implemented(queue, wire):
    wire.publish(queue, immediate=True)
    wire.connection_error(540, Basic.Publish, "NOT_IMPLEMENTED - immediate=true")


def test_methods_with_nothing_to_do_are_still_answered(wire):
    assert wire.call(Channel.Flow(active=True)).active is True
    assert wire.call(Access.Request()).ticket == 1
    assert wire.call(Basic.Cancel("never-consumed")).consumer_tag == "never-consumed"
    wire.call(Basic.Recover(requeue=True))
    wire.call(Connection.UpdateSecret(wire.password, "refresh"), 0)


@pytest.mark.parametrize("limits", [{"frame_max": 100}, {"frame_max": FRAME_MAX + 1}, {"channel_max": 2048}], ids=str)
def test_tuning_beyond_the_offer_ends_the_connection(dial, limits):
    wire = dial()
    wire.login()
    wire.tune(**limits)
    wire.send(Connection.Open(wire.vhost), 0)
    last_word = wire.read()
    assert last_word is None or int.from_bytes(last_word[2][:4]) == Connection.Close.INDEX


def test_wrong_password_is_a_plain_hang_up_for_a_client_that_expects_no_more(dial):
    wire = dial()
    wire.login(response=f"\0{wire.user}\0wrong")
    assert wire.read() is None


def test_frames_may_arrive_a_byte_at_a_time(queue, wire, consumer):
    for byte in method_frame(Basic.Publish(routing_key=queue)) + header_frame(2) + frame(BODY, 1, b"hi"):
        wire.write(bytes([byte]))
    assert get(consumer, queue).text == "hi"


def test_body_frame_may_overshoot_frame_max_by_the_size_of_its_envelope(queue, wire, consumer):
    wire.publish(queue, bytes(FRAME_MAX))
    assert get(consumer, queue).body == bytes(FRAME_MAX)


def test_routing_key_is_bytes_and_need_not_be_utf8(wire):
    wire.publish(b"\xff\xfe", mandatory=True)
    assert wire.expect(Basic.Return).routing_key == b"\xff\xfe"


def test_message_over_the_size_limit_closes_only_its_channel(queue, wire, consumer):
    def publish_sized(size):
        whole, rest = divmod(size, 100_000)
        body = frame(BODY, 1, bytes(100_000)) * whole + frame(BODY, 1, bytes(rest))
        wire.write(method_frame(Basic.Publish(routing_key=queue)), header_frame(size), body)

    publish_sized(MESSAGE_MAX)
    publish_sized(MESSAGE_MAX + 1)
    wire.channel_error(406, Basic.Publish, f"message size {MESSAGE_MAX + 1} is larger than", str(MESSAGE_MAX))
    wire.call(Channel.Open())
    eventually(lambda: ready(consumer, queue), 1)


def test_failed_channel_ignores_what_was_pipelined_behind_the_error(make, queue, wire, consumer):
    never = make.queue_name()
    wire.publish(queue, b"before")
    wire.publish(queue, b"fatal", exchange=make.exchange_name())
    wire.publish(queue, b"after")
    wire.send(Queue.Declare(queue=never, durable=True))
    wire.send(Basic.Ack(99))
    wire.channel_error(404, Basic.Publish)
    wire.call(Channel.Open())
    assert drain(consumer, queue, at_least=1) == ["before"]
    assert not exists(make.near, never)


def test_channel_closes_that_cross_are_both_acknowledged(wire):
    wire.send(Basic.Ack(99))
    wire.expect(Channel.Close)
    wire.call(CLOSE)
    wire.send(Channel.CloseOk())
    wire.call(Channel.Open())


def test_reopened_channel_starts_afresh(queue, wire):
    for _ in range(2):
        wire.call(Confirm.Select())
        wire.publish(queue)
        assert wire.confirms(1) == {1: True}
        assert wire.call(Basic.Get(queue=queue, no_ack=True)).delivery_tag == 1
        wire.content()
        wire.call(CLOSE)
        wire.call(Channel.Open())


@pytest.mark.parametrize("goodbye", [method_frame(CLOSE), method_frame(Connection.Close(200, "", 0, 0), 0)], ids=len)
def test_publish_and_ack_just_before_a_close_count(queue, wire, consumer, goodbye):
    wire.publish(queue, b"acked")
    wire.call(Basic.Consume(queue=queue, consumer_tag="c"))
    tag = wire.delivery().delivery_tag
    wire.call(Basic.Cancel("c"))
    wire.publish(queue, b"last")
    wire.write(method_frame(Basic.Ack(tag)), goodbye)
    assert drain(consumer, queue, at_least=1) == ["last"]


def test_nowait_silences_every_reply(make, wire):
    first, second, queue = make.exchange_name(), make.exchange_name(), make.queue_name()
    for method in [
        Exchange.Declare(exchange=first, type="fanout"),
        Exchange.Declare(exchange=second, type="fanout"),
        Exchange.Bind(destination=second, source=first),
        Queue.Declare(queue=queue, durable=True),
        Queue.Bind(exchange=second),
        Queue.Purge(),
        Confirm.Select(),
        Basic.Consume(consumer_tag="c"),
    ]:
        method.nowait = True
        wire.send(method)
    wire.publish("", exchange=first)
    kinds = sorted(wire.read()[0] for _ in range(4))  # The confirm and the delivery, in either order.
    assert kinds == [1, 1, 2, 3]
    for method in [
        Basic.Cancel("c"),
        Exchange.Unbind(destination=second, source=first),
        Exchange.Delete(exchange=first),
        Queue.Delete(),
    ]:
        method.nowait = True
        wire.send(method)
    wire.round_trip()
    assert not exists(make.near, queue) and not exists(make.near, exchange=first)


def test_nowait_does_not_silence_an_error(make, wire):
    wire.send(Queue.Purge(queue=make.queue_name(), nowait=True))
    wire.channel_error(404, Queue.Purge, "no queue")


def test_pipelined_requests_are_answered_in_order(make, wire):
    queue = make.queue_name()
    declare = Queue.Declare(queue=queue, durable=True)
    wire.write(*map(method_frame, [declare, Basic.Qos(), Channel.Flow(True), Basic.Get(), Tx.Select(), Tx.Rollback()]))
    for reply in (Queue.DeclareOk, Basic.QosOk, Channel.FlowOk, Basic.GetEmpty, Tx.SelectOk, Tx.RollbackOk):
        wire.expect(reply)
