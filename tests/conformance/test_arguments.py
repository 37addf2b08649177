"""Validation and equivalence of the arguments of queues, exchanges, bindings and consumers."""

import pytest
from pika.spec import Basic, Exchange, Queue

from support import QUORUM, channel_error, drain, exists, publish

TEN_YEARS_MS = 315_360_000_000
TYPED_QUORUM = {"x-queue-type": ("S", b"quorum")}


@pytest.mark.parametrize(
    ("name", "value", "others"),
    [
        ("x-message-ttl", ("d", 1000.0), {}),
        ("x-message-ttl", ("V", None), {}),
        ("x-expires", ("b", -1), {}),
        ("x-max-length", ("t", True), {}),
        ("x-max-length", ("D", (0, 5)), {}),
        ("x-max-length", ("T", 5), {}),
        ("x-max-length-bytes", ("s", -1), {}),
        ("x-max-priority", ("b", -1), {}),
        ("x-max-priority", ("S", b"5"), {}),
        ("x-overflow", ("I", 1), {}),
        ("x-single-active-consumer", ("S", b"true"), {}),
        ("x-single-active-consumer", ("I", 1), {}),
        ("x-dead-letter-exchange", ("I", 1), {}),
        ("x-dead-letter-routing-key", ("I", 1), {"x-dead-letter-exchange": ("S", b"")}),
        ("x-dead-letter-strategy", ("S", b"twice"), TYPED_QUORUM),
        ("x-max-age", ("S", b"1D"), {}),
    ],
    ids=str,
)
def test_queue_argument_of_the_wrong_type_or_range_is_refused(make, wire, name, value, others):
    queue = make.queue_name()
    wire.send(Queue.Declare(queue=queue, durable=True), arguments={name: value, **others})
    wire.channel_error(406, Queue.Declare, "invalid", f"arg '{name}'", queue)
    assert not exists(make.near, queue)


@pytest.mark.parametrize(
    "arguments",
    [
        {"x-message-ttl": TEN_YEARS_MS, "x-expires": TEN_YEARS_MS},
        {"x-max-length": 2**62, "x-max-length-bytes": 2**62},
        {"x-max-priority": 0},
        {"x-max-priority": 255},
        {"x-dead-letter-exchange": "does-not-exist-yet"},
        {"x-queue-mode": "lazy", "x-queue-version": 2, "x-queue-master-locator": "client-local"},
        {"x-ha-policy": "all", "anything": {"nested": [1, "two"]}},
        QUORUM | {"x-quorum-initial-group-size": 3, "x-queue-leader-locator": "balanced"},
        QUORUM | {"x-delivery-limit": -1, "x-max-in-memory-length": 0},
        QUORUM | {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"},
    ],
    ids=lambda arguments: ",".join(f"{name}={value}" for name, value in arguments.items())[:50],
)
def test_queue_with_extreme_or_idle_arguments_works_and_can_be_redeclared(make, publisher, consumer, arguments):
    queue = make.queue(arguments)
    publish(publisher, queue, "m", priority=255)
    consumer.queue_declare(queue, durable=True, arguments=dict(reversed(arguments.items())))
    assert drain(consumer, queue) == ["m"]


@pytest.mark.parametrize(
    ("name", "value", "others"),
    [
        ("x-expires", 60_000, {}),
        ("x-max-length", 5, {}),
        ("x-max-length-bytes", 5, {}),
        ("x-overflow", "drop-head", {}),
        ("x-single-active-consumer", False, {}),
        ("x-dead-letter-routing-key", "key", {"x-dead-letter-exchange": ""}),
        ("x-delivery-limit", 20, QUORUM),
    ],
    ids=str,
)
def test_absent_argument_differs_from_any_value_even_the_default(make, consumer, name, value, others):
    with channel_error(406, Queue.Declare, f"inequivalent arg '{name}'", "received none but current is the value"):
        consumer.queue_declare(make.queue({name: value, **others}), durable=True, arguments=others)
    with channel_error(406, Queue.Declare, f"inequivalent arg '{name}'", "but current is none"):
        consumer.connection.channel().queue_declare(make.queue(others), durable=True, arguments={name: value, **others})


def test_inequivalence_spells_out_both_sides(make, wire):
    queue = make.queue({"x-max-length": 1})
    wire.send(Queue.Declare(queue=queue, durable=True), arguments={"x-max-length": ("l", 2)})
    wire.channel_error(406, Queue.Declare, f"for queue '{queue}' in vhost", ": received '2' but current is '1'")


def test_quorum_queue_must_be_redeclared_with_its_type(make, consumer):
    with channel_error(406, Queue.Declare, "inequivalent arg 'x-queue-type'", "quorum"):
        consumer.queue_declare(make.queue(QUORUM), durable=True)


@pytest.mark.parametrize("exclusive", [True, False])
def test_even_the_owner_must_redeclare_with_the_same_exclusivity(make, connect, exclusive):
    channel, queue = connect().channel(), make.queue_name()
    channel.queue_declare(queue, durable=True, exclusive=exclusive)
    with channel_error(405, Queue.Declare, "cannot obtain exclusive access", "exclusive property value"):
        channel.queue_declare(queue, durable=True, exclusive=not exclusive)
    channel.connection.channel().queue_delete(queue)


def test_durability_of_an_exclusive_queue_is_not_compared(make, publisher):
    queue = make.queue_name()
    for durable in (True, False, True):
        publisher.queue_declare(queue, durable=durable, exclusive=True)
    publisher.queue_delete(queue)


def test_exchange_equivalence_covers_internal_but_not_unknown_arguments(make, publisher):
    exchange = make.exchange(arguments={"custom": 1})
    publisher.exchange_declare(exchange, durable=True, arguments={"custom": 2})
    publisher.exchange_declare(exchange, "no-such-type", passive=True)
    with channel_error(406, Exchange.Declare, "inequivalent arg 'internal'", "received 'true' but current is 'false'"):
        publisher.exchange_declare(exchange, durable=True, internal=True)


@pytest.mark.parametrize(
    ("kind", "arguments", "words"),
    [
        ("direct", {"alternate-exchange": 1}, "for arg 'alternate-exchange'"),
        ("x-consistent-hash", {"hash-property": "priority"}, "Unsupported property: priority"),
        ("x-consistent-hash", {"hash-property": "message_id", "hash-header": "h"}, "mutually exclusive"),
    ],
)
def test_invalid_exchange_argument_is_refused(make, publisher, kind, arguments, words):
    exchange = make.exchange_name()
    with channel_error(406, Exchange.Declare, words):
        publisher.exchange_declare(exchange, kind, arguments=arguments)
    assert not exists(make.near, exchange=exchange)


@pytest.mark.parametrize(
    ("kind", "key", "arguments", "words"),
    [
        ("headers", "", {"x-match": 1}, "Invalid x-match field type"),
        ("x-consistent-hash", "heavy", None, "The binding key must be an integer"),
        ("x-consistent-hash", "0", None, "The binding key must be greater than 0"),
    ],
)
def test_invalid_binding_is_refused(make, queue, publisher, kind, key, arguments, words):
    with channel_error(406, Queue.Bind, words):
        publisher.queue_bind(queue, make.exchange(kind), key, arguments)


def test_consumer_priority_must_be_an_integer(queue, wire):
    wire.call(Basic.Consume(queue=queue), arguments={"x-priority": ("b", -5), "x-cancel-on-ha-failover": ("t", True)})
    wire.send(Basic.Consume(queue=queue), arguments={"x-priority": ("S", b"high")})
    wire.channel_error(406, Basic.Consume, "invalid arg 'x-priority'", queue)
