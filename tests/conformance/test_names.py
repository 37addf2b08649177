"""Empty, reserved, long and odd names."""

import pytest
from pika.spec import Basic, Exchange, Queue

from support import channel_error, drain, exists, publish, unique


@pytest.mark.parametrize(
    "method",
    [
        Basic.Get(),
        Basic.Consume(),
        Queue.Purge(),
        Queue.Delete(),
        Queue.Bind(exchange="amq.direct"),
        Queue.Unbind(exchange="amq.direct"),
    ],
    ids=lambda method: method.NAME,
)
def test_empty_queue_name_needs_an_earlier_declare_on_the_channel(wire, method):
    wire.send(method)
    wire.channel_error(404, type(method), "no previously declared queue")


def test_passive_declare_sets_the_current_queue_but_does_not_use_it(queue, wire):
    wire.call(Queue.Declare(queue=queue, passive=True))
    wire.call(Queue.Purge())
    wire.send(Queue.Declare(passive=True))
    wire.channel_error(404, Queue.Declare, "no queue ''")


def test_server_named_queue_declared_with_nowait_is_the_current_queue(make, wire):
    exchange = make.exchange()
    wire.send(Queue.Declare(exclusive=True, nowait=True))
    wire.call(Queue.Bind(exchange=exchange, routing_key="key"))
    wire.publish("key", b"m", exchange=exchange)
    assert wire.receive("")[1] == [b"m"]


def test_server_named_queue_can_be_redeclared_only_passively(publisher):
    queue = publisher.queue_declare("", exclusive=True).method.queue
    publisher.queue_declare(queue, passive=True)
    with channel_error(403, Queue.Declare, f"queue name '{queue}' contains reserved prefix 'amq.*'"):
        publisher.queue_declare(queue, exclusive=True)


@pytest.mark.parametrize(
    "method",
    [
        Exchange.Declare(exchange=""),
        Exchange.Declare(exchange="", passive=True),
        Exchange.Delete(exchange=""),
        Exchange.Bind(destination="", source="amq.direct"),
        Exchange.Bind(destination="amq.direct", source=""),
        Exchange.Unbind(destination="amq.direct", source=""),
        Queue.Unbind(queue="q", exchange=""),
    ],
    ids=lambda method: method.NAME,
)
def test_default_exchange_is_only_for_publishing(wire, method):
    wire.send(method)
    wire.channel_error(403, type(method), "operation not permitted on the default exchange")


def test_exchange_with_the_reserved_prefix_cannot_be_deleted_even_if_missing(publisher):
    with channel_error(403, Exchange.Delete, "deletion of system exchange 'amq.missing'"):
        publisher.exchange_delete("amq.missing")


def test_line_breaks_are_dropped_from_declared_and_bound_names_but_not_from_fetched_ones(make, publisher, wire):
    queue, exchange = make.queue_name(), make.exchange_name()
    # pika would wait for ever for a reply that names the queue as it was sent.
    assert wire.call(Queue.Declare(queue=f"\r{queue}\n", durable=True)).queue == queue
    publisher.exchange_declare(f"{exchange}\r\n")
    publisher.queue_bind(f"{queue}\n", f"\n{exchange}", "key\n")
    for key in ("key", "key\n"):
        publish(publisher, key, key, exchange=exchange)
    assert drain(publisher, queue) == ["key\n"]
    with channel_error(404, Basic.Get):
        publisher.connection.channel().basic_get(f"{queue}\n")
    publisher.queue_delete(f"{queue}\n")
    publisher.exchange_delete(f"{exchange}\n")
    assert not exists(make.near, queue) and not exists(make.near, exchange=exchange)


@pytest.mark.parametrize(
    "suffix", [" naïve ✓", "/../%2f?#'\"<b>", "x" * 241], ids=["unicode", "punctuation", "longest"]
)
def test_any_other_text_is_a_name(make, publisher, consumer, suffix):
    name = unique() + suffix
    make.bound_queue(make.exchange(name=name), name, name=name)
    publish(publisher, name, "m", exchange=name)
    assert drain(consumer, name) == ["m"]


def test_reply_text_about_a_long_name_is_cut_to_fit(publisher):
    with channel_error(404, Queue.Declare, "no queue '"):
        publisher.queue_declare("x" * 255, passive=True)
