"""What makes a binding, and what goes when it goes."""

import pytest
from pika.spec import Exchange, Queue

from support import Inbox, channel_error, drain, eventually, exists, publish


def test_arguments_tell_bindings_apart_whatever_their_order(make, publisher, consumer):
    exchange = make.exchange()
    queue = make.bound_queue(exchange, "key", binding={"a": 1, "b": 2})
    publisher.queue_bind(queue, exchange, "key", {"a": 2})
    for body, arguments in (("two left", None), ("one left", {"b": 2, "a": 1}), ("none left", {"a": 2})):
        publisher.queue_unbind(queue, exchange, "key", arguments)
        publish(publisher, "key", body, exchange=exchange)
    assert drain(consumer, queue) == ["two left", "one left"]


def test_binding_needs_both_ends_but_unbinding_needs_neither(make, queue, publisher):
    missing, channel = make.queue_name(), publisher.connection.channel
    publisher.queue_unbind(missing, "amq.direct", "key")
    publisher.queue_unbind(queue, missing, "key")
    publisher.exchange_unbind(missing, missing, "key")
    with channel_error(404, Queue.Bind, f"no queue '{missing}'"):
        channel().queue_bind(missing, "amq.direct")
    for destination, source in ((missing, "amq.direct"), ("amq.direct", missing)):
        with channel_error(404, Exchange.Bind, f"no exchange '{missing}'"):
            channel().exchange_bind(destination, source)


def test_exchange_bound_to_itself_delivers_once(make, publisher, consumer):
    exchange = make.exchange("fanout")
    queue = make.bound_queue(exchange)
    publisher.exchange_bind(exchange, exchange)
    publish(publisher, "", "m", exchange=exchange)
    assert drain(consumer, queue) == ["m"]


def test_deleting_an_exchange_removes_the_bindings_that_lead_to_it(make, publisher, consumer):
    source, destination = make.exchange("fanout"), make.exchange("fanout")
    publisher.exchange_bind(destination, source)
    publisher.exchange_delete(destination, if_unused=True)  # Only bindings from it count as use.
    queue = make.bound_queue(make.exchange("fanout", name=destination))
    publish(publisher, "", "m", exchange=source)
    assert drain(consumer, queue) == []


@pytest.mark.parametrize("end", ["deleted", "abandoned", "expired", "owner gone"])
def test_end_of_a_queue_cascades_up_a_chain_of_auto_delete_exchanges(make, connect, end):
    top, middle = make.exchange(auto_delete=True), make.exchange(auto_delete=True)
    channel, queue = connect().channel(), make.queue_name()
    options = {
        "abandoned": {"auto_delete": True},
        "expired": {"arguments": {"x-expires": 3000}},
        "owner gone": {"exclusive": True},
    }
    channel.queue_declare(queue, durable=True, **options.get(end, {}))
    Inbox(channel, queue)
    channel.exchange_bind(middle, top)
    channel.queue_bind(queue, middle)
    if end == "deleted":
        channel.queue_delete(queue)
    channel.connection.close()
    eventually(lambda: [exists(make.far, exchange=name) for name in (top, middle)], [False, False])


def test_auto_delete_exchange_survives_until_it_has_been_a_source(make, queue, publisher):
    source, exchange = make.exchange(), make.exchange(auto_delete=True)
    publisher.queue_unbind(queue, exchange, "never bound")
    publisher.exchange_bind(exchange, source)
    publisher.exchange_unbind(exchange, source)
    assert exists(make.near, exchange=exchange)


def test_auto_delete_queue_survives_a_get_from_a_connection_that_then_closes(make, publisher, consumer):
    queue = make.queue(auto_delete=True)
    publish(publisher, queue, "m")
    consumer.basic_get(queue)
    consumer.connection.close()
    assert drain(publisher, queue, at_least=1) == ["m"]


def test_exclusive_queue_cannot_be_unbound_by_another_connection(make, publisher, consumer):
    exchange, queue = make.exchange(), publisher.queue_declare("", exclusive=True).method.queue
    publisher.queue_bind(queue, exchange, "key")
    with channel_error(405, Queue.Unbind, "cannot obtain exclusive access"):
        consumer.queue_unbind(queue, exchange, "key")
