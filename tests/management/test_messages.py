"""Browsing, replaying, moving and deleting messages."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import HOUR_MS, Api, Inbox, dead_letter_to, drain, eventually, get, publish, ready, texts

pytestmark = pytest.mark.http


@pytest.fixture
def channel(vhost, enter):
    """`work` has rejected a, b and c into `dead`."""
    channel = enter(vhost)
    channel.queue_declare("dead")
    channel.queue_declare("work", arguments=dead_letter_to("dead") | {"x-max-priority": 5})
    publish(channel, "work", *"abc")
    for _ in "abc":
        channel.basic_reject(get(channel, "work").tag, requeue=False)
    eventually(lambda: ready(channel, "dead"), 3)
    return channel


def browse(api, path, count=2):
    items, after = [], ""
    while after is not None:
        page = api.get(f"{path}/messages?count={count}&after={after}").json
        items, after = items + page["items"], page["next"]
    return items


def test_browsing_pages_in_delivery_order_and_changes_nothing(api, vhost, channel):
    for body, priority in zip("vwxyz", (1, 5, 1, 3, 5), strict=True):
        publish(channel, "work", body, priority=priority)
    assert [item["payload"] for item in browse(api, f"queues/{vhost}/work")] == list("wzyvx")
    messages = Inbox(channel, "work").exactly(5)
    assert (texts(messages), any(message.method.redelivered for message in messages)) == (list("wzyvx"), False)


def test_an_exclusive_queue_shows_its_messages_to_no_other_connection(api, vhost, channel):
    publish(channel, channel.queue_declare("private", exclusive=True).method.queue, "m")
    path = f"queues/{vhost}/private"
    answers = [api.get(f"{path}/messages"), api.post(f"{path}/get", {"count": 1, "ackmode": "ack_requeue_true"})]
    assert [(answer.status, "exclusive" in answer.json["reason"]) for answer in answers] == [(400, True)] * 2


def test_a_delayed_exchange_is_browsed_in_the_order_of_falling_due(api, vhost, channel):
    channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "direct"})
    for hours in (3, 1, 2):
        publish(channel, "work", str(hours), exchange="later", headers={"x-delay": hours * HOUR_MS})
    assert [item["payload"] for item in browse(api, f"exchanges/{vhost}/later")] == list("123")
    api.shows(f"exchanges/{vhost}/later", messages_delayed=3)


def test_a_chosen_dead_letter_is_replayed_once_however_many_ask(api, vhost, channel, shared_cluster):
    choice = {"ids": [browse(api, f"queues/{vhost}/dead")[1]["id"]]}

    def replay(node):
        return Api(node.http_url, node.login).post(f"queues/{vhost}/dead/messages/replay", choice).json["taken"]

    assert sorted(ThreadPoolExecutor().map(replay, shared_cluster)) == [0, 0, 1]
    replayed = get(channel, "work", auto_ack=True)
    assert (replayed.text, replayed.method.routing_key) == ("b", "work")
    assert [drain(channel, "work"), drain(channel, "dead")] == [[], ["a", "c"]]


def test_replaying_all_leaves_what_never_died(api, vhost, channel):
    publish(channel, "dead", "stranger")
    assert api.post(f"queues/{vhost}/dead/messages/replay", {"all": True}).json == {"taken": 3, "left": 1}
    assert [drain(channel, "work"), drain(channel, "dead")] == [list("abc"), ["stranger"]]


def test_chosen_messages_are_moved_or_deleted(api, vhost, channel):
    path = f"queues/{vhost}/dead"
    first, second, _ = ([item["id"]] for item in browse(api, path))
    assert api.post(f"{path}/messages/move", {"ids": first, "destination": "nowhere"}).status == 404
    assert api.post(f"{path}/messages/delete", {}).status == 400
    assert api.post(f"{path}/messages/move", {"ids": first, "destination": "work"}).json["taken"] == 1
    assert api.post(f"{path}/messages/delete", {"ids": second}).json["taken"] == 1
    assert [drain(channel, "work"), drain(channel, "dead")] == [["a"], ["c"]]


def test_getting_with_requeue_never_uses_up_a_delivery_limit(api, vhost, channel):
    publish(channel, channel.queue_declare("frail", arguments={"x-delivery-limit": 0}).method.queue, "m")
    for _ in range(3):
        assert len(api.post(f"queues/{vhost}/frail/get", {"count": 5, "ackmode": "reject_requeue_true"}).json) == 1


@pytest.mark.parametrize("query", ["page=0", "page=1&page_size=1", "name=other", "columns=exchange"])
def test_getting_answers_with_all_that_it_took_whatever_the_query(api, vhost, channel, query):
    answer = api.post(f"queues/{vhost}/dead/get?{query}", {"count": 5, "ackmode": "ack_requeue_false"})
    assert ([message["payload"] for message in answer.json], ready(channel, "dead")) == (list("abc"), 0)


def test_the_route_of_a_key_is_shown_without_publishing(api, vhost, channel):
    channel.exchange_bind("amq.fanout", "amq.topic", "eu.#")
    channel.queue_bind("work", "amq.fanout")
    assert api.post(f"exchanges/{vhost}/amq.topic/route", {"routing_key": "eu.paid"}).json == {
        "next": [{"destination_type": "exchange", "destination": "amq.fanout"}],
        "stored_in": [{"destination_type": "queue", "destination": "work"}],
    }
    assert ready(channel, "work") == 0
