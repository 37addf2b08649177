"""Direct reply-to: answers without a reply queue."""

import pytest
from pika.exceptions import UnroutableError
from pika.spec import Basic

from support import Inbox, channel_error, eventually, exists, get, publish, texts

REPLY_TO = "amq.rabbitmq.reply-to"


def test_direct_reply_to_carries_an_answer_back_across_nodes(queue, publisher, consumer):
    replies = Inbox(publisher, REPLY_TO, auto_ack=True)
    publish(publisher, queue, "question", reply_to=REPLY_TO, correlation_id="7")
    address = get(consumer, queue).properties.reply_to
    assert address.startswith(f"{REPLY_TO}.")
    publish(consumer, address, "answer", correlation_id="7")
    reply = replies.one()
    assert (reply.text, reply.properties.correlation_id, reply.method.routing_key) == ("answer", "7", address)


def test_direct_reply_to_needs_a_no_ack_consumer_on_the_publishing_channel(queue, publisher, consumer):
    with channel_error(406, Basic.Consume, "reply consumer cannot acknowledge"):
        Inbox(consumer, REPLY_TO)
    with channel_error(406, Basic.Publish, "fast reply consumer does not exist"):
        publish(publisher, queue, "question", reply_to=REPLY_TO)


def ask(publisher, consumer, queue):
    """Sends a question, and returns the address that the other side is to answer."""
    publish(publisher, queue, "question", reply_to=REPLY_TO)
    return get(consumer, queue, auto_ack=True).properties.reply_to


def test_pseudo_queue_can_be_declared_but_not_published_to(publisher):
    for passive in (True, False):
        reply = publisher.queue_declare(REPLY_TO, passive=passive).method
        assert (reply.queue, reply.message_count, reply.consumer_count) == (REPLY_TO, 0, 1)
    for key in (REPLY_TO, f"{REPLY_TO}.made-up"):
        with pytest.raises(UnroutableError):
            publish(publisher, key, "m", mandatory=True)


def test_channel_has_one_reply_consumer_at_a_time(publisher):
    Inbox(publisher, REPLY_TO, auto_ack=True)
    with channel_error(406, Basic.Consume, "reply consumer already set"):
        Inbox(publisher, REPLY_TO, auto_ack=True)


def test_reply_consumer_of_another_channel_does_not_count(queue, publisher):
    Inbox(publisher.connection.channel(), REPLY_TO, auto_ack=True)
    with channel_error(406, Basic.Publish, "fast reply consumer does not exist"):
        publish(publisher, queue, "question", reply_to=REPLY_TO)


def test_replies_are_confirmed_keep_their_order_and_take_the_channels_tags(queue, publisher, consumer):
    publish(publisher, queue, "first")
    assert get(publisher, queue).tag == 1
    replies = Inbox(publisher, REPLY_TO, prefetch=1, auto_ack=True)
    consumer.confirm_delivery()
    publish(consumer, ask(publisher, consumer, queue), *"abc", mandatory=True)
    received = [(reply.text, reply.tag, reply.method.exchange) for reply in replies.take(3)]
    assert received == [("a", 2, ""), ("b", 3, ""), ("c", 4, "")]


def test_address_can_be_declared_while_its_consumer_lives(queue, publisher, consumer):
    Inbox(publisher, REPLY_TO, auto_ack=True)
    address = ask(publisher, consumer, queue)
    assert consumer.queue_declare(address, passive=True).method.consumer_count == 1
    publisher.close()
    eventually(lambda: exists(consumer.connection, address), False)


def test_mandatory_reply_to_a_client_that_has_gone_is_not_returned(queue, publisher, consumer):
    Inbox(publisher, REPLY_TO, auto_ack=True)
    address = ask(publisher, consumer, queue)
    publisher.close()
    eventually(lambda: exists(consumer.connection, address), False)
    consumer.confirm_delivery()
    publish(consumer, address, "answer", mandatory=True)
    with pytest.raises(UnroutableError):
        publish(consumer, address, "answer", exchange="amq.direct", mandatory=True)


def test_late_reply_does_not_reach_the_channels_next_reply_consumer(queue, publisher, consumer):
    first = Inbox(publisher, REPLY_TO, auto_ack=True)
    old = ask(publisher, consumer, queue)
    publisher.basic_cancel(first.tag)
    second = Inbox(publisher, REPLY_TO, auto_ack=True)
    new = ask(publisher, consumer, queue)
    publish(consumer, old, "late")
    publish(consumer, new, "fresh")
    assert texts(second.exactly(1)) == ["fresh"]


def test_reply_in_a_transaction_waits_for_the_commit(queue, publisher, consumer):
    replies = Inbox(publisher, REPLY_TO, auto_ack=True)
    address = ask(publisher, consumer, queue)
    consumer.tx_select()
    publish(consumer, address, "withdrawn")
    consumer.tx_rollback()
    publish(consumer, address, "answer")
    consumer.tx_commit()
    assert texts(replies.exactly(1)) == ["answer"]
