"""Expiry and dead letters, where Warren promises more than RabbitMQ."""

import pytest

from support import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    dead_letter_to,
    deaths,
    drain,
    eventually,
    get,
    publish,
    ready,
    stays,
    texts,
)

FULL_AT_ONE = {"x-max-length": 1, "x-overflow": "reject-publish"}


@pytest.mark.parametrize("kind", [{}, {"x-queue-type": "quorum"}, {"x-max-priority": 9}], ids=str)
def test_message_expires_at_its_deadline_wherever_it_stands(make, publisher, consumer, kind):
    dead = make.queue()
    queue, clock = make.queue(kind | dead_letter_to(dead)), Stopwatch()
    publish(publisher, queue, "head", priority=9)
    publish(publisher, queue, "middle", expiration="300")
    publish(publisher, queue, "tail", expiration=str(HOUR_MS))
    message = get(consumer, dead)
    assert clock.has_reached(300)
    assert (message.text, deaths(message)) == ("middle", [(queue, "expired", 1)])
    assert (ready(consumer, queue), drain(consumer, queue)) == (2, ["head", "tail"])


def test_expired_message_makes_room_in_a_full_queue(make, publisher, consumer):
    queue = make.queue({"x-max-length-bytes": 8, "x-overflow": "reject-publish"})
    publish(publisher, queue, "live")
    publish(publisher, queue, "gone", expiration="50")
    eventually(lambda: ready(consumer, queue), 1)
    publish(publisher, queue, "next")
    assert drain(consumer, queue) == ["live", "next"]


def test_times_take_all_64_bits(make, publisher, consumer):
    longest = 2**63 - 1
    queue = make.queue({"x-message-ttl": longest, "x-expires": longest})
    publish(publisher, queue, "m", expiration=str(longest))
    stays(lambda: ready(consumer, queue), 1)


def test_dead_letters_wait_in_order_for_a_full_target_and_hold_up_no_other(make, publisher, consumer):
    full, roomy = make.queue(FULL_AT_ONE), make.queue()
    blocked, free = (make.queue({"x-message-ttl": 0} | dead_letter_to(target)) for target in (full, roomy))
    publish(publisher, blocked, *"abc")
    publish(publisher, free, "z")
    assert get(consumer, roomy).text == "z"
    eventually(lambda: ready(consumer, full), 1)
    stays(lambda: ready(consumer, full), 1)
    assert drain(consumer, full, at_least=3) == list("abc")


def test_dead_letter_that_waits_for_one_target_reaches_each_target_once(make, publisher, consumer):
    dlx = make.exchange("fanout")
    full, roomy = make.bound_queue(dlx, arguments=FULL_AT_ONE), make.bound_queue(dlx)
    publish(publisher, make.queue({"x-message-ttl": 0, "x-dead-letter-exchange": dlx}), *"abc")
    assert drain(consumer, full, at_least=3) == list("abc")
    assert texts(Inbox(consumer, roomy).exactly(3)) == list("abc")


def test_history_from_a_client_never_makes_a_cycle(make, publisher, consumer):
    target = make.queue()
    queue = make.queue({"x-message-ttl": 0} | dead_letter_to(target))
    history = [{"queue": name, "reason": "expired", "count": 1} for name in (target, queue)]
    publish(publisher, queue, "republished", headers={"x-death": history, "x-first-death-queue": target})
    assert get(consumer, target).text == "republished"
