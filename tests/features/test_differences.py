"""The deliberate differences from RabbitMQ that have no file of their own."""

import pytest
from pika.spec import Connection, Queue, Tx

import amqp
from support import QUORUM, Inbox, channel_error, drain, eventually, exists, get, publish, ready, texts


def test_transient_message_in_a_non_durable_queue_survives_a_restart(single, channel_on):
    channel = channel_on(single)
    channel.exchange_declare("transient", "fanout")
    channel.queue_declare("transient")
    channel.queue_bind("transient", "transient")
    publish(channel, "", "before", exchange="transient", delivery_mode=1)
    single.restart()
    channel = channel_on(single)
    publish(channel, "", "after", exchange="transient", delivery_mode=1)
    assert drain(channel, "transient") == ["before", "after"]


def test_full_priority_queue_drops_the_oldest_of_its_least_urgent(make, publisher, consumer):
    queue = make.queue({"x-max-priority": 9, "x-max-length": 3})
    for body, priority in [("urgent", 9), ("old", 1), ("new", 1), ("middling", 5)]:
        publish(publisher, queue, body, priority=priority)
    assert drain(consumer, queue) == ["urgent", "middling", "new"]


def test_quorum_queue_takes_strict_priorities_and_a_global_prefetch(make, publisher, consumer):
    queue = make.queue(QUORUM | {"x-max-priority": 255})
    for priority in (0, 254, 1, 255):
        publish(publisher, queue, str(priority), priority=priority)
    consumer.basic_qos(prefetch_count=3, global_qos=True)
    assert texts(Inbox(consumer, queue).exactly(3)) == ["255", "254", "1"]


def test_two_priorities_of_a_quorum_queue_are_strict(make, publisher, consumer):
    queue = make.queue(QUORUM)
    publish(publisher, queue, "normal")
    publish(publisher, queue, *"abcd", priority=5)
    assert drain(consumer, queue) == [*"abcd", "normal"]


def test_later_qos_reaches_the_live_consumers_of_py_amqp(queue, publisher, node):
    publish(publisher, queue, *"abcde")
    to = node()
    login = {"userid": to.credentials.username, "password": to.credentials.password, "virtual_host": to.virtual_host}
    with amqp.Connection(f"{to.host}:{to.port}", **login) as connection:
        channel = connection.channel()
        channel.basic_qos(0, 1, False)
        channel.basic_consume(queue, callback=lambda _: None)
        eventually(lambda: ready(publisher, queue), 4)
        channel.basic_qos(0, 3, False)
        eventually(lambda: ready(publisher, queue), 2)


def test_commit_that_a_full_queue_refuses_applies_nothing(make, publisher, consumer):
    source, roomy, full = make.queue(), make.queue(), make.queue({"x-max-length": 1, "x-overflow": "reject-publish"})
    publish(publisher, source, "input")
    consumer.tx_select()
    consumer.basic_ack(get(consumer, source).tag)
    publish(consumer, roomy, "output")
    publish(consumer, full, "fits", "does not fit")
    with channel_error(406, Tx.Commit):
        consumer.tx_commit()
    assert [drain(publisher, queue) for queue in (source, roomy, full)] == [["input"], [], []]


def test_stream_is_refused_in_so_many_words(make, publisher):
    queue = make.queue_name()
    with channel_error(406, Queue.Declare, "x-queue-type", "stream"):
        publisher.queue_declare(queue, durable=True, arguments={"x-queue-type": "stream"})
    assert not exists(make.near, queue)


def test_consistent_hash_weight_has_a_limit(make, queue, publisher):
    exchange = make.exchange("x-consistent-hash")
    publisher.queue_bind(queue, exchange, "10000")
    with channel_error(406, Queue.Bind, "10000"):
        publisher.queue_bind(queue, exchange, "10001")


@pytest.mark.parametrize(("limit", "value"), [("frame_max", 100), ("frame_max", 131073), ("channel_max", 2048)])
def test_refused_tuning_says_why(dial, limit, value):
    wire = dial()
    wire.login()
    wire.tune(**{limit: value})
    wire.connection_error(530, Connection.Tune, f"{limit} = {value}")
